import os

import pytest

import sim
from harness import Run


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path, request):
    for name in list(os.environ):
        if name.startswith("AUTOLAUNCH_") and name != "AUTOLAUNCH_ENGINES_DIR":
            monkeypatch.delenv(name)
    for name in ("PYTHONUNBUFFERED", "STATE_DIRECTORY", "NOTIFY_SOCKET", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg-config"))
    # Simulated cards have the same UUIDs in every test, so no test may see another's claims.
    monkeypatch.setenv("AUTOLAUNCH_LOCK_DIR", str(tmp_path))
    if not request.node.get_closest_marker("real"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def rig(tmp_path):
    """Builds simulated machines: `rig(engine="sglang")`, or `rig(sim.case_a)`."""
    rigs = []

    def build(make=sim.Rig, **scenario):
        rigs.append(make(tmp_path, **scenario))
        return rigs[-1]

    yield build
    for one in rigs:
        one.cleanup()


@pytest.fixture
def start(tmp_path):
    """Starts the real command line in the background, and ends it after the test."""
    runs = []

    def begin(argv, env=None, **keywords):
        runs.append(Run(tmp_path / f"run-{len(runs)}", argv, env, **keywords))
        return runs[-1]

    yield begin
    for run in runs:
        print(run.said)
        run.close()


@pytest.fixture
def once(start):
    """Runs `autolaunch --once` on a rig to its end, and checks that nothing is left."""

    def run_once(machine, *flags, options=(), command=None):
        run = start(["--once", *options, *(command or machine.command(*flags))], machine.env)
        run.wait()
        assert "Traceback" not in run.said and "an error in autolaunch" not in run.said
        assert machine.survivors() == []
        assert machine.shm_files() == []
        return run

    return run_once
