"""An exception in one of our own steps never costs the engine its start."""

import importlib
import inspect
import pkgutil
import random
import signal
import socket
import sys

import pytest

import autolaunch
import sim
from harness import alive, complete, eventually

BROKEN = """
import importlib, sys
module, _, path = sys.argv.pop(1).partition(":")
*owners, name = path.split(".")
owner = importlib.import_module(module)
for step in owners:
    owner = getattr(owner, step)
def fail(*arguments, **keywords):
    raise ZeroDivisionError("injected")
is_property = not callable(vars(owner)[name])
setattr(owner, name, property(fail) if is_property else fail)
from autolaunch.cli import main
sys.exit(main())
"""
READING_AND_PLANNING = ("engines", "models", "host", "planning", "doctor", "state", "discovery")
ALWAYS = [
    "autolaunch.host.gpus:installed",
    "autolaunch.host.installation:inspect",
    "autolaunch.models.files:read",
    "autolaunch.engines.recognise:recognise",
    "autolaunch.engines.arguments:parse",
    "autolaunch.engines.understanding:unknown_words",
    "autolaunch.engines.vllm:VllmMemory.estimate",
    "autolaunch.engines.vllm:VllmMemory.settings",
    "autolaunch.engines.vllm:VllmAdapter.endpoint",
    "autolaunch.planning.planner:plan",
    "autolaunch.planning.planner:below_minimum",
    "autolaunch.doctor.checks:quick",
    "autolaunch.state.records:path_of",
    "autolaunch.supervisor.knowledge:Knowledge.learn",
    "autolaunch.messages.words:reductions",
    "autolaunch.supervisor.startup:watch",
]


def every_step():
    for found in pkgutil.walk_packages(autolaunch.__path__, "autolaunch."):
        if found.name.split(".")[1] in READING_AND_PLANNING:
            module = importlib.import_module(found.name)
            for name, value in vars(module).items():
                if getattr(value, "__module__", None) != found.name:
                    continue
                if inspect.isfunction(value):
                    yield f"{found.name}:{name}"
                elif inspect.isclass(value):
                    for inner, member in vars(value).items():
                        is_code = inspect.isfunction(member) or isinstance(member, property)
                        if is_code and not inner.startswith("__"):
                            yield f"{found.name}:{name}.{inner}"


def broken(step):
    return [sys.executable, "-c", BROKEN, step]


def answers(machine):
    try:
        return complete(f"http://127.0.0.1:{machine.port}", model=str(machine.model))
    except OSError:
        return None


@pytest.mark.parametrize("step", [*ALWAYS, *random.Random(11).sample(sorted(every_step()), 24)])
def test_engine_starts_and_keeps_running(rig, start, step):
    machine = rig(gpus=["H100"])
    run = start(machine.command(), machine.env, program=broken(step))
    eventually(lambda: run.process.poll() is not None or answers(machine))
    eventually(lambda: run.process.poll() is not None or "unsupervised" in run.said or run.ready())
    assert run.process.poll() is None and answers(machine), run.said
    assert len(machine.launches()) == 1 and "Traceback" not in run.said
    assert step not in ALWAYS or "injected" in run.said
    family = run.descendants()
    run.stop()
    eventually(lambda: not any(map(alive, family)))


def test_server_that_dies_starts_again_without_a_planner(rig, start):
    machine = rig(gpus=["H100"], faults=[sim.die("serving", launch=1, after_s=3)])
    run = start(machine.command(), machine.env, program=broken("autolaunch.planning.planner:plan"))
    run.wait_for("ready", count=2)
    assert answers(machine)


def test_systemd_is_told_before_autolaunch_steps_aside(rig, start, tmp_path):
    machine = rig(gpus=["H100"])
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(40)
        env = machine.env | {"NOTIFY_SOCKET": str(tmp_path / "notify")}
        command = machine.command("--api-key", "injected")
        run = start(command, env, program=broken("autolaunch.engines.recognise:recognise"))
        assert systemd.recv(4096).split()[:2] == [b"READY=1", b"WATCHDOG_USEC=0"]
    eventually(machine.launches)
    assert "NOTIFY_SOCKET" not in machine.launches()[0]["env"]
    assert "ZeroDivisionError" in run.said and "injected" not in run.said
    run.stop(signal.SIGTERM)
