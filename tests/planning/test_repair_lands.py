"""A repair does what it says, and ends in a server that survives its longest prompt."""

import pytest

import autolaunch
import sim
from planning.test_fewest_launches import rollout, start
from planning.test_plan import GIB, QWEN
from published import write_model

MAMBA = (
    "AssertionError: In Mamba cache align mode, block_size (6000) must be <= "
    "max_num_batched_tokens (4096)."
)


@pytest.mark.parametrize("peak", ["hidden_prefill_gib", "hidden_request_gib"])
@pytest.mark.parametrize("version", ["0.5.10", "1.0.1"])
def test_server_that_survives_comes_before_the_context_that_was_set(version, peak):
    costs = {"hidden_graph_gib": 1.3, peak: 1.3}
    typed = {"fraction": 0.95, "context": 32768}
    result, said = start(rollout(version, "Llama-3.1-8B", "L4", held_gib=1, typed=typed, **costs))
    assert result.launches <= 3 and result.context > 15_000 and not result.late_deaths, said


def test_step_after_another_kind_of_oom_is_not_doubled(rig, once):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 400.00 MiB."
    faults = [sim.crash("graph", error, launch=1), sim.crash("request", error, launch=2)]
    machine = rig(engine="sglang", gpus=["H100"], faults=faults)
    run = once(machine, "--mem-fraction-static", "0.9")
    _, second, third = (launch["fraction"] for launch in machine.launches())
    assert run.causes == ["oom_graph", "oom_serving"] and 0.04 < second - third < 0.065


def test_batch_under_dp_attention_is_halved_on_each_rank(rig, once):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 400.00 MiB."
    faults = [sim.crash("request", error, launch=1)]
    machine = rig(engine="sglang", version="0.5.10", gpus=["H100"] * 4, faults=faults)
    run = once(machine, "--tp", 4, "--dp", 4, "--enable-dp-attention")
    assert [launch["batch_tokens"] for launch in machine.launches()] == [2048, 1024]
    assert "--chunked-prefill-size 8192 -> 4096" in run.said


@pytest.mark.parametrize("flags", [[], ["--mem-fraction-static", "0.95"]])
def test_fraction_under_aiter_comes_down_by_one_step(rig, once, flags):
    error = "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 400.00 MiB."
    faults = [sim.crash("graph", error, launch=1)]
    machine = rig(engine="sglang", gpus=["H100"], attention_backend="aiter", faults=faults)
    run = once(machine, *flags)
    first, second = (launch["fraction"] for launch in machine.launches())
    assert run.code == 0 and 0.04 < first - second < 0.065


def test_bare_command_keeps_its_recipe_through_a_repair_and_at_the_next_start(rig, once):
    machine = rig(engine="sglang", gpus=["H100"] * 2, hidden_graph_gib=20)
    lines = ["SGLANG_USE_AITER=0", "sglang serve", f"--model-path {machine.model}", "--tp 2"]
    lines += ["--reasoning-parser qwen3", f"--port {machine.port}"]
    machine.change(recipe=" \\\n  ".join(lines))
    bare = ["sglang", "serve", machine.model]
    runs = [once(machine, command=bare) for _ in range(2)]
    assert [run.ready()["attempt"] for run in runs] == [2, 1]
    assert runs[0].events("launch")[0]["command"] == list(map(str, bare))
    first, *later = machine.launches()
    for launch in later:
        assert launch["tp"] == 2 and launch["fraction"] < first["fraction"]
        assert "qwen3" in launch["argv"] and launch["env"]["SGLANG_USE_AITER"] == "0"


def test_batch_that_the_engine_rejects_rises_to_what_it_needs(rig, once):
    machine = rig(sim.case_c, faults=[sim.crash("init", MAMBA, launch=2)])
    run = once(machine)
    assert (run.code, run.causes) == (0, ["oom_serving", "bad_arguments"])
    assert [launch["batch_tokens"] for launch in machine.launches()] == [8192, 4096, 6000]


def test_change_is_withdrawn_after_an_error_that_no_rule_knows(rig, once):
    error = "ValueError: a complaint of a later release"
    machine = rig(sim.case_c, faults=[sim.crash("init", error, launch=2)])
    run = once(machine)
    first, _, third = machine.launches()
    assert (run.code, run.causes) == (0, ["oom_serving", "unknown"])
    assert third["batch_tokens"] == first["batch_tokens"] and third["fraction"] < first["fraction"]


def test_command_that_may_work_is_tried_as_given_after_an_addition_fails(rig, once):
    error = "ValueError: a complaint of a later release"
    machine = rig(sim.case_b, faults=[sim.crash("init", error, launch=1)], hidden_weights_gib=-1)
    run = once(machine, "--max-model-len", "30000")
    first, second = run.events("launch")
    assert run.code == 0 and first["changes"] and not second["changes"]


@pytest.mark.parametrize(("method", "cache"), [("fp8", "fp8_e4m3"), ("awq", "fp8_e5m2")])
def test_fp8_cache_below_ada_suits_the_checkpoint(tmp_path, method, cache):
    config = QWEN | {"quantization_config": {"quant_method": method}}
    command = ["vllm", "serve", write_model(tmp_path, config, 17 * GIB), "--max-model-len", 40960]
    assert cache in autolaunch.plan(command, gpu="A10G", allow="fp8-kv").command
