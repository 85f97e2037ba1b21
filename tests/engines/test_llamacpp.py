"""llama.cpp on GPUs, which its real CPU build cannot show: plans, repairs and messages."""

import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autolaunch
import gguf_files
from autolaunch.core.failure import Failure
from autolaunch.core.measurements import Measurements
from autolaunch.core.units import GIB, KIB, MIB
from autolaunch.models import gguf_model
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.planner import plan
from autolaunch.supervisor import lost_lines
from harness import AUTOLAUNCH, eventually
from knowing import known_of
from sim.rig import free_port

FIT_RAN = {"projected_bytes": 10 * GIB, "device_free_bytes": 14 * GIB}
MALLOC = "E alloc_buffer: allocating 9.00 MiB on device 0: cudaMalloc failed: out of memory\n"
RANGE = "E alloc_tensor_range: failed to allocate CUDA0 buffer of size 9437184\n"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Qwen3-8B's shape, with weights of these sizes in GiB."""
    folder = tmp_path_factory.mktemp("gguf")
    return {gib: gguf_files.large(folder / f"{gib}.gguf", gib) for gib in (5, 11, 20)}


def inputs_of(line, gpu="T4", env=None, **options):
    return known_of(shlex.split(f"llama-server {line}"), env or {}, gpu, **options).inputs


def launches(made, *causes, measured=None):
    """The decision after each of these failures."""
    evidence, decisions = [], [plan(made, [])]
    for cause in causes:
        if isinstance(decisions[-1], Plan):
            failure = Failure(cause, phase="kv_alloc")
            evidence.append(
                Attempt(
                    decisions[-1].changes,
                    Measurements.of(measured or {}),
                    made.memory.device,
                    failure,
                )
            )
            decisions.append(plan(made, evidence))
    return decisions


def test_case_f_plan_says_which_context_fits_this_file_on_this_card(models):
    found = autolaunch.plan(f"llama-server -m {models[11]}", gpu="T4")
    assert (found.fits, found.changes, found.kv_bytes_per_token) == (True, [], 144 * KIB)
    assert 12_000 < found.context < 18_000 and "of 40,960 tokens" in found.concessions[0]
    assert "--allow fp8-kv" in found.options[0]
    assert autolaunch.plan(f"llama-server -m {models[11]}", gpu="2xT4").context == 40960


def test_context_that_its_own_fit_serves_from_the_cpu_is_kept_and_announced(models):
    found = autolaunch.plan(f"llama-server -m {models[11]} -c 40960", gpu="T4")
    assert (found.fits, found.changes, found.context) == (True, [], 40960)
    assert "GPU layers" in found.concessions[0]


@pytest.mark.parametrize("flags", ["-ngl 99", "-ngl all", "--fit off"])
def test_context_that_is_expected_to_fail_is_tried_first_and_cut_afterwards(models, flags):
    line = f"-m {models[11]} -c 40960 -np 2 {flags}"
    found = autolaunch.plan(f"llama-server {line}", gpu="T4")
    assert found.fits and not found.as_given["fits"] and found.changes == []
    first, second = launches(inputs_of(line), "oom_kv_alloc")
    assert (first.changes, second.changes) == ({}, {"context": 2 * found.context})


def test_weights_above_the_card_lose_layers_unless_those_are_pinned(models):
    line = f"llama-server -m {models[20]} -c 8192 -ngl 99"
    found = autolaunch.plan(line, gpu="T4")
    assert (found.context, found.changes) == (8192, []) and "GPU layers" in found.concessions[0]
    flags = line.removeprefix("llama-server")
    assert list(launches(inputs_of(flags), "oom_weights")[1].changes) == ["gpu_layers"]
    first, second = launches(inputs_of(flags, pin=["ngl"]), "oom_weights")
    assert first.changes == {} and second.failure.cause == "oom_weights"


def test_floor_above_what_its_own_fit_keeps_is_written_out(models):
    found = autolaunch.plan(f"llama-server -m {models[11]}", gpu="T4", min_context=30000)
    assert found.command[-2] == "--ctx-size" and found.context == 30208


def test_memory_option_is_kept_although_its_own_fit_would_take_the_card(models):
    memory = autolaunch.plan(f"llama-server -m {models[5]}", gpu="L4", memory=8 * GIB).memory_gib
    assert 7.5 < memory["weights"] + memory["kv"] + memory["overhead"] <= 8


def test_allowed_8_bit_cache_keeps_the_typed_context(models):
    made = inputs_of(f"-m {models[11]} -c 28416 -ngl 99", allow=["fp8-kv"])
    repair = launches(made, "oom_kv_alloc")[1]
    assert repair.settings.context == 28416
    argv = made.workload.edited(repair.edits).command.argv
    assert argv[-4:] == ("--cache-type-k", "q8_0", "--cache-type-v", "q8_0")


def test_oom_under_its_own_fit_raises_its_margin_and_keeps_the_context(models):
    made = inputs_of(f"-m {models[11]} -c 16384")
    first, second = launches(made, "oom_serving", measured=FIT_RAN)
    assert first.changes == {} and list(second.changes) == ["margin_mib"]
    assert "margin_mib" not in launches(made, "oom_serving")[1].changes  # a build without --fit


def test_without_a_header_or_a_card_the_context_still_comes_down():
    decisions = launches(inputs_of("-hf a/b -c 65536 -ngl 99", gpu=None), *["oom_kv_alloc"] * 3)
    assert [d.settings.context for d in decisions] == [65536, 32768, 8192, 2048]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.sampled_from([5, 11, 20, None]),
    st.lists(st.sampled_from(["-c 32768", "-ngl 99", "-np 4", "-fit off", "-cmoe"]), unique=True),
    st.sampled_from(["T4", "H100", None]),
    st.sampled_from([None, 6000]),
    st.lists(st.sampled_from(["ctx-size", "ngl", "ub"]), max_size=2),
    st.lists(
        st.sampled_from(
            ["oom_weights", "oom_kv_alloc", "oom_graph", "seqs_exceed_cache", "context_exceeds_kv"]
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_repairs_end_and_break_no_floor_pin_or_ceiling(
    models, gib, flags, gpu, floor, pins, causes
):
    line = " ".join([f"-m {models.get(gib, 'none.gguf')}", *flags])
    made = inputs_of(line, gpu, min_context=floor, pin=tuple(pins))
    *plans, last = launches(made, *causes * 30, measured=FIT_RAN)
    assert isinstance(last, Refusal)
    assert len({made.workload.edited(p.edits).command.argv for p in plans}) == len(plans)
    for one in plans:
        assert made.limits.pinned.isdisjoint(one.changes)
        assert (one.settings.context or one.min_context) >= one.min_context
        assert "-c 32768" not in flags or one.settings.cells <= 32768


@pytest.mark.parametrize(
    ("line", "env", "context"),
    [
        ("-c 4096 -np 4", {}, 1024),
        ("-c 4096 -np 4 -kvu", {}, 4096),
        ("-c 1 --ctx_size 4k", {}, 256),
        ("-c 0 -fa", {}, 40960),
        ("", {"LLAMA_ARG_CTX_SIZE": "8192", "LLAMA_ARG_N_PARALLEL": "2"}, 4096),
        ("-c 2048 -np 2", {"LLAMA_ARG_CTX_SIZE": "8192", "LLAMA_ARG_KV_UNIFIED": "true"}, 2048),
    ],
)
def test_context_of_one_request(models, line, env, context):
    engine = inputs_of(f"-m {models[5]} {line}", env=env).memory
    assert (engine.settings({}).context, engine.workload.arguments.invalid) == (context, [])


@pytest.mark.parametrize(
    "folder", [".cache/huggingface/hub/models--a--b/snapshots/main/", ".cache/llama.cpp/a_b_"]
)
def test_repository_is_found_in_either_cache_and_its_shards_add_up(tmp_path, folder):
    for name, gib in {
        "m-Q4_K_M": 1,
        "m-Q8_0-00001-of-00002": 2,
        "m-Q8_0-00002-of-00002": 3,
    }.items():
        gguf_files.large(tmp_path / f"{folder}{name}.gguf", gib)
    found = [
        inputs_of(f"-hf a/b{q}", env={"HOME": str(tmp_path)}).workload.model
        for q in ("", ":q8_0", ":F16")
    ]
    assert [round((model.weights_bytes or 0) / GIB) for model in found] == [1, 5, 0]


def test_layers_with_a_window_or_a_state_keep_no_full_cache(tmp_path):
    def kv_gib(architecture, **keys):
        path = gguf_files.large(tmp_path / "m.gguf", 1, gguf_files.QWEN3_8B | keys, architecture)
        return autolaunch.plan(f"llama-server -m {path} -c 32768 -np 1", gpu="L4").as_given[
            "kv_gib"
        ]

    assert kv_gib("gemma3", **{"attention.sliding_window": 1024}) == 0.93
    assert kv_gib("qwen3next", full_attention_interval=4) == 1.12
    assert kv_gib("novel", **{"attention.sliding_window": 1024}) is None


def test_no_damage_to_a_header_raises(tmp_path):
    whole = gguf_files.large(tmp_path / "m.gguf", 0, vocab=2).read_bytes()
    sized = set()
    for at in range(700):
        for damaged in (whole[:at], whole[:at] + b"\xff" + whole[at + 1 :]):
            (tmp_path / "m.gguf").write_bytes(damaged)
            model = gguf_model.read(tmp_path / "m.gguf")
            assert model.shape or model.unknown
            sized.add(model.shape is not None)
    assert sized == {True, False}


@pytest.mark.parametrize(
    ("line", "measured", "said"),
    [
        ("-c 8192", {"gpu_layers": 20, "all_layers": 37}, "20 of 37"),
        ("-c 8192", {"projected_bytes": 9 * GIB, "device_free_bytes": 9 * GIB + MIB}, "--fit"),
        ("-c 8192", FIT_RAN, None),
        ("", {"projected_bytes": 20 * GIB, "device_free_bytes": GIB, "fitted_context": 9000}, None),
        ("-ngl 20", {"gpu_layers": 20, "all_layers": 37}, None),
        ("", {"on_cpu": 1}, "runs on the CPU"),
        ("-dev none", {"on_cpu": 1}, None),
    ],
)
def test_what_it_moved_to_the_cpu_unasked_is_a_reduction(models, line, measured, said):
    engine = inputs_of(f"-m {models[5]} {line}").memory
    found = engine.own_reductions(engine.settings({}), Measurements.of(measured))
    assert said in found[0] if said else found == []
    if not said:
        assert engine.on(None).own_reductions(engine.settings({}), Measurements.of(measured)) == []


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (MALLOC + RANGE + "0.00.2", "oom_kv_alloc"),
        (MALLOC + RANGE + "error loading model: unable to allocate CUDA0 buffer", "oom_weights"),
        (MALLOC + "ggml_gallocr_reserve_n: failed to allocate CUDA0 buffer of size 9", "oom_graph"),
        (MALLOC + RANGE + "failed to allocate buffer for rs cache", "seqs_exceed_cache"),
        ("warming up the model with an empty run\nCUDA error: out of memory", "oom_profile"),
        (
            "ggml_cuda_host_malloc: failed to allocate 9.00 MiB of pinned memory: out of memory",
            "none",
        ),
        ("common_fit_params: failed to fit params to free device memory: x, abort", "none"),
        ('error while handling argument "-dev": invalid device: CUDA0', "no_device"),
    ],
)
def test_lost_last_lines_and_look_alikes(log, cause):
    assert autolaunch.diagnose(log).cause == cause


@pytest.mark.parametrize(
    ("flags", "exit_status", "cause"),
    [
        ("-c 40960 -ngl 99", -11, "oom_kv_alloc"),
        ("-c 40960 -ngl 99", 139, "oom_kv_alloc"),
        ("-c 16384 -ngl 99 -fa off -ub 2048", -11, "oom_graph"),
        ("-c 40960 -ngl 99", 1, "unknown"),
        ("-c 4096 -ngl 99", -11, "unknown"),
        ("-c 40960", -11, "unknown"),  # its own fit makes room
        ("-c 40960 -ngl 99 -cmoe", -11, "unknown"),
    ],
)
def test_silent_death_is_put_down_to_memory_only_if_that_is_short(
    models, flags, exit_status, cause
):
    engine = inputs_of(f"-m {models[11]} {flags}").memory
    failure = lost_lines.explain(Failure("unknown"), engine, {}, exit_status)
    assert (failure.cause, failure.transient) == (cause, cause == "unknown")


def test_log_that_breaks_off_in_mid_line_still_gets_the_context_that_fits(start, tmp_path):
    server = tmp_path / "llama-server"
    server.write_text(
        "#!/bin/sh\n"
        "echo 'projected to use 5123 MiB of host memory vs. 24102 MiB of total host memory'\n"
        "printf '0.00.274.000 '\n"
        "kill -SEGV $$\n"
    )
    server.chmod(0o755)
    model = gguf_files.tiny(tmp_path / "tiny.gguf", context_length=1 << 21)
    command = [server, "-m", model, "--port", free_port(), "-c", 1 << 21, "-np", 4]
    run = start(command, program=["prlimit", f"--data={GIB}", "--core=0", *AUTOLAUNCH])
    eventually(lambda: "attempt 2: starting" in run.said)
    cells = int(re.search(r"--ctx-size 2097152 -> (\d+)", run.said)[1])
    assert run.causes[0] == "oom_kv_alloc" and GIB / 4 < cells * KIB < GIB * 0.8


def test_diagnose_tells_of_a_server_that_fell_back_to_the_cpu():
    found = autolaunch.diagnose(
        "ggml_cuda_init: failed to initialize CUDA: no CUDA-capable device is detected"
    )
    assert (found.cause, found.engine) == ("none", "llamacpp") and "runs on the CPU" in found.advice
