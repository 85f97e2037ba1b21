"""What autolaunch holds while it waits, and whether that grows."""

import functools
import json
import os
import signal
import sys
import time

from harness import eventually
from sim.rig import free_port

from . import logs
from .latency import READY_LINE
from .stage import MIB, Figure, cpu_s, own_processes, status_mib, stop
from .throughput import Flood, diagnosed

_SETTLE_S = 5
_FLAT_MIB = 2
_BUFFERS_MIB = 8  # the relay's queue and backlog, which fill or not with the reader's luck
# The real command line, with nothing changed but that the wait between restarts returns at once.
_WITHOUT_BACK_OFF = """
from autolaunch import cli
from autolaunch.process.control import Control
Control.back_off = lambda self, failures: None
raise SystemExit(cli.main())
"""
_DIE_ON_SIGNAL = f"""
def die(*_):
    print("EngineCore encountered a fatal error.\\nRuntimeError: at", time.time())
    os._exit(1)
signal.signal(signal.SIGUSR1, die)
print({READY_LINE!r})
serve()
"""


def idle(stage, options):
    """All our processes, over a simulated vLLM that serves and is asked nothing."""
    fronts = {
        "supervisord": stage.supervisord,
        "on a GPU": stage.autolaunch,
        "with --status-port": lambda rig: stage.autolaunch(rig, "--status-port", free_port()),
    }
    pss, rss = {}, {}
    for name, front in fronts.items():
        # Alone, since two of ours would share pages and halve each other's PSS.
        run = front(rig := stage.machine())
        eventually(lambda rig=rig: any(n["outcome"] == "serving" for n in rig.launches()))
        time.sleep(_SETTLE_S)
        sizes = [process.memory_full_info() for process in own_processes(run)]
        pss[name], rss[name] = sum(s.pss for s in sizes) / MIB, sum(s.rss for s in sizes) / MIB
        stop(run)
    runs = {name: front(stage.machine()) for name, front in fronts.items()}
    for run in list(runs.values())[1:]:
        run.ready()
    time.sleep(_SETTLE_S)
    ours = {name: own_processes(run) for name, run in runs.items()}
    before = {name: cpu_s(processes) for name, processes in ours.items()}
    time.sleep(options.idle_seconds)
    share = {n: 100 * (cpu_s(ours[n]) - before[n]) / options.idle_seconds for n in ours}
    for name in list(fronts)[1:]:
        beside = f"RSS {rss[name]:.1f}; supervisord's PSS {pss['supervisord']:.1f}"
        yield Figure(f"PSS, {name}", pss[name], "MiB", under=40, beside=beside)
        beside = f"supervisord {share['supervisord']:.3f}"
        yield Figure(f"CPU, {name}", share[name], "% of core", under=0.2, beside=beside)


def long_logs(stage, options):
    """Peak memory beyond that for a log of 10 MB."""
    block, line = logs.crash_loop(MIB), b"x" * MIB

    def offline(block, count):
        (path := stage.folder / "log").write_bytes(block * count + b"\n")
        return diagnosed(path)[1]

    def relayed(block, count):
        flood = Flood(stage, stage.autolaunch, block, count)
        flood.run.ready(), flood.take()
        peak_mib = status_mib(flood.run.process.pid, "VmHWM")
        stop(flood.run)
        return peak_mib

    for name, peak, most in (("diagnose", offline, _FLAT_MIB), ("relay", relayed, _BUFFERS_MIB)):
        base = peak(block, 10)
        growth = functools.partial(Figure, unit="MiB", under=most, beside=f"on {base:.1f}")
        yield growth(f"{name}, ten times the log", peak(block, 100) - base)
        yield growth(f"{name}, one line of 100 MB", peak(line, 100) - base)


def restarts(stage, options):
    """The supervisor's growth from a tenth of the restarts to all; the back-off is patched out."""
    rig, _ = stage.toy(_DIE_ON_SIGNAL)
    program = [sys.executable, "-c", _WITHOUT_BACK_OFF]
    run = stage.autolaunch(rig, "--max-restarts", options.restarts, program=program)
    supervisor, samples = own_processes(run)[0], {}
    with open(eventually(lambda: next(run.folder.glob("events"), None))) as events:
        for count in range(options.restarts + 1):
            engine = eventually(lambda: _next_server(events))
            if count in (options.restarts // 10, options.restarts):
                time.sleep(0.5)
                rss_mib = supervisor.memory_info().rss / MIB
                samples[count] = (rss_mib, supervisor.num_fds(), supervisor.num_threads())
            if count < options.restarts:
                os.kill(engine, signal.SIGUSR1)
    first, last = samples.values()
    rows = (("memory", "MiB", _FLAT_MIB), ("descriptors", "", 1), ("threads", "", 1))
    for (what, unit, under), before, after in zip(rows, first, last, strict=True):
        label = f"{what}, over {options.restarts:,} restarts"
        yield Figure(label, after - before, unit, under=under, beside=f"on {before:.3g}")


def _next_server(events):
    """The engine's pid, if a `ready` has been added to the file."""
    return next((e["pid"] for e in map(json.loads, events) if e["event"] == "ready"), None)
