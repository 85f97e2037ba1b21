"""`autolaunch plan`, and the arithmetic behind it."""

import json
import os
import statistics

import pytest

import autolaunch
import published
import sim
from harness import cli, records, shared
from published import write_model

GIB = 2**30
QWEN = {
    "architectures": ["Qwen3ForCausalLM"],
    "num_hidden_layers": 36,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "max_position_embeddings": 40960,
    "torch_dtype": "bfloat16",
}
QWEN_BYTES = 16_381_470_720


@pytest.fixture
def qwen(tmp_path):
    return write_model(tmp_path / "qwen", QWEN, QWEN_BYTES)


@pytest.fixture
def planned(tmp_path):
    def make(config, *flags, engine="vllm", gpu="8xH200", weight_bytes=QWEN_BYTES, **options):
        folder = write_model(tmp_path / "model", QWEN | config, weight_bytes)
        options.setdefault("engine_version", {"vllm": "0.32.0", "sglang": "1.0.1"}[engine])
        return autolaunch.plan([*published.HEADS[engine], folder, *flags], gpu=gpu, **options)

    return make


def test_published_pools_are_predicted(tmp_path):
    errors, dense = [], []
    for record in records("measurements/measurements.jsonl"):
        folder = published.model_folder(shared("measurements"), record["model"], tmp_path)
        plan = published.replay(record, folder)
        errors.append(abs(published.error(record, plan)))
        if published.is_dense(folder):
            dense += errors[-1:] if record["version"] else []
            if tokens := record["observed"].get("kv_tokens"):
                pool_gib = tokens * plan.kv_bytes_per_token / GIB
                assert pool_gib == pytest.approx(record["observed"]["kv_gib"], abs=0.02), record[
                    "id"
                ]
    assert statistics.median(errors) < 0.03 and statistics.median(dense) < 0.01
    assert sum(error < 0.06 for error in errors) >= 0.9 * len(errors)


@pytest.mark.parametrize(
    ("engine", "flags", "fp8", "tokens"),
    [
        ("vllm", ["--max-model-len", "8192"], False, 24_096),
        ("sglang", ["--mem-fraction-static", "0.85"], False, 24_094),
        ("sglang", ["--mem-fraction-static", "0.74"], False, 6_559),
        (
            "sglang",
            ["--mem-fraction-static", "0.85", "--kv-cache-dtype", "fp8_e4m3"],
            True,
            142_369,
        ),
    ],
)
@pytest.mark.parametrize("stated", [True, False])
def test_case_b_figures(planned, engine, flags, fp8, tokens, stated):
    config = {"quantization_config": {"quant_method": "fp8"}} if fp8 else {}
    size, version = 9_436_551_168 if fp8 else QWEN_BYTES, {} if stated else {"engine_version": None}
    plan = planned(config, *flags, engine=engine, gpu="L4", weight_bytes=size, **version)
    assert plan.kv_bytes_per_token == 147_456 // (1 + fp8)
    assert abs(plan.as_given["kv_tokens"] - tokens) * plan.kv_bytes_per_token < 0.03 * 22.03 * GIB
    assert plan.memory_gib["weights"] == pytest.approx(8.81 if fp8 else 15.28, abs=0.15)


MLA = {"kv_lora_rank": 512, "qk_rope_head_dim": 64}
LINEAR = {
    "full_attention_interval": 4,
    "linear_num_value_heads": 32,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_key_head_dim": 128,
}


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize(
    ("config", "flags", "token_bytes"),
    [
        ({}, ["--tensor-parallel-size", "4"], 36 * 2 * 256 * 2),
        ({"num_key_value_heads": 2}, ["--tensor-parallel-size", "8"], 36 * 1 * 256 * 2),
        ({}, ["--pipeline-parallel-size", "2"], 18 * 8 * 256 * 2),
        ({}, ["--data-parallel-size", "2"], 36 * 8 * 256 * 2),
        ({}, ["--dtype", "float32"], 36 * 8 * 256 * 4),
        ({"head_dim": None, "num_key_value_heads": None}, [], 36 * 32 * 256 * 2),
        (MLA, ["--tensor-parallel-size", "8"], 36 * 576 * 2),
        (MLA | {"index_head_dim": 128}, [], 36 * (576 * 2 + 132)),
        (LINEAR, [], 9 * 8 * 256 * 2),
        ({"hybrid_override_pattern": "M-M*" * 9, "ssm_state_size": 128}, [], 9 * 8 * 256 * 2),
        (
            {"text_config": {"num_hidden_layers": 10}, "vision_config": {"depth": 2}},
            [],
            10 * 8 * 256 * 2,
        ),
    ],
)
def test_bytes_per_token(planned, engine, config, flags, token_bytes):
    assert planned(config, *flags, engine=engine).kv_bytes_per_token == token_bytes


def test_sliding_window_layers_take_no_more_than_their_window(planned):
    windows = {"sliding_window": 1024, "sliding_window_pattern": 6}
    assert planned({}, gpu="L4").context < 40960 == planned(windows, gpu="L4").context
    assert planned(windows | {"use_sliding_window": False}, gpu="L4").context < 40960


YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}


@pytest.mark.parametrize(
    ("engine", "version", "config", "flags", "context"),
    [
        ("vllm", "0.28.0", {"rope_scaling": YARN}, [], 131072),
        ("vllm", "0.30.0", {"rope_scaling": YARN}, [], 40960),
        ("vllm", "0.30.0", {"rope_scaling": {"type": "linear", "factor": 2}}, [], 81920),
        ("vllm", "0.30.0", {"rope_scaling": {"rope_type": "llama3", "factor": 8}}, [], 40960),
        ("vllm", "0.17.1", {}, ["--hf-overrides", json.dumps({"rope_parameters": YARN})], 131072),
        ("vllm", "0.30.0", {}, ["--hf-overrides.max_position_embeddings", "65536"], 65536),
        ("sglang", "1.0.1", {"rope_scaling": YARN}, [], 40960),
        ("sglang", "0.4.10", {}, ["--context-length", "65536"], 65536),
        ("sglang", "0.5.5", {}, ["--context-length", "65536"], 40960),
    ],
)
def test_derived_context(planned, engine, version, config, flags, context):
    assert planned(config, *flags, engine=engine, engine_version=version).context == context


def test_float32_checkpoint_is_served_in_16_bits(planned):
    plan = planned({"torch_dtype": "float32"}, weight_bytes=2 * QWEN_BYTES)
    assert plan.memory_gib["weights"] == pytest.approx(15.26, abs=0.01)


def test_float32_checkpoint_is_known_by_its_header_where_the_config_is_silent(tmp_path):
    folder = write_model(tmp_path / "old", QWEN | {"torch_dtype": None}, 2 * QWEN_BYTES, "F32")
    assert autolaunch.plan(["vllm", "serve", folder], gpu="L4").memory_gib["weights"] == 15.26


def test_draft_model_and_lora_slots_take_memory(planned, tmp_path):
    draft = write_model(tmp_path / "draft", QWEN | {"num_hidden_layers": 4}, 2 * GIB)
    plain = planned({})
    drafted = planned({}, "--speculative-config", json.dumps({"model": str(draft)}))
    assert drafted.memory_gib["weights"] == pytest.approx(plain.memory_gib["weights"] + 2, abs=0.01)
    assert drafted.kv_bytes_per_token == 40 * 8 * 256 * 2
    slots = planned({}, "--enable-lora", "--max-loras", "8", "--max-lora-rank", "64")
    assert slots.memory_gib["weights"] == pytest.approx(plain.memory_gib["weights"] + 2.6, abs=0.1)


def test_second_copy_of_the_weights_is_not_counted(qwen):
    for name in (
        "consolidated.safetensors",
        "pytorch_model.bin",
        "model.fp16.safetensors",
        "m.gguf",
    ):
        with open(qwen / name, "wb") as file:
            file.truncate(10 * GIB)
    assert autolaunch.plan(["vllm", "serve", qwen], gpu="H100").memory_gib["weights"] == 15.26


def test_model_in_the_hub_cache_by_revision_and_download_folder(tmp_path, monkeypatch):
    root = tmp_path / "hub/models--org--name"
    write_model(root / "snapshots/aaa", QWEN, QWEN_BYTES)
    write_model(root / "snapshots/bbb", QWEN, 4 * GIB)
    (root / "refs").mkdir()
    (root / "refs/main").write_text("aaa")

    def weights(*flags):
        memory = autolaunch.plan(["vllm", "serve", "org/name", *flags], gpu="H100").memory_gib
        return memory and memory["weights"]

    assert weights() is None
    assert weights("--download-dir", tmp_path / "hub") == 15.26
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    assert (weights(), weights("--revision", "bbb")) == (15.26, 4)


def test_dead_mount_gives_no_estimate_and_no_hang(qwen, monkeypatch):
    monkeypatch.setattr("autolaunch.models.files.TIMEOUT_S", 0)
    (qwen / "config.json").unlink()
    os.mkfifo(qwen / "config.json")
    monkeypatch.setattr("pathlib.Path.is_file", lambda path: path.exists())
    plan = autolaunch.plan(["vllm", "serve", qwen], gpu="L4")
    assert plan.fits is None and "could not be read within" in plan.notes[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "not a JSON object"),
        (json.dumps(QWEN | {"num_hidden_layers": 10**9}), "layers"),
        (json.dumps(QWEN | {"hidden_size": "big"}), "hidden_size"),
        (json.dumps(QWEN | {"layer_types": ["novel_attention"]}), "novel_attention"),
        (json.dumps(QWEN | {"head_dim": float("nan")}), "head_dim"),
    ],
    ids=range(7),
)
def test_config_that_cannot_be_understood_is_named(qwen, text, said):
    (qwen / "config.json").write_text(text)
    done = cli("plan", "--gpu", "L4", "vllm", "serve", qwen)
    assert done.returncode == 75 and said in " ".join(done.stdout.split())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_config_as_windows_saves_it(qwen, encoding):
    clean = autolaunch.plan(["vllm", "serve", qwen], gpu="L4")
    (qwen / "config.json").write_text(json.dumps(QWEN, indent=2), encoding, newline="\r\n")
    assert autolaunch.plan(["vllm", "serve", qwen], gpu="L4") == clean


def test_json_has_the_fields_of_the_contract(qwen):
    done = cli("plan", "--gpu", "L4", "--json", "vllm", "serve", qwen, "--api-key", "s3cret-key")
    plan = json.loads(done.stdout)
    assert (done.returncode, plan["fits"], plan["engine"]) == (0, True, "vllm")
    assert plan["asked"] == {
        "model": str(qwen),
        "context": None,
        "fraction": None,
        "port": 8000,
        "gpus": 1,
    }
    assert plan["command"][-4:] == ["--api-key", "***", "--max-model-len", "auto"]
    assert [(c["flag"], c["from"], c["to"]) for c in plan["changes"]] == [
        ("--max-model-len", None, "auto")
    ]
    assert plan["as_given"]["fits"] is False and 24_000 <= plan["context"] <= plan["kv_tokens"]
    memory = plan["memory_gib"]
    assert sum(memory.values()) - memory["total"] == pytest.approx(memory["total"], abs=0.03)
    assert "s3cret" not in done.stdout


@pytest.mark.parametrize(("gpu", "code"), [("L4", 0), ("T4", 1)])
def test_table_is_plain_text_of_80_columns(qwen, gpu, code):
    done = cli("plan", "--gpu", gpu, "vllm", "serve", qwen)
    *table, _command = done.stdout.splitlines()
    assert done.returncode == code and done.stdout.isascii() and "\x1b" not in done.stdout
    assert max(map(len, table)) <= 80 and "--tensor-parallel-size 2" in done.stdout


@pytest.mark.parametrize(
    ("spelling", "count", "total"),
    [
        ("l4", 1, 22.03),
        ("NVIDIA A10G", 1, 22.06),
        ("8xH100", 8, 79.19),
        ("8 x NVIDIA H100 80GB HBM3", 8, 79.19),
        ("h100-sxm:2", 2, 79.19),
        ("A100-SXM4-40GB", 1, 39.5),
        ("a100_80g x4", 4, 79.15),
        ("GeForce RTX 4090", 1, 23.52),
        ("2x4090", 2, 23.52),
        ("RTXPRO6000", 1, 94.97),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", 1, 94.97),
        ("8xMI300X", 8, 191.98),
        ("RTX 3090", 1, 23.57),
        ("GB200", 1, 184),
        ("B200", 1, 178.36),
    ],
)
def test_spellings_of_a_card(spelling, count, total):
    gpus = json.loads(cli("plan", "--json", "--weights", "1G", "--gpu", spelling).stdout)["gpus"]
    assert [gpu["memory_gib"]["total"] for gpu in gpus] == [total] * count


@pytest.mark.parametrize(
    ("spelling", "said"), [("A100", "several sizes"), ("Z9", "not a known GPU"), ("0xL4", "0xL4")]
)
def test_card_that_is_unknown_or_ambiguous(spelling, said):
    done = cli("plan", "--weights", "1G", "--gpu", spelling)
    assert done.returncode == 2 and said in done.stderr


def test_bare_gate_keeps_a_reserve_and_sees_co_tenants(rig):
    machine = rig(gpus=["L4", "L4"])
    machine.hold(0, 10)

    def gate(*options):
        return cli("plan", "--weights", *options, env=machine.env)

    assert "fit on GPU 1" in gate("20GiB").stdout
    assert [gate("21GiB").returncode, gate("21GiB", "--reserve", "0.5G").returncode] == [1, 0]
    assert gate("21").returncode == 2


def test_certain_refusals(planned):
    assert planned({}, "-tp", "3", pin="tp").cause == "bad_arguments"
    assert planned({}, "-tp", "2", gpu="1xH100").cause == "no_device"
    assert planned({}, weight_bytes=200 * GIB).cause == "oom_weights"
    assert planned({}, weight_bytes=200 * GIB, no_preflight=True).cause is None


@pytest.mark.parametrize(
    "flags",
    [
        ["--cpu-offload-gb", "100"],
        ["--quantization", "torchao"],
        ["--load-format", "gguf"],
        ["--distributed-executor-backend", "ray", "-tp", "2"],
    ],
)
def test_what_is_not_understood_is_neither_refused_nor_changed(planned, flags):
    plan = planned({}, *flags, gpu="L4", weight_bytes=60 * GIB)
    assert (plan.fits, plan.changes) == (None, [])


def test_memory_reserve_and_concurrency(planned):
    limited = planned({}, gpu="H100", memory="30GiB").memory_gib
    assert 29 < limited["total"] - limited["headroom"] <= 30
    assert (
        20 <= planned({}, engine="sglang", gpu="H100", reserve="20GiB").memory_gib["headroom"] < 21
    )
    for engine in ("vllm", "sglang"):
        assert (
            4
            <= planned({}, engine=engine, gpu="L4", min_concurrency=4).concurrency["full_length"]
            < 5
        )


def test_remedy_needs_a_card_that_supports_it(planned):
    heavy = {"weight_bytes": 24 * GIB, "allow": "fp8-weights"}
    assert planned({}, gpu="A10G", **heavy).fits is False
    assert "--quantization" in planned({}, gpu="L4", **heavy).command


@pytest.mark.parametrize(
    ("visible", "total", "others"), [("0", 79.19, 0), ("1", 22.03, 3), ("uuid", 22.03, 3)]
)
def test_live_gpus_in_cudas_order(rig, visible, total, others):
    machine = rig(sim.case_b, gpus=["L4", "H100"])
    machine.hold(0, 3)
    machine.env["CUDA_VISIBLE_DEVICES"] = machine.uuids[0] if visible == "uuid" else visible
    memory = json.loads(cli("plan", "--json", *machine.command(), env=machine.env).stdout)[
        "memory_gib"
    ]
    assert (memory["total"], memory["others"]) == (total, others)


def test_context_that_was_set_is_cut_only_if_optimistic_estimates_rule_it_out(planned):
    near = planned({}, "--max-model-len", "30000", gpu="L4")
    assert near.fits and "--max-model-len" not in [change["flag"] for change in near.changes]
    cut = planned({}, "--max-model-len", "40000", gpu="L4").changes[-1]
    assert (cut["from"], cut["to"]) == (40000, "auto")
    assert "--pin max-model-len" in cut["reason"] and "--min-context" in cut["reason"]
    assert planned({}, "--max-model-len", "32768", gpu="L4", allow="fp8-kv").context == 32768


def test_config_that_the_engine_will_not_read_cuts_no_context(planned):
    assert planned({}, "--hf-config-path", "/other", "--max-model-len", "50000").changes == []


def test_sglang_default_that_wastes_the_card_is_kept_and_the_better_fraction_named(planned):
    sglang = {"engine": "sglang", "gpu": "RTX4090", "engine_version": "0.5.23"}
    default = planned({}, **sglang)
    flag, fraction, *_ = default.options[0].split()
    better = planned({}, flag, fraction, **sglang)
    assert (default.changes, better.changes, flag) == ([], [], "--mem-fraction-static")
    assert better.context > 2 * default.context and f"{better.context:,}" in default.options[0]


def test_sglang_places_under_speculation_are_never_raised_as_a_saving(planned):
    def places(*flags):
        long = {"max_position_embeddings": 131072}
        flags = ("--context-length", "262144", *flags)
        changes = planned(long, *flags, engine="sglang", gpu="L4").changes
        return [c["to"] for c in changes if c["flag"] == "--max-running-requests"]

    assert places() == [256]
    assert places("--speculative-algorithm", "NGRAM") == []
