"""An estimate refuses or changes only a command that is understood, and only if it must fail."""

import json
import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import autolaunch
import published
import sim
from harness import cli, records
from planning.test_plan import GIB, QWEN, QWEN_BYTES
from published import write_model

QWEN3 = QWEN | {"model_type": "qwen3"}
VERSIONS = {"vllm": "0.32.0", "sglang": "1.0.1"}
CONTEXT = {"vllm": "--max-model-len", "sglang": "--context-length"}
FRACTION = {"vllm": "--gpu-memory-utilization", "sglang": "--mem-fraction-static"}


@pytest.fixture
def planned(tmp_path):
    def make(*flags, engine="vllm", config=(), size=QWEN_BYTES, gpu="L4", env=(), **options):
        folder = write_model(tmp_path / "model", QWEN3 | dict(config), size)
        options.setdefault("engine_version", VERSIONS[engine])
        command = ["env", *env, *published.HEADS[engine], folder, *flags]
        return autolaunch.plan(command, gpu=gpu, **options)

    return make


def test_no_known_good_command_is_refused_or_changed(tmp_path):
    understood = 0
    (tmp_path / "config.yaml").write_text("max-model-len: 10240\n")
    for record in records("commands/known-good.jsonl"):
        folder = write_model(tmp_path / record["id"], record["config"], record["weight_bytes"])
        variables = [f"{name}={value}" for name, value in record["env"].items()]
        argv = [word.replace(record["model"], str(folder)) for word in record["argv"]]
        plan = autolaunch.plan(
            ["env", "-C", tmp_path, *variables, *argv],
            gpu=f"{record['count']}x{record['gpu']}",
            engine_version=record["version"],
        )
        assert plan.cause is None and plan.fits is not False, record["id"]
        for change in plan.changes:
            is_share = record["gpu"] == "GB10" and change["flag"] in FRACTION.values()
            assert change["from"] is None and (change["to"] == "auto" or is_share), record["id"]
        understood += plan.understood
    assert understood >= 10


made_up = st.from_regex(r"zq[a-z]{2,8}", fullmatch=True)
unknown_parts = st.one_of(
    made_up.map(lambda name: {"flags": [f"--{name}"]}),
    made_up.map(lambda name: {"flags": [f"--enable-{name}", "7"]}),
    made_up.map(lambda name: {"flags": [f"--{name}-config.size=3"]}),
    made_up.map(lambda name: {"flags": ["--kv-cache-dtype", name]}),
    made_up.map(lambda name: {"flags": ["--load-format", name]}),
    made_up.map(lambda name: {"config": {"model_type": name}}),
    made_up.map(lambda name: {"config": {"architectures": [f"{name}ForCausalLM"]}}),
    made_up.map(lambda name: {"env": [f"VLLM_{name.upper()}=1", f"SGLANG_{name.upper()}=1"]}),
)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=150,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from(list(VERSIONS)),
    st.sampled_from(["T4", "L4", "2xL4", "H100"]),
    st.sampled_from([QWEN_BYTES, 22 * GIB, 200 * GIB]),
    st.sampled_from([None, 8192, 40960, 1 << 20]),
    st.sampled_from([None, 0.3, 0.9, 1.0]),
    st.sampled_from([[], ["--tensor-parallel-size", "3"], ["--dtype", "bfloat16"]]),
    st.sampled_from([None, 30000]),
    unknown_parts,
)
def test_made_up_part_never_yields_a_refusal_or_a_change(
    planned, engine, gpu, size, context, fraction, more, min_context, part
):
    flags = [*more, *part.get("flags", ())]
    for flag, value in ((CONTEXT[engine], context), (FRACTION[engine], fraction)):
        flags += [flag, value] if value else []
    terms = {key: part[key] for key in part.keys() - {"flags"}}
    plan = planned(*flags, engine=engine, gpu=gpu, size=size, min_context=min_context, **terms)
    assert (plan.cause, plan.changes, plan.understood) == (None, [], False)
    assert "zq" in " ".join(plan.not_understood).lower()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--trust-remote-code --served_model_name a b --no-enable-prefix-caching", None),
        ("--kv-cache-dtype fp8 -cc.pass_config.fuse_norm=true --max-model-l 4096", None),
        ('--speculative-config {"method":"ngram","num_speculative_tokens":3}', None),
        ('--speculative-config {"method":"new"}', "the value new of --speculative-config.method"),
        ("--hf-overrides.num_hidden_layers 2", "the key num_hidden_layers of --hf-overrides"),
        ("--kv-cache-dtype turboquant_4bit_nc", "turboquant_4bit_nc"),
        ("--load-format ipc_cache", "the value ipc_cache of --load-format"),
        ("--load-format dummy", "the value dummy of --load-format"),
        ("--ple-offload-embedding", "the flag --ple-offload-embedding"),
        ("--max-num-seqs many", "the value of --max-num-seqs"),
    ],
)
def test_flags_and_values(planned, flags, said):
    clauses = planned(*flags.split()).not_understood
    assert said in clauses[0] if said else clauses == []


@pytest.mark.parametrize(
    ("env", "understood"),
    [
        ("VLLM_PP_LAYER_PARTITION=10,26", False),
        ("VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS=0", False),
        ("VLLM_LOGGING_LEVEL=DEBUG", True),
        ("VLLM_SERVICE_PORT=8000", True),
        ("SOMETHING_ELSE=1", True),
    ],
)
def test_variables(planned, env, understood):
    assert planned(env=[env]).understood == understood


def test_flags_in_a_config_file_count(planned, tmp_path):
    (tmp_path / "c.yaml").write_text("enable-prefix-caching: false\nnew-thing: 3\n")
    assert planned("--config", tmp_path / "c.yaml").not_understood == ["the flag --new-thing"]


def test_keys_in_the_yaml_file_of_tensorrt_llm_count(tmp_path):
    folder, file = write_model(tmp_path / "m", QWEN3, QWEN_BYTES), tmp_path / "c.yaml"
    file.write_text("max_seq_len: 4096\ncuda_graph_config: null\nkv_cache_config: {new: 1}\n")
    (clause,) = autolaunch.plan(["trtllm-serve", folder, "--config", file], gpu="L4").not_understood
    assert clause == f"the key new of {file}.kv_cache_config"


def test_four_bit_flag_on_an_eight_bit_checkpoint_is_not_sized_by_its_files(planned):
    fp8 = {"quantization_config": {"quant_method": "fp8"}}
    plan = planned("--quantization", "modelopt_fp4", engine="sglang", config=fp8, size=30 * GIB)
    assert (plan.fits, plan.cause, plan.changes) == (None, None, [])


def test_draft_in_the_models_own_files_is_one_more_layer(planned, tmp_path):
    terms = {"engine": "sglang", "gpu": "H100", "config": {"num_nextn_predict_layers": 1}}
    own = planned("--speculative-algorithm", "EAGLE", **terms)
    path = ["--speculative-draft-model-path", tmp_path / "model"]
    named = planned("--speculative-algorithm", "EAGLE", *path, **terms)
    assert named.understood and named.memory_gib == own.memory_gib


def test_caches_that_are_smaller_than_the_shape_suggests(planned, tmp_path):
    sparse = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "index_head_dim": 128}

    def token_bytes(gpu, **more):
        return planned(engine="sglang", gpu=gpu, config=sparse | more).kv_bytes_per_token / 36

    assert (token_bytes("H200"), token_bytes("B200")) == (2 * 576 + 132, 576 + 132)
    assert token_bytes("B200", index_topk_freq=4) == 576 + 33
    plain = planned().kv_bytes_per_token
    quantization = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}
    (tmp_path / "model/hf_quant_config.json").write_text(json.dumps(quantization))
    assert planned().kv_bytes_per_token == plain / 2


def test_unknown_family_around_a_known_language_model(planned):
    outer = {"model_type": "novel_vl", "text_config": {"model_type": "qwen3"}}
    assert planned(config=outer).not_understood == ["the model family novel_vl"]


def test_auto_is_not_added_where_it_would_need_a_second_flag(planned):
    terms = {"config": {"model_type": "qwen3_moe"}, "gpu": "A100-40GB", "size": 26 * GIB}
    assert planned("--no-enable-chunked-prefill", **terms).changes == []


def test_float32_files_under_a_bfloat16_config_count_once(tmp_path):
    folder = write_model(tmp_path / "m", QWEN3, 2 * QWEN_BYTES, "F32")
    plan = autolaunch.plan(["vllm", "serve", folder], gpu="L4")
    assert plan.fits and plan.memory_gib["weights"] == 15.26


def test_command_that_fits_on_the_central_estimate_keeps_its_fraction_and_context(planned):
    held = planned().as_given["kv_tokens"]
    assert planned("--max-model-len", held - 256).changes == []
    (change,) = planned(config={"max_position_embeddings": held - 256}).changes
    assert (change["from"], change["to"]) == (None, "auto")


@pytest.mark.parametrize("pin", [[], ["max-model-len"]])
@pytest.mark.parametrize("version", ["0.11.0", "0.32.0", "0.35.0"])
@pytest.mark.parametrize("flags", [[], ["--gpu-memory-utilization", "0.9"], ["--new-flag"]])
def test_if_a_context_fits_every_shorter_one_does(planned, version, pin, flags):
    verdicts = [
        planned("--max-model-len", context, *flags, engine_version=version, pin=pin).fits
        for context in range(16384, 45000, 1536)
    ]
    assert verdicts == sorted(verdicts, reverse=True) and verdicts[0]
    assert verdicts[-1] == (not pin)


@pytest.mark.parametrize("prefix", [["timeout", "600"], ["uv", "run"]])
def test_prefix_does_not_move_the_verdict(tmp_path, prefix):
    command = ["vllm", "serve", write_model(tmp_path / "m", QWEN3, QWEN_BYTES), "--max-model-len"]
    for context in (28000, 32768, 40000):
        plain, behind = (autolaunch.plan([*p, *command, context], gpu="L4") for p in ([], prefix))
        assert behind.fits == plain.fits and behind.understood == ("uv" not in prefix)


def test_plan_marks_a_guess(tmp_path):
    folder = write_model(tmp_path / "m", QWEN3, QWEN_BYTES)
    text = cli("plan", "--gpu", "H100", "vllm", "serve", folder, "--new-flag").stdout
    assert "(a guess)" in " ".join(text.split()) and "--new-flag" in text


def test_own_profile_can_vouch_for_flags_variables_and_families(tmp_path):
    config = QWEN3 | {"model_type": "novel", "architectures": ["NovelForCausalLM"]}
    folder, own = write_model(tmp_path / "m", config, QWEN_BYTES), tmp_path / "own.yaml"
    own.write_text("families: [novel]\nvllm:\n  understood: {flags: --new, variables: VLLM_NEW_*}")

    def clauses(*options):
        command = ["--gpu", "L4", "vllm", "serve", folder, "--new"]
        done = cli("plan", "--json", *options, *command, env=os.environ | {"VLLM_NEW_X": "1"})
        return json.loads(done.stdout)["not_understood"]

    assert (len(clauses()), clauses("--profile", own)) == (3, [])


def test_run_warns_once_starts_as_given_and_repairs_from_the_failure(rig, once):
    machine = rig(sim.case_b)
    machine.env["VLLM_NOVEL_THING"] = "1"
    run = once(machine)
    assert run.said.count("VLLM_NOVEL_THING") == 1 and run.causes == ["context_exceeds_kv"]
    assert run.events("launch")[0]["command"] == machine.command()
    assert run.code == 0 and run.ready()["context"] >= 24_000
    assert once(machine).ready()["attempt"] == 1


def test_unlike_cards_in_an_uncertain_order_refuse_nothing(rig, once):
    machine = rig(gpus=["L4", "T4"], model="70B")
    run = once(machine)
    assert "CUDA_DEVICE_ORDER" in run.said and run.causes == ["oom_weights"]
    machine.env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    assert once(machine).events("launch") == []


def test_memory_option_still_holds_for_a_command_that_is_not_understood(planned):
    (change,) = planned("--new-flag", gpu="H100", memory="40GiB").changes
    assert change["flag"] == "--gpu-memory-utilization" and change["to"] < 0.51


def test_small_kv_cache_that_the_user_chose_is_not_below_the_minimum(planned):
    plan = planned("--max-total-tokens", "1024", engine="sglang", gpu="H100")
    assert (plan.fits, plan.changes) == (True, [])
