"""Memory failures, end to end: the real command line and nvidia-ml-py, on simulated GPUs."""

import shlex
import subprocess
from dataclasses import replace

import pytest

import sim
from harness import complete, eventually

VLLM = ["0.8.5", "0.11.0", "0.17.1", "0.30.0", "0.35.0"]
SGLANG = ["0.4.10", "0.5.5", "0.5.10", "0.5.23", "1.0.1"]
EVERY_ENGINE = [("vllm", v) for v in VLLM] + [("sglang", v) for v in SGLANG]
AS_TYPED = ["--no-preflight"]


@pytest.mark.parametrize("version", SGLANG)
def test_case_a_graph_capture_is_repaired_by_the_fraction_alone(rig, once, version):
    machine = rig(sim.case_a, version=version)
    run = once(machine)
    first, second = machine.launches()
    assert (run.code, run.causes, first["fraction"]) == (0, ["oom_graph"], 0.95)
    assert 0.88 <= second["fraction"] <= 0.90
    assert second["graphs"] and second["graph_size"] == first["graph_size"]
    assert run.ready()["context"] == 202752
    assert "needed 694 MiB" in run.said


@pytest.mark.parametrize("options", [[], AS_TYPED])
@pytest.mark.parametrize("version", ["0.20.0", "0.32.0", "0.35.0"])
def test_case_b_serves_what_the_pool_holds(rig, once, version, options):
    machine = rig(sim.case_b, version=version)
    run = once(machine, options=options)
    assert run.code == 0
    assert len(machine.launches()) == 1 + len(options)
    assert machine.launches()[-1]["graphs"]
    assert 24_000 <= run.ready()["context"] < 40960
    assert "reduced: context" in run.said


@pytest.mark.parametrize("version", ["0.8.5", "0.11.0", "0.17.1"])
def test_case_b_without_auto_ends_near_the_measured_pool(rig, once, version):
    machine = rig(sim.case_b, version=version)
    run = once(machine)
    last = machine.launches()[-1]
    assert run.code == 0 and len(machine.launches()) <= 2
    assert "auto" not in last["argv"]
    assert run.ready()["context"] >= max(24_000, 0.9 * last["pool_tokens"])


def test_case_b_on_sglang_raises_the_starved_automatic_fraction(rig, once):
    machine = rig(engine="sglang")
    run = once(machine)
    assert run.code == 0 and len(machine.launches()) == 1
    assert run.ready()["context"] >= 24_000


def test_case_c_long_prompt_fails_before_ready_and_is_repaired(rig, once):
    machine = rig(sim.case_c)
    run = once(machine)
    first, second = machine.launches()
    assert (run.code, run.causes) == (0, ["oom_serving"])
    assert second["batch_tokens"] == 4096 and second["fraction"] < first["fraction"]
    assert run.ready()["context"] == 16384


@pytest.mark.parametrize(("engine", "version"), EVERY_ENGINE)
def test_working_command_is_launched_once_and_unchanged(rig, once, engine, version):
    machine = rig(engine=engine, version=version, gpus=["H100"])
    run = once(machine)
    assert [event["command"] for event in run.events("launch")] == [machine.command()]
    assert (run.code, run.ready()["context"], run.ready()["concessions"]) == (0, 40960, [])


@pytest.mark.parametrize("options", [[], AS_TYPED])
@pytest.mark.parametrize(("engine", "version"), [e for e in EVERY_ENGINE if e[1] != "0.4.10"])
def test_context_above_the_model_comes_down_to_its_limit(rig, once, engine, version, options):
    machine = rig(engine=engine, version=version, gpus=["H100"])
    flag = "--max-model-len" if engine == "vllm" else "--context-length"
    run = once(machine, flag, "100000", options=options)
    assert len(machine.launches()) == 1 + len(options)
    assert run.ready()["context"] == 40960
    assert "40,960 of 100,000" in run.said
    assert not any("ALLOW" in name for name in machine.launches()[-1]["env"])


@pytest.mark.parametrize(("engine", "version"), EVERY_ENGINE)
def test_hidden_graph_memory_is_repaired_with_graphs_on(rig, once, engine, version):
    hidden = 9 if engine == "vllm" else 14
    machine = rig(engine=engine, version=version, gpus=["H100"], hidden_graph_gib=hidden)
    run = once(machine)
    assert run.code == 0 and len(machine.launches()) <= 3
    assert machine.launches()[-1]["graphs"] and run.ready()["context"] == 40960


@pytest.mark.parametrize(("engine", "hidden"), [("vllm", 11), ("sglang", 15)])
def test_pool_that_cannot_be_allocated_lowers_the_fraction(rig, once, engine, hidden):
    machine = rig(engine=engine, gpus=["H100"], hidden_gib=hidden)
    run = once(machine)
    fractions = [launch["fraction"] for launch in machine.launches()]
    assert run.code == 0 and run.causes[0] == "oom_kv_alloc"
    assert fractions == sorted(set(fractions), reverse=True)


def test_profile_peak_lowers_the_batch_and_not_the_fraction(rig, once):
    machine = rig(gpus=["H100"], activation_gib=70)
    run = once(machine)
    first, last = machine.launches()
    assert (run.code, run.causes) == (0, ["oom_profile"])
    assert last["batch_tokens"] < first["batch_tokens"] and last["fraction"] == first["fraction"]


def test_sequences_come_down_to_the_state_cache(rig, once):
    machine = rig(gpus=["H100"], mamba_state_mib=100)
    run = once(machine)
    assert (run.code, run.causes) == (0, ["seqs_exceed_cache"])
    assert 400 < machine.launches()[-1]["seqs"] < 1024


def test_exhausted_pool_never_lowers_the_fraction(rig, once):
    error = "RuntimeError: Decode out of memory. Try to lower your batch size."
    machine = rig(engine="sglang", gpus=["H100"], faults=[sim.crash("request", error, launch=1)])
    run = once(machine)
    first, second = machine.launches()
    assert (run.code, run.causes) == (0, ["pool_exhausted"])
    assert second["fraction"] == first["fraction"]
    assert second["batch_tokens"] < first["batch_tokens"]
    assert second["graph_size"] <= first["graph_size"]


@pytest.mark.parametrize("options", [[], AS_TYPED])
def test_co_tenant_lowers_the_fraction_to_what_is_free(rig, once, options):
    machine = rig(gpus=["H100"])
    machine.hold(0, 30)
    run = once(machine, options=options)
    assert run.code == 0 and len(machine.launches()) == 1 + len(options)
    assert 0.55 < machine.launches()[-1]["fraction"] < 0.62
    assert machine.gpu_used_gib() == 30


def test_gpu_too_busy_is_worth_trying_again(rig, once):
    machine = rig(gpus=["H100"])
    machine.hold(0, 70)
    run = once(machine)
    assert (run.code, machine.launches()) == (75, [])
    assert "70.0 GiB" in run.said


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("options", [[], AS_TYPED])
def test_weights_that_do_not_fit_are_refused_with_what_would(rig, once, engine, options):
    machine = rig(engine=engine, model="70B", gpus=["H100"])
    run = once(machine, options=options)
    assert (run.code, len(machine.launches())) == (78, len(options))
    assert run.events("gave_up")[0]["cause"] == "oom_weights"
    assert "such GPUs" in run.said


def test_typed_fraction_is_a_ceiling_until_more_memory_is_allowed(rig, once):
    machine = rig(gpus=["H100"])
    refused = once(machine, "--gpu-memory-utilization", "0.1")
    assert refused.code == 78 and "--allow more-memory" in refused.said
    run = once(machine, "--gpu-memory-utilization", "0.1", options=["--allow", "more-memory"])
    assert run.ready()["context"] == 40960
    assert 0.25 < machine.launches()[-1]["fraction"] < 0.4


@pytest.mark.parametrize("options", [["--pin", "max-model-len"], ["--min-context", "40960"]])
def test_floor_and_pin_refuse_rather_than_shrink(rig, once, options):
    run = once(rig(sim.case_b), options=options)
    assert (run.code, run.events("ready")) == (78, [])
    assert "--allow fp8-kv" in run.said


def test_length_that_auto_picks_is_held_to_the_floor(rig, once):
    machine = rig(sim.case_b, non_torch_gib=2)
    run = once(machine, options=["--min-context", "22000"])
    assert all(event["context"] >= 22000 for event in run.events("ready"))
    assert run.causes[0] == "context_exceeds_kv"


def test_pinned_fraction_is_repaired_by_fewer_graphs(rig, once):
    machine = rig(sim.case_a)
    run = once(machine, options=["--pin", "--mem-fraction-static"])
    assert run.code == 0
    assert {launch["fraction"] for launch in machine.launches()} == {0.95}
    assert "CUDA graphs" in run.said.partition("reduced:")[2]


def test_small_sglang_pool_is_announced_and_held_to_the_floor(rig, once):
    machine = rig(engine="sglang", args=["--mem-fraction-static", "0.74"])
    run = once(machine)
    (launch,) = machine.launches()
    assert run.ready()["context"] == launch["pool_tokens"] < 8000
    assert once(machine, options=["--min-context", "8192", *AS_TYPED]).code == 78
    assert once(machine, "--allow-auto-truncate", options=AS_TYPED).code == 78


def test_allowed_fp8_cache_is_used_only_when_needed(rig, once):
    tight, roomy = rig(sim.case_b), rig(gpus=["H100"])
    assert once(tight, options=["--allow", "fp8-kv"]).ready()["context"] == 40960
    assert "fp8" in tight.launches()[-1]["kv_dtype"]
    assert once(roomy, options=["--allow", "fp8-kv"]).events("launch")[0]["changes"] == []


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_memory_limit_holds_on_either_engine(rig, start, engine):
    machine = rig(engine=engine, gpus=["H100"])
    start(["--memory", "40GiB", *machine.command()], machine.env).ready()
    assert 35 < machine.gpu_used_gib() <= 40


def test_evidence_alone_converges_without_nvml_model_or_version(rig, once):
    machine = rig(sim.case_b, metadata=False)
    del machine.env["LD_LIBRARY_PATH"]
    command = machine.command()
    command[2] = machine.scenario.model.name
    run = once(machine, command=command)
    assert len(machine.launches()) == 2 and run.ready()["context"] >= 24_000


def test_blind_sglang_is_repaired_with_flags_that_every_version_has(rig, once):
    machine = rig(sim.case_a, metadata=False)
    del machine.env["LD_LIBRARY_PATH"]
    assert once(machine).code == 0
    assert 0.88 <= machine.launches()[1]["fraction"] <= 0.9


def test_flag_of_ours_that_the_engine_rejects_is_withdrawn(rig, once):
    machine = rig(sim.case_b, version="0.11.0", metadata="0.32.0")
    run = once(machine)
    assert run.code == 0 and run.causes[0] == "bad_arguments"
    assert "auto" not in machine.launches()[-1]["argv"]


def test_relaunch_waits_until_the_memory_is_back(rig, once):
    machine = rig(sim.case_a, release_s=2, foreign_pids=True)
    assert once(machine).code == 0
    assert [sum(launch["used_gib_at_start"]) for launch in machine.launches()] == [0, 0]


def test_ranks_that_hang_after_one_has_failed_are_not_waited_for(rig, once):
    machine = rig(sim.case_a, others_hang=True, ignore_sigterm="all", hidden_rank=4)
    assert once(machine, options=["--stop-timeout", "1"]).code == 0


def test_several_nodes_are_told_what_to_set_and_never_changed(rig, once):
    big = replace(sim.MODELS["GLM-5-NVFP4"], weight_bytes=800 * 10**9)
    machine = rig(sim.case_a, model=big, peers_join_s=2)
    run = once(machine, "--tp", "16", "--nnodes", "2", options=["--stall-timeout", "1"])
    assert (run.code, run.causes, len(machine.launches())) == (78, ["oom_graph"], 1)
    assert "on every node" in run.said and "--mem-fraction-static 0.8" in run.said


def test_spent_attempts_end_with_75(rig, once):
    machine = rig(sim.case_a)
    run = once(machine, options=["--max-attempts", "1"])
    assert (run.code, len(machine.launches())) == (75, 1)


def test_printed_command_works_when_pasted(rig, once):
    machine = rig(sim.case_b)
    run = once(machine, "--api-key", "s3cret key", "--served-model-name", "it's $HOME")
    line = run.ready()["command_line"]
    assert '"$API_KEY"' in line and f"the command that works: {line}" in run.said
    with subprocess.Popen(
        ["bash", "-c", f"exec {line}"], env={**machine.env, "API_KEY": "s3cret key"}
    ) as raw:
        eventually(lambda: machine.launches()[1:] and machine.launches()[1]["outcome"] == "serving")
        raw.terminate()
    first, pasted = machine.launches()
    assert shlex.join(pasted["argv"]) == shlex.join(first["argv"])


def test_config_file_is_obeyed_and_never_edited(rig, start, tmp_path):
    machine = rig(sim.case_b)
    config = tmp_path / "serve.yaml"
    text = f"model: {machine.model}\nhost: 127.0.0.1\nport: {machine.port}\nmax_model_len: 40k\n"
    config.write_text(text)
    ready = start(["vllm", "serve", "--config", config], machine.env).ready()
    assert 24_000 <= ready["context"] < 40_000 and config.read_text() == text
    assert complete(ready["url"], model=ready["model"])["choices"]


def test_fraction_that_we_raised_is_taken_back_when_memory_runs_out(rig, once):
    machine = rig(sim.case_b, hidden_gib=1.75)
    run = once(machine)
    raised, second = (launch["fraction"] for launch in machine.launches())
    assert raised > 0.92 >= second and run.ready()["context"] >= 16_000


@pytest.mark.parametrize("options", [[], AS_TYPED])
def test_typed_pool_larger_than_the_card_comes_down_in_one_step(rig, once, options):
    machine = rig(model="tiny")
    assert once(machine, "--kv-cache-memory-bytes", "30G", options=options).code == 0
    assert len(machine.launches()) == 1 + len(options)
