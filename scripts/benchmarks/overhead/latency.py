"""The time that autolaunch adds around a launch."""

import contextlib
import os
import random
import subprocess
import sys
import time
from statistics import median

from harness import complete, eventually

from .stage import Figure, cpu_s, own_processes, stop

READY_LINE = "INFO:     Application startup complete."
_NOTE_REQUESTS = """
answer = Handler.do_GET
Handler.do_GET = Handler.do_POST = lambda self: (note("asked"), answer(self), note("answered"))
"""
_FAIL_ONCE = """
if os.path.exists(mark := sys.argv[0] + ".failed"):
    serve()
open(mark, "w").close()
{before}
time.sleep(0.3)
note("failed")
print("INFO Capturing CUDA graphs")
print("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB.", flush=True)
{after}
"""
_ENDINGS = {
    "the engine exits": ("", "os._exit(1)"),
    "it exits, and a worker holds the pipe": ("worker()", "os._exit(1)"),
    "it hangs, and ignores SIGTERM": (
        "signal.signal(signal.SIGTERM, signal.SIG_IGN), worker()",
        "time.sleep(100)",
    ),
}


def before_the_spawn(stage, options):
    """CPU until the engine's first instruction, as a multiple of `python -c pass`."""
    os.mkfifo(fifo := stage.folder / "spawned")

    def cost_s(supervisor):
        run = supervisor(stage.script(f"echo > {fifo}; exec sleep 100"))
        fifo.read_bytes()
        spent_s = cpu_s(own_processes(run))
        stop(run)
        return spent_s

    def bare_s():
        pid = os.posix_spawn(sys.executable, [sys.executable, "-c", "pass"], os.environ)
        return sum(os.wait4(pid, 0)[2][:2])

    rounds = [
        (median(bare_s() for _ in range(5)), cost_s(stage.autolaunch), cost_s(stage.supervisord))
        for _ in range(options.runs)
    ]
    bare, ours, theirs = map(median, zip(*rounds, strict=True))
    beside = f"{1000 * ours:.0f} ms against {1000 * bare:.1f} ms; supervisord {theirs / bare:.1f}"
    yield Figure("supervisor and keeper", ours / bare, "times", under=25, beside=beside)


def failure_to_spawn(stage, options):
    """From an out-of-memory line at start-up to the next engine's first line of Python."""

    def gap_s(supervisor, before, after):
        rig, toy = stage.toy(_FAIL_ONCE.format(before=before, after=after))
        run = supervisor(rig)
        failed = eventually(lambda: toy.times("failed"))[0]
        spawned = eventually(lambda: [when for when in toy.times() if when > failed])[0]
        stop(run)
        return spawned - failed

    for ending, code in _ENDINGS.items():
        gaps = [gap_s(stage.autolaunch, *code) for _ in range(options.runs)]
        beside = f"worst {max(gaps):.2f}"
        if ending == "the engine exits":
            beside += f"; supervisord {median(gap_s(stage.supervisord, *code) for _ in gaps):.2f}"
        yield Figure(ending, median(gaps), "s", under=1, beside=beside)


def ready_line_to_probe(stage, options):
    """From the ready line to our first request. As with uvicorn, the port opens after the line."""
    rng, gaps = random.Random(0), []
    for _ in range(options.runs):
        rig, toy = stage.toy(f"""{_NOTE_REQUESTS}
time.sleep({rng.uniform(0.3, 0.8)})
note("ready"), print({READY_LINE!r})
time.sleep({rng.uniform(0, 0.02)})
serve()""")
        assert stage.autolaunch(rig, "--once").wait() == 0
        gaps.append(toy.times("asked")[0] - toy.times("ready")[0])
    yield Figure("first probe", median(gaps), "s", under=0.25, beside=f"worst {max(gaps):.2f}")


def first_time_right(stage, options):
    """What a start without a repair adds to the raw command, for an engine that takes a second."""
    body = f"{_NOTE_REQUESTS}\ntime.sleep(1)\nprint({READY_LINE!r})\nserve()"

    def raw_s():
        rig, toy = stage.toy(body)

        def answers():
            with contextlib.suppress(OSError):
                return complete(f"http://127.0.0.1:{toy.port}")

        started = time.monotonic()
        run = stage.start(rig, rig.command(), stdout=subprocess.DEVNULL)
        eventually(answers)
        stop(run)
        return toy.times("asked")[0] - started

    def supervised_s():
        rig, toy = stage.toy(body)
        started = time.monotonic()
        run = stage.autolaunch(rig)
        run.ready()
        ready, asked = time.monotonic(), toy.times("asked")
        stop(run)
        verifying = toy.times("answered")[-1] - asked[0]
        return ready - started - verifying, verifying, len(asked)

    rounds = [(raw_s(), *supervised_s()) for _ in range(options.runs)]
    raw, ours, verifying, requests = map(median, zip(*rounds, strict=True))
    yield Figure("added until `ready`", ours - raw, "s", under=1.5, beside=f"raw {raw:.2f}")
    beside = f"{requests:.0f} requests, which the stand-in answers at once"
    yield Figure("and the verifying requests", verifying, "s", beside=beside)
