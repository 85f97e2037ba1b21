"""A rollout through real processes: the command line, the stub NVML, and prompts over HTTP."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from harness import Run, complete, eventually

from . import rivals
from .rivals import SPARE_TOKENS, Result, on_offer


def autolaunch(rollout):
    with tempfile.TemporaryDirectory() as folder, rollout.rig(folder) as rig:
        argv = ["--state-dir", f"{folder}/state", *rig.command(*rollout.args())]
        run, late_deaths = Run(Path(folder, "run"), argv, rig.env), 0

        def ready_or_ended():
            return run.process.poll() is not None or run.events("ready")[late_deaths:]

        try:
            while eventually(ready_or_ended, timeout_s=300) is not True:
                record = rig.launches()[-1]
                context = on_offer(rollout, record)
                if _answers(rig, context):
                    return Result(record["number"], context, record["graphs"], late_deaths)
                late_deaths += 1
            return Result(len(rig.launches()), None, late_deaths=late_deaths)
        finally:
            run.stop()


def rival(policy, rollout):
    with tempfile.TemporaryDirectory() as folder, rollout.rig(folder) as rig:

        def launch(args):
            number, quiet = len(rig.launches()), subprocess.DEVNULL
            engine = subprocess.Popen(rig.command(*args), env=rig.env, stdout=quiet, stderr=quiet)

            def started():
                return [r for r in rig.launches()[number:] if r["outcome"] != "starting"]

            (record,) = eventually(started, timeout_s=300)
            if record["outcome"] == "serving":
                _answers(rig, on_offer(rollout, record))
            (record,) = started()
            engine.kill()
            engine.wait()
            rig.cleanup()
            return record

        return rivals.follow(policy, rollout, launch)


def _answers(rig, context):
    prompt = [42] * max(context - SPARE_TOKENS, 1)
    with contextlib.suppress(OSError):
        return bool(complete(f"http://127.0.0.1:{rig.port}", prompt, str(rig.model), tokens=2))
    return False
