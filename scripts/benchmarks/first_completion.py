"""Real vLLM on a CPU: seconds to the first completion, beside launching the right command directly.

Each start is bounded by prlimit, on loopback, and alone. About 15 minutes on two cores.
"""

import contextlib
import signal
import tempfile
import time
from datetime import datetime
from pathlib import Path

import psutil

from harness import Run, complete, eventually
from real import engines

START_S = 900
CASES = {
    "context above the model's": ("--kv-cache-memory-bytes", "256M", "--max-model-len", "32768"),
    "pool below the context": ("--kv-cache-memory-bytes", "64M"),
    "pool out of memory": ("--gpu-memory-utilization", engines.share(7.2)),
}


@contextlib.contextmanager
def started(argv, program):
    with tempfile.TemporaryDirectory() as folder:
        env = engines.environment() | {"XDG_STATE_HOME": folder}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        run = Run(Path(folder, "run"), argv, env, program)
        run.began = time.time()
        try:
            yield run
            run.stop(signal.SIGTERM)
        finally:
            run.close()


def listening_at(run):
    eventually(lambda: b"Application startup complete" in run.err + run.out, START_S)
    return time.time()


def supervised(flags, *options):
    with started([*options, *engines.vllm(*flags)], engines.BOUNDED) as run:
        listening = listening_at(run)
        ready = run.ready(START_S)
        complete(ready["url"], model=engines.MODEL)
        return ready | {
            "total_s": time.time() - run.began,
            "before_s": started_at(ready["pid"]) - started_at(run.process.pid),
            "verify_s": datetime.fromisoformat(ready["time"]).timestamp() - listening,
        }


def direct(ready):
    def answers():
        with contextlib.suppress(OSError):
            return complete(ready["url"], model=engines.MODEL)

    with started(ready["command"], engines.LIMIT) as run:
        listening_at(run)
        eventually(answers)
        return time.time() - run.began


def started_at(pid):
    return psutil.Process(pid).create_time()


def main():
    warm_up = supervised(next(iter(CASES.values())))  # fills the page cache and the model cache
    print(f"one run each, after a warm-up of {warm_up['total_s']:.0f} s; launches in brackets")
    print(
        f"{'':<28}{'direct':>8}{'autolaunch':>14}{'--no-preflight':>17}{'ours':>8}{'verifying':>11}"
    )
    for name, flags in CASES.items():
        planned, unplanned = supervised(flags), supervised(flags, "--no-preflight")
        times = (f"{run['total_s']:.1f} ({run['attempt']})" for run in (planned, unplanned))
        ours = f"{planned['before_s']:.2f}" if planned["attempt"] == 1 else "-"
        print(
            f"{name:<28}{direct(planned):>8.1f}{next(times):>14}{next(times):>17}"
            f"{ours:>8}{planned['verify_s']:>11.2f}",
            flush=True,
        )
    print("ours: from our start to the engine's, where one launch is enough (target 1.5 s)")
    print("verifying: from the engine's ready line to ours, with its requests")


if __name__ == "__main__":
    main()
