"""A verified server is kept alive, and is not restarted for nothing. Simulated engines."""

import os
import signal
import time
from types import SimpleNamespace

import psutil
import pytest

import autolaunch
import sim
from autolaunch.core.events import Preemptions
from autolaunch.core.measurements import Measurements
from autolaunch.core.options import Options
from autolaunch.discovery.workload import read_inputs
from autolaunch.messages import preemptions
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Attempt
from autolaunch.supervisor.cautions import cautions
from harness import complete, eventually
from knowing import known_of
from toy_engine import Toy

ENGINES = ["vllm", "sglang"]
QUICK = ["--stall-timeout", "3"]
GIB = 2**30


def core_of(machine):
    pids = machine.launches()[-1]["pids"]
    return pids.get("core", pids.get("rank0"))


def ask(machine, ready, prompt="Hello"):
    return complete(ready["url"], prompt, str(machine.model))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGSTOP])
def test_dead_or_frozen_core_is_restarted_unchanged(rig, start, engine, signum):
    machine = rig(engine=engine, gpus=["H100"])
    run = start([*QUICK, *machine.command()], machine.env)
    run.ready()
    os.kill(core_of(machine), signum)
    assert ask(machine, run.wait_for("ready", 2))["choices"]
    first, second = machine.launches()
    assert first["argv"] == second["argv"] and run.events("failure")[0]["while_serving"]
    if signum == signal.SIGSTOP:
        assert run.causes == ["hang"] and run.events("hanging")


def test_dead_core_behind_a_live_front_end_is_found(tmp_path, start):
    broken = tmp_path / "broken"
    engine = Toy(
        tmp_path,
        f"""
healthy = Handler.do_GET
def answer(self):
    self.send_error(503) if os.path.exists({str(broken)!r}) else healthy(self)
Handler.do_GET = Handler.do_POST = answer
serve()""",
    )
    run = start(["--stall-timeout", "20", "--max-restarts", "0", *engine.command])
    run.ready()
    broken.touch()
    assert (run.wait(), run.causes) == (75, ["unknown"]) and "returned 503" in run.said


def test_error_text_echoed_from_a_prompt_ends_nothing(rig, start):
    fatal = "EngineCore encountered a fatal error.\ntorch.OutOfMemoryError: CUDA out of memory."
    machine = rig(
        gpus=["H100"], faults=[sim.say("request", fatal, then="continue", after_requests=3)]
    )
    run = start([*QUICK, *machine.command()], machine.env)
    ready = run.ready()
    eventually(lambda: ask(machine, ready) and b"fatal error" in run.out + run.err)
    time.sleep(4)
    assert run.causes == [] and ask(machine, ready)


def test_busy_server_whose_counters_move_is_not_hung(tmp_path, start):
    busy = tmp_path / "busy"
    engine = Toy(
        tmp_path,
        f"""
plain = Handler.do_GET
def answer(self):
    if self.path == "/metrics":
        self.send_response(200), self.end_headers()
        return self.wfile.write(b'vllm:generation_tokens_total{{a="b"}} %f\\n' % time.time())
    if self.command == "POST" and os.path.exists({str(busy)!r}):
        time.sleep(100)
    plain(self)
Handler.do_GET = Handler.do_POST = answer
serve()""",
    )
    run = start(["--stall-timeout", "2", *engine.command])
    run.ready()
    busy.touch()
    time.sleep(6)
    assert run.events("hanging") == run.events("failure") == []


def test_case_c_oom_while_serving_keeps_the_context(rig, start):
    machine = rig(sim.case_c)
    run = start(["--probe", "request", *machine.command()], machine.env)
    first = run.ready()
    long_prompt = [7] * 16000
    with pytest.raises(OSError):
        ask(machine, first, long_prompt)
    second = run.wait_for("ready", 2)
    assert (run.causes, second["context"]) == (["oom_serving"], first["context"])
    assert ask(machine, second, long_prompt)["choices"]


def test_probe_that_no_permitted_repair_passes_serves_what_answered(rig, once):
    pins = ["gpu-memory-utilization", "max-num-batched-tokens", "max-num-seqs"]
    run = once(rig(sim.case_c), options=[f"--pin={pin}" for pin in pins])
    assert (run.code, run.causes, run.ready()["check"]) == (0, ["oom_serving"], "request")
    assert "last settings that answered" in run.said


def test_thin_headroom_after_a_passed_probe_is_a_warning(rig, once):
    machine = rig(gpus=["H100"], hidden_gib=5.55)
    run = once(machine)
    assert len(machine.launches()) == 1 and run.ready()["headroom_bytes"] < GIB
    assert "free after the probe" in run.said


def test_restarts_are_bounded(rig, start):
    machine = rig(gpus=["H100"], faults=[sim.die("serving", after_s=2)])
    run = start(["--max-restarts", "1", *machine.command()], machine.env)
    assert (run.wait(), len(run.events("ready")), machine.survivors()) == (75, 2, [])


def test_sustained_preemption_gives_advice_once_and_no_restart(rig, start):
    machine = rig(gpus=["H100"], preemptions_per_s=50)
    run = start([*QUICK, *machine.command()], machine.env)
    assert run.wait_for("pressure")["preempted"] > 0
    time.sleep(3)
    assert (len(run.events("pressure")), run.causes) == (
        1,
        [],
    ) and "--kv-cache-dtype fp8_e4m3, which doubles the KV cache to about" in run.said


def test_advice_on_preemption_gives_values_from_the_load():
    memory = read_inputs(["vllm", "serve", "m", "-tp", "2"], {}, Options()).memory
    served = Attempt({}, measured=Measurements(pool_tokens=200_000), context=32_768)
    said = preemptions.advice(memory, served, Preemptions(90, 60, running=40))
    for cure in ("--max-num-seqs 30,", "--max-model-len 4992,", "--tensor-parallel-size 4"):
        assert cure in said
    assert "--max-num-seqs 6," in preemptions.advice(memory, served, Preemptions(90, 60, None))


def test_xid_79_ends_with_74_and_no_relaunch(rig, start):
    machine = rig(gpus=["H100"])
    run = start(machine.command(), machine.env)
    run.ready()
    machine.xid(0, 63)
    eventually(lambda: "Xid 63" in run.said)
    machine.xid(0, 79)
    assert (run.wait(), len(machine.launches()), machine.survivors()) == (74, 1, [])


def test_xid_explains_the_crash_that_follows_it(rig, start):
    machine = rig(gpus=["H100"])
    run = start(machine.command(), machine.env)
    run.ready()
    machine.xid(0, 95)
    os.kill(machine.launches()[0]["pids"]["front"], signal.SIGKILL)
    assert (run.wait(), run.causes) == (74, ["hardware"])


def test_failed_row_remap_blocks_the_launch_and_a_contained_ecc_error_does_not(rig, once):
    machine = rig(gpus=["H100"])
    machine.ecc(0, volatile=1, aggregate=4)
    assert once(machine).code == 0
    machine.remap_failed(0)
    assert (once(machine).code, len(machine.launches())) == (74, 1)


def test_truncated_shard_blocks_the_launch(rig, once):
    machine = rig(gpus=["H100"])
    os.truncate(next(machine.model.glob("*.safetensors")), GIB)
    assert (once(machine).code, machine.launches()) == (69, [])


@pytest.mark.parametrize("engine", ENGINES)
def test_two_servers_started_together_on_one_card_both_serve(rig, start, engine):
    machine = rig(engine=engine, gpus=["H100"])
    commands = [machine.command(), machine.command("--port", rig().port)]
    runs = [start(["--memory", "35GiB", *command], machine.env) for command in commands]
    assert [run.ready()["context"] for run in runs] == [40960, 40960]
    assert machine.gpu_used_gib() <= 70


def test_memory_that_others_hold_is_named_and_waited_for(rig, start):
    machine = rig(gpus=["H100"])
    machine.hold(0, 70)
    run = start(["--wait-for-gpu", "100", *machine.command()], machine.env)
    eventually(lambda: "other processes hold GPU memory: 70.0 GiB of GPU 0 (pid " in run.said)
    assert machine.launches() == []
    machine.release()
    assert run.ready()["command"] == machine.command()


@pytest.fixture
def small_cgroup(tmp_path, monkeypatch):
    """Files that pose as a limit of 1 GiB. Nothing is really limited, and little is allocated."""

    def use(used_bytes):
        (tmp_path / "memory.current.new").write_text(str(used_bytes))
        (tmp_path / "memory.current.new").replace(tmp_path / "memory.current")

    (tmp_path / "memory.max").write_text(str(GIB))
    (tmp_path / "memory.stat").write_text("inactive_file 0\n")
    use(0)
    monkeypatch.setattr("autolaunch.host.memory.CGROUP_ROOT", tmp_path)
    return use


def test_default_share_of_host_memory_leaves_the_system_a_reserve(rig, small_cgroup, tmp_path):
    (tmp_path / "memory.max").write_text(str(4 * GIB))
    small_cgroup(GIB)
    plan = autolaunch.plan(["vllm", "serve", rig(model="tiny").model, "--device", "cpu"])
    assert plan.memory_gib["total"] == 4 and plan.memory_gib["headroom"] >= 1


def test_unified_memory_is_planned_from_the_host_with_a_reserve(rig):
    plan = autolaunch.plan(rig(version="0.32.0").command(), gpu="GB10", engine_version="0.32.0")
    assert plan.fits and plan.memory_gib["headroom"] >= 0.1 * plan.memory_gib["total"]


def test_busy_server_with_its_statistics_off_is_judged_by_its_log(tmp_path, start):
    busy = tmp_path / "busy"
    engine = Toy(
        tmp_path,
        f"""
def queued(self):
    while os.path.exists({str(busy)!r}):
        print("a step is done")
        time.sleep(0.1)
    Handler.do_GET(self)
Handler.do_POST = queued
serve()""",
    )
    run = start(["--stall-timeout", "2", *engine.command])
    run.ready()
    busy.touch()
    time.sleep(5)
    assert run.causes == []


def test_restart_follows_an_edited_config_file(rig, start, tmp_path):
    machine, config, moved = rig(gpus=["H100"]), tmp_path / "c.yaml", rig().port
    config.write_text(f"port: {machine.port}\n")
    command = ["vllm", "serve", machine.model, "--host", "127.0.0.1", "--config", config]
    run = start(["--stall-timeout", "99999999999", *command], machine.env)
    run.ready()
    config.write_text(f"port: {moved}\n")
    os.kill(core_of(machine), signal.SIGKILL)
    assert run.wait_for("ready", 2)["url"].endswith(f":{moved}")


@pytest.mark.parametrize(("cached_gib", "named"), [(90, True), (1, False)])
def test_small_pool_on_unified_memory_is_put_down_to_page_cache(
    rig, monkeypatch, cached_gib, named
):
    known = known_of(rig().command(), {}, "GB10", engine_version="0.32.0")
    plan, attempt = (
        Plan(known.inputs.memory.settings({})),
        Attempt({}, Measurements(pool_bytes=11 * GIB)),
    )
    launch = SimpleNamespace(known=known, plan=plan, attempt=attempt)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(cached=cached_gib * GIB))
    (warning,) = cautions(launch, "prefill", None)
    assert warning.startswith("the KV cache has 11.0 GiB") and ("page cache" in warning) == named
