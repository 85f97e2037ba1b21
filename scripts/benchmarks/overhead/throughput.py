"""How quickly output is passed on, and read."""

import os
import signal
import subprocess
import time
from statistics import median

from harness import AUTOLAUNCH, eventually

from . import logs
from .stage import MIB, Figure, cpu_s, own_processes, stop

_FLOOD_MIB = 1024
_LOG_BYTES = 40_000_000
_USAGE = """
import os, sys
print(*os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2][:3])
"""
_FLOOD_ON_SIGNAL = """
block = open({path!r}, "rb").read()
def flood(*_):
    for _ in range({count}):
        sys.stdout.buffer.write(block)
    sys.stdout.flush()
signal.signal(signal.SIGUSR1, flood)
note("armed")
serve(600)
"""


class Flood:
    """A server that writes `count` blocks at each SIGUSR1, behind `front`, into our pipe."""

    def __init__(self, stage, front, block, count):
        (path := stage.folder / "block").write_bytes(block)
        rig, toy = stage.toy(_FLOOD_ON_SIGNAL.format(path=str(path), count=count))
        self.size_bytes = len(block) * count
        self.run = front(rig, stdout=subprocess.PIPE)
        self._engine = eventually(lambda: toy.notes("armed"))[0]

    def take(self):
        """Seconds until the last byte has come."""
        started, left, buffer = time.monotonic(), self.size_bytes, bytearray(MIB)
        os.kill(self._engine, signal.SIGUSR1)
        while left > 0:
            taken = os.readv(self.run.process.stdout.fileno(), [buffer])
            assert taken, "the output ended early"
            left -= taken
        assert left == 0, "more came than was written"
        return time.monotonic() - started


def relay(stage, options):
    """A serving engine floods a pipe with access-log lines."""

    def cat(rig, **popen):
        engine = stage.start(rig, rig.command(), stdout=subprocess.PIPE)
        return stage.start(rig, ["cat"], stdin=engine.process.stdout, **popen)

    block = logs.serving(MIB)
    floods = {
        "autolaunch": Flood(stage, stage.autolaunch, block, _FLOOD_MIB),
        "cat": Flood(stage, cat, block, _FLOOD_MIB),
        "supervisord": Flood(stage, stage.supervisord, block, _FLOOD_MIB // 4),
    }
    floods["autolaunch"].run.ready()

    def rates(flood):
        ours = own_processes(flood.run)
        before_s, wall_s = cpu_s(ours), flood.take()
        return flood.size_bytes / 1e6 / wall_s, (cpu_s(ours) - before_s) * 1e9 / flood.size_bytes

    rounds = [[rates(flood) for flood in floods.values()] for _ in range(options.runs)]
    rate, cost = (
        {name: median(r[at][kind] for r in rounds) for at, name in enumerate(floods)}
        for kind in (0, 1)
    )
    beside = ", ".join(f"{name} {value:,.0f}" for name, value in rate.items()) + " MB/s"
    yield Figure("rate", rate["autolaunch"] / rate["cat"], "of cat's", at_least=0.5, beside=beside)
    beside = f"cat {cost['cat']:.2f}, supervisord {cost['supervisord']:.2f}"
    yield Figure("CPU", cost["autolaunch"], "s per GB", beside=beside)
    stop(floods["autolaunch"].run)


def diagnose(stage, options):
    """`autolaunch diagnose` on 40 MB, with its start-up, and with no --engine to narrow it."""
    kinds = {
        "an access log": logs.serving(_LOG_BYTES),
        "with every prompt logged": logs.serving(_LOG_BYTES, prompts=True),
        "a crash loop, from the real engines": logs.crash_loop(_LOG_BYTES),
        "the same errors, all in one launch": logs.tracebacks(_LOG_BYTES),
    }
    for kind, log in kinds.items():
        (path := stage.folder / "log").write_bytes(log)
        spent_s = median(diagnosed(path)[0] for _ in range(min(options.runs, 3)))
        yield Figure(kind, len(log) / 1e6 / spent_s, "MB/CPU-s", at_least=20)


def diagnosed(path):
    """CPU seconds and peak MiB. A small process forks it, since a child inherits the peak."""
    argv = [AUTOLAUNCH[0], "-S", "-c", _USAGE, *AUTOLAUNCH, "diagnose", path]
    said = subprocess.run(argv, capture_output=True, check=True)
    assert not said.stderr, said.stderr
    user_s, system_s, peak_kib = map(float, said.stdout.splitlines()[-1].split())
    return user_s + system_s, peak_kib / 1024
