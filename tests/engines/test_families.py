"""The arithmetic of experts, hybrids, windows and sparse attention, against what engines logged."""

import json
import statistics

import pytest

import autolaunch
import published
from autolaunch import profiles
from calibration import records
from harness import shared
from knowing import known_of

GIB = 2**30
COLLECTED = {one.id: one for one in records.collected()}
HYBRID, EXPERTS = COLLECTED["qwen38-fp8-5090-tp2"], COLLECTED["qwen36-35b-fp8-h100"]


@pytest.fixture(scope="module")
def startups(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("startups")
    found = [*records.shared(shared("measurements")), *COLLECTED.values()]
    return {one: one.memory(scratch) for one in found if one.file != records.OLDER}


@pytest.fixture
def command(tmp_path):
    def make(config, size, *flags, engine="vllm"):
        folder = published.write_model(tmp_path / "model", config, size)
        return [*published.HEADS[engine], folder, *flags]

    return make


def memory_of(argv, gpu, version="0.32.0"):
    return known_of(argv, {"PATH": ""}, gpu, engine_version=version).inputs.memory


def test_logged_bytes_give_the_logged_tokens(startups):
    """No fitted constant enters this. Only SGLang 0.5.8 allocated more than it had counted."""
    both = [
        s for s in startups if {"kv_gib", "kv_tokens"} <= s.logged.keys() and s.version != "0.5.8"
    ]
    assert len(both) >= 15
    for one in both:
        size_gib = one.cache_bytes(startups[one]) / GIB
        assert size_gib == pytest.approx(one.logged["kv_gib"], rel=0.005), one.id


def test_published_tokens_are_predicted_and_in_range(startups):
    found = {one: records.as_given(memory) for one, memory in startups.items() if not one.is_dense}
    errors = [abs(one.error(forecast)) for one, forecast in found.items()]
    widths = [
        (f.cache_tokens_range[1] - f.cache_tokens_range[0]) / f.cache_tokens for f in found.values()
    ]
    assert statistics.median(errors) < 0.05 and sum(e < 0.15 for e in errors) >= 0.8 * len(errors)
    assert sum(one.is_in_range(forecast) for one, forecast in found.items()) >= 0.9 * len(found)
    assert statistics.median(widths) < 0.3


def test_deepseek_v4_needs_what_the_engines_own_grouping_gives(command):
    """mondegreens/apron ran vLLM 0.30's functions: docs/traces/deepseek-v4-kv-trace.md."""
    one = COLLECTED["deepseek-v4-flash-b200-tp8"]
    memory = memory_of(command(one.config, one.weight_bytes, "-tp", "4"), "4xH200", "0.30.0")
    needed = [memory.request_bytes(memory.settings({}), n) for n in (1048576, 262144)]
    assert needed == [10_802_142_720, 7_723_261_440]


def test_minimax_m3_with_a_draft_needs_what_the_engine_logged(command, tmp_path):
    """SemiAnalysisAI/InferenceX, perf-changelog.yaml: 37.62 GiB for one request on two B200s."""
    shape = {"hidden_size": 6144, "num_attention_heads": 64, "num_key_value_heads": 4}
    shape |= {"head_dim": 128, "vocab_size": 200064, "dtype": "bfloat16"}
    draft = published.write_model(tmp_path / "draft", shape | {"num_hidden_layers": 1}, 10**9)
    sparse = {"sparse_index_dim": 128, "sparse_attention_freq": [0] * 3 + [1] * 57}
    config = {
        "model_type": "minimax_m3",
        "num_hidden_layers": 60,
        "sparse_attention_config": sparse,
    }
    flags = ["-tp", "2", "--kv-cache-dtype", "fp8", "-ac", '{"indexer_kv_dtype":"fp8"}']
    flags += ["-sc", json.dumps({"method": "eagle3", "model": str(draft)})]
    memory = memory_of(command(shape | config, 250 * 10**9, *flags), "2xB200")
    assert memory.request_bytes(memory.settings({}), 1048576) / GIB == pytest.approx(
        37.62, abs=0.01
    )


def test_hybrid_gets_fewer_sequences_before_its_first_attempt(command):
    def planned(*flags, gpu="H100"):
        argv = command(HYBRID.config, HYBRID.weight_bytes, "--max-model-len", "8192", *flags)
        return autolaunch.plan(argv, gpu=gpu, engine_version="0.32.0")

    plan = planned()
    (change,) = plan.changes
    assert change["flag"] == "--max-num-seqs" and 400 < change["to"] < 900
    assert plan.fits and plan.as_given["fits"] is False
    assert not planned("--enforce-eager").changes and not planned(gpu="H200").changes
    assert not planned("--max-num-seqs", "850").changes  # it is within the estimate's error
    assert planned("--max-num-seqs", "2048").changes[0]["from"] == 2048


def test_sglang_runs_as_many_requests_as_it_has_state_for(startups):
    one = next(one for one in startups if one.id == "sglang-qwen38-fp8-h100-v0518")
    assert records.as_given(startups[one]).seqs_limit == pytest.approx(24, abs=1)


def test_decode_step_reads_the_experts_that_its_batch_chooses(command):
    memory = memory_of(command(EXPERTS.config, EXPERTS.weight_bytes), "H100")
    one, many = (memory.decode_step_bytes(memory.settings({}), n, 1) for n in (1, 512))
    assert 2e9 < one < 4e9  # the model has 3 billion active parameters, in FP8
    assert many - 512 * memory.workload.model.shape.state_bytes == pytest.approx(34e9, rel=0.05)


def test_modelopt_file_names_the_format_and_the_cache(command):
    one = COLLECTED["llama31-8b-4090"]
    argv = command(one.config, 9 * 10**9, "--quantization", "modelopt")
    stated = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}
    (argv[2] / "hf_quant_config.json").write_text(json.dumps(stated))
    plan = autolaunch.plan(argv, gpu="H100", engine_version="0.32.0")
    assert plan.understood and plan.kv_bytes_per_token == 32 * 8 * 256


@pytest.mark.parametrize(("name", "bits"), [("nvfp4", 4.5), ("turboquant_k8v4", 6.125)])
def test_cache_types_under_eight_bits(command, name, bits):
    one = COLLECTED["llama31-8b-4090"]
    argv = command(one.config, one.weight_bytes, "--kv-cache-dtype", name)
    assert autolaunch.plan(argv, gpu="B200").kv_bytes_per_token == 32 * 8 * 256 * bits / 8


def test_own_profile_can_say_how_a_config_is_read(command, tmp_path):
    own, one = tmp_path / "own.yaml", COLLECTED["llama31-8b-4090"]
    own.write_text(
        "families: [novel]\nconfigs:\n  novel:\n    defaults: {sliding_window: 512}\n"
        "    keys: {num_key_value_heads: attention.groups, layer_types: kinds}\n"
        "    layers: {G: full_attention, L: sliding_attention}"
    )
    config = one.config | {
        "model_type": "novel",
        "attention": {"groups": 2},
        "kinds": list("GL" * 16),
    }
    try:
        profiles.use([str(own)])
        memory = memory_of(command(config, one.weight_bytes), "H100")
        assert memory.understood
    finally:
        profiles.use([])
    layers = [(g.count, g.heads, g.window) for g in memory.workload.model.shape.attention]
    assert layers == [(16, 2, None), (16, 2, 512)]


@pytest.mark.parametrize(("method", "weights_gib"), [("fp8", 8.5), ("bitsandbytes", 5.6)])
def test_quantization_on_load_is_a_guess_that_spares_the_tables(command, method, weights_gib):
    one = COLLECTED["llama31-8b-4090"]
    argv = command(one.config, one.weight_bytes, "--quantization", method)
    plan = autolaunch.plan(argv, gpu="H100", engine_version="0.32.0")
    assert plan.memory_gib["weights"] == pytest.approx(weights_gib, abs=0.1)
    assert not (plan.understood or plan.changes)
