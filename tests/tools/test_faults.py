"""A short run of `scripts/bench faults`, and the proof that each of its checks can fail."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.faults.scenario import Scenario
from benchmarks.faults.trial import Trial
from harness import ROOT

CALM = replace(
    Scenario.draw(0),
    victim="autolaunch",
    signal="SIGTERM",
    after="ready",
    workers=(),
    fails_first=False,
    burst_kib=0,
    stdout="file",
    disk="roomy",
)
# It breaks one promise when it is told to stop.
ROGUE = """
import glob, os, psutil, signal, sys, time
token, state = os.environ["FAULT_TRIAL"], sys.argv[sys.argv.index("--state-dir") + 1]
def bystander():
    return next(p for p in psutil.Process().parent().children() if token in "".join(p.cmdline()))
def emit(name):
    print('{{"event": "%s"}}' % name, file=open(os.environ["AUTOLAUNCH_EVENTS"], "a"), flush=True)
def write(name, text):
    os.makedirs(os.path.dirname(path := f"{{state}}/{{name}}"), exist_ok=True)
    open(path, "w").write(text)
signal.signal(signal.SIGTERM, lambda *_: ({sin}, emit("stopped"), os._exit(0)))
emit("ready")
time.sleep(60)
"""


def test_seeded_faults_break_no_promise():
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("cannot create a mount namespace here, for the full disks")
    argv = [sys.executable, "-m", "benchmarks.faults", "--runs", "12", "--jobs", "3"]
    env = {**os.environ, "PYTHONPATH": f"{ROOT}/scripts:{ROOT}/tests"}
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "12 runs" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("sin", "broken"),
    [
        ("None", []),
        ("os.fork() or (os.setsid(), time.sleep(60))", ["survivor"]),
        ("bystander().kill()", ["bystander"]),
        ("bystander().terminate()", ["bystander"]),
        ("os.unlink(*glob.glob(f'/dev/shm/*{token}*'))", ["bystander"]),
        ("time.sleep(60)", ["hang"]),
        ("write('settings/a-b.json', '{\"format\": 1}')", ["state"]),
        ("write('running/1.json', '{')", ["state"]),
        ("write('history.jsonl', '{\"time')", ["state"]),
        ("(emit('stopped'), os._exit(1))", ["exit"]),
        ("os._exit(0)", ["exit"]),
    ],
)
def test_each_check_can_fail(tmp_path, sin, broken):
    program = [sys.executable, "-c", ROGUE.format(sin=sin)]
    trial = Trial(CALM, tmp_path, program, patience_s=3 if broken == ["hang"] else 30).play()
    assert list(trial.broken) == broken
