"""`--observe` never changes, refuses, relaunches or stops, and says what would have been done."""

import os
import signal
import subprocess

import sim
from harness import complete


def actions(run):
    return [event["action"] for event in run.events("observed")]


def test_command_that_would_be_changed_runs_as_given_and_ends_as_it_does_raw(rig, start, tmp_path):
    machine = rig(sim.case_b)
    raw = subprocess.run(machine.command(), env=machine.env, capture_output=True)
    run = start(["--observe", *machine.command()], machine.env)
    assert run.wait() == raw.returncode != 0
    first, second = machine.launches()
    assert first["argv"] == second["argv"] and machine.survivors() == []
    assert actions(run) == ["change", "change"] and run.causes == ["context_exceeds_kv"]
    assert "--max-model-len auto" in run.events("observed")[1]["command_line"]
    assert not list(tmp_path.glob("xdg-state/*/settings/*"))


def test_command_that_would_be_refused_serves(rig, start):
    machine = rig(gpus=["H100"])
    machine.remap_failed(0)
    run = start(["--observe", "--stall-timeout", 2, *machine.command()], machine.env)
    ready = run.ready()
    assert actions(run)[0] == "refuse" and ready["check"] == "request"
    assert complete(ready["url"], model=ready["model"])["choices"]
    assert run.stop() == 0 and len(machine.launches()) == 1


def test_server_below_the_minimum_context_is_left_running(rig, start):
    machine = rig(engine="sglang", gpus=["H100"])
    command = machine.command("--max-total-tokens", 4096)
    run = start(["--observe", "--min-context", 8192, *command], machine.env)
    assert run.ready()["context"] == 4096 and actions(run)[-1] == "stop"
    assert run.process.poll() is None


def test_frozen_engine_is_reported_once_and_is_ready_again_when_it_thaws(rig, start):
    machine = rig(gpus=["H100"])
    run = start(["--observe", "--stall-timeout", 2, *machine.command()], machine.env)
    run.ready()
    core = machine.survivors()[-1]
    os.kill(core, signal.SIGSTOP)
    assert run.wait_for("observed")["cause"] == "hang"
    os.kill(core, signal.SIGCONT)
    run.wait_for("ready", count=2)
    assert actions(run) == ["stop"] and len(machine.launches()) == 1


def test_server_that_dies_is_not_started_again(rig, start):
    machine = rig(gpus=["H100"])
    run = start(["--observe", *machine.command()], machine.env)
    os.kill(run.ready()["pid"], signal.SIGKILL)
    assert run.wait() == 128 + signal.SIGKILL
    assert len(machine.launches()) == 1 and machine.survivors() == []
    assert actions(run) == ["restart"]


def test_command_that_cannot_be_read_is_still_run(start):
    run = start(["--observe", "sh", "-c", "echo ran; exit 7"])
    assert (run.wait(), run.out) == (7, b"ran\n") and "unsupervised" in run.said
