"""TensorRT-LLM, simulated: its two sources of settings, its trial pool and its MPI workers."""

import os
import re
from dataclasses import replace

import pytest
import yaml

import autolaunch
import sim
from harness import cli, shared

VERSIONS = ["1.1.0rc3", "1.2.1", "1.3.0"]
CONFIG = "# mine\nkv_cache_config:\n  free_gpu_memory_fraction: 0.95\n  enable_block_reuse: false\n"
FRACTION = "--kv_cache_free_gpu_memory_fraction"


@pytest.fixture
def config(tmp_path):
    def write(text=CONFIG):
        (tmp_path / "mine.yaml").write_text(text)
        return ["--extra_llm_api_options", str(tmp_path / "mine.yaml")]

    return write


@pytest.mark.parametrize("version", VERSIONS)
def test_oom_in_the_pool_is_repaired_in_a_private_copy_of_the_yaml(rig, once, config, version):
    machine = rig(engine="trtllm", version=version, gpus=["H100"] * 2, hidden_gib=5)
    flags = config()
    run = once(machine, *flags, "--tp_size", 2)
    first, second = machine.launches()
    assert (run.code, run.causes, run.ready()["context"]) == (0, ["oom_kv_alloc"], 40960)
    assert first["config_path"] == flags[1] and 0.85 < second["fraction"] < 0.92
    assert second["config"]["kv_cache_config"]["enable_block_reuse"] is False
    assert second["config_mode"] == 0o600 and not os.path.exists(second["config_path"])
    with open(flags[1]) as mine:
        assert mine.read() == CONFIG
    line, _, edits = run.ready()["command_line"].partition(f"  # with this in {flags[1]}: ")
    assert flags[1] in line and yaml.safe_load(edits) == {
        "kv_cache_config": {"free_gpu_memory_fraction": second["fraction"]}
    }


def test_trial_pool_is_not_taken_for_the_real_one(rig, once):
    machine = rig(engine="trtllm", gpus=["H100"])
    run = once(machine)
    (only,) = machine.launches()
    ready = run.ready()
    assert (ready["context"], ready["pool_tokens"]) == (40960, only["pool_tokens"])
    assert (ready["concessions"], ready["check"]) == ([], "prefill")
    planned = autolaunch.plan(machine.command(), gpu="H100")
    assert planned.kv_tokens == pytest.approx(only["pool_tokens"], rel=0.03)


def test_context_that_it_shrinks_silently_is_announced(rig, once):
    machine = rig(engine="trtllm")
    run = once(machine)
    (only,) = machine.launches()
    assert run.ready()["context"] == only["context"] < 40960 and "reduced: context" in run.said


def test_context_that_it_shrinks_below_the_floor_is_not_served(rig, once):
    machine = rig(engine="trtllm")
    run = once(machine, FRACTION, 0.3, options=["--min-context", 20000, "--no-preflight"])
    assert (run.code, run.events("ready")) == (78, []) and "--allow more-memory" in run.said
    options = ["--min-context", 20000, "--allow", "more-memory"]
    assert once(machine, FRACTION, 0.3, options=options).ready()["context"] >= 20000


def test_smaller_batch_comes_with_chunked_prefill_so_long_prompts_still_pass(rig, once):
    machine = rig(engine="trtllm", gpus=["H100"], activation_gib=70)
    run = once(machine)
    last = machine.launches()[-1]
    assert (run.code, run.causes) == (0, ["oom_profile"])
    assert (last["chunked"], last["batch_tokens"], last["fraction"]) == (True, 2048, 0.9)


@pytest.mark.parametrize(
    ("hidden", "cause"),
    [({"hidden_graph_gib": 22}, "oom_graph"), ({"hidden_prefill_gib": 8}, "oom_serving")],
)
def test_oom_beside_the_pool_lowers_the_fraction(rig, once, hidden, cause):
    machine = rig(engine="trtllm", gpus=["H100"], **hidden)
    run = once(machine)
    assert (run.code, run.causes) == (0, [cause]) and machine.launches()[-1]["fraction"] < 0.9


def test_graphs_are_cut_in_the_yaml_when_the_fraction_is_pinned(rig, once):
    machine = rig(engine="trtllm", gpus=["H100"], hidden_graph_gib=22)
    run = once(machine, options=["--pin", FRACTION[2:]])
    assert run.code == 0 and "cuda_graph_config.max_batch_size 128 -> " in run.said
    assert machine.launches()[-1]["fraction"] == 0.9


def test_cache_group_that_we_add_keeps_the_typed_fraction_on_an_old_release(rig, once):
    machine = rig(engine="trtllm", version="1.1.0")
    run = once(machine, FRACTION, 0.5, options=["--allow", "fp8-kv", "--min-context", 30000])
    last = machine.launches()[-1]
    assert (run.code, last["kv_dtype"], last["fraction"]) == (0, "fp8", 0.5)


def test_weights_above_the_card_are_refused_and_more_gpus_are_named(rig, once):
    machine = rig(engine="trtllm", model="32B")
    run = once(machine)
    assert (run.code, machine.launches()) == (78, []) and "--tp_size 4" in run.said
    assert once(machine, options=["--no-preflight"]).causes == ["oom_weights"]


def test_memory_that_the_system_shares_is_not_all_taken(rig):
    model = replace(sim.MODELS["32B"], weight_bytes=80 * 10**9)
    found = autolaunch.plan(rig(engine="trtllm", model=model).command(), gpu="GB10")
    assert found.changes[0]["to"] < 0.9 and found.memory_gib["headroom"] >= 11.9


def test_workers_in_other_process_groups_are_stopped(rig, start):
    machine = rig(engine="trtllm", gpus=["H100"] * 2)
    run = start(machine.command("--tp_size", 2), machine.env)
    run.ready()
    assert len({os.getpgid(pid) for pid in machine.launches()[0]["pids"].values()}) == 4
    assert (run.stop(), machine.survivors(), machine.gpu_used_gib()) == (0, [], 0)


@pytest.mark.parametrize(
    ("version", "text", "fraction", "said"),
    [
        ("1.1.0", "kv_cache_config: {dtype: auto}", None, "is lost"),
        ("1.2.1", CONFIG, 0.95, "the file wins"),
        ("1.3.0", CONFIG, 0.5, "the flag wins"),
        ("1.2.0rc2", "kv_cache_config: {dtype: auto}", None, "is lost"),
        ("1.3.0rc16", CONFIG, 0.95, "the file wins"),
        ("1.3.0rc22", CONFIG, 0.5, "before June 2026, the file"),
    ],
)
def test_which_of_a_flag_and_the_file_wins_is_said(config, version, text, fraction, said):
    command = ["trtllm-serve", "serve", "m", FRACTION, "0.5", *config(text)]
    found = autolaunch.plan(command, gpu="L4", engine_version=version)
    assert (found.asked["model"], found.asked["fraction"]) == ("m", fraction)
    assert said in found.notes[-1]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a: b: c", 78),
        ("- a", 78),
        ("kv_cache_config: 7\nmax_seq_len: [1]\ntensor_parallel_size: x\nbackend: {}", 75),
    ],
)
def test_yaml_that_makes_no_sense_is_no_traceback(config, text, code):
    assert cli("plan", "--gpu", "L4", "trtllm-serve", "m", *config(text)).returncode == code


def test_other_subcommands_are_refused_by_name():
    done = cli("trtllm-serve", "disaggregated", "-c", "x.yaml")
    assert done.returncode == 2 and "disaggregated" in done.stderr


OUTSIDE = (
    "Memory used after loading model weights (outside torch) in memory usage profiling: 93.67 GiB\n"
)


@pytest.mark.parametrize(("before", "figure"), [("", "107.5 GiB"), (OUTSIDE, "93.7 GiB")])
def test_case_e_is_no_failure_and_is_explained(before, figure):
    log = "".join(re.findall(r"(?m)^    (\[.*-LLM\].*\n)", shared("CASES.md").read_text()))
    found = autolaunch.diagnose(before + log)
    assert (found.cause, found.engine) == ("none", "trtllm")
    for words in ("11.2 GiB of 119.7 GiB", figure, "drop_caches", '0.14" is harmless'):
        assert words in found.advice
