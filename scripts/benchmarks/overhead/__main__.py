"""What autolaunch costs in time, CPU and memory, beside supervisord and `cat`."""

import argparse
import compileall
import os
import tempfile
from pathlib import Path

from harness import ROOT

from . import footprint, latency, throughput
from .stage import Stage

PARTS = {
    "spawn": latency.before_the_spawn,
    "relaunch": latency.failure_to_spawn,
    "probe": latency.ready_line_to_probe,
    "start": latency.first_time_right,
    "relay": throughput.relay,
    "diagnose": throughput.diagnose,
    "idle": footprint.idle,
    "logs": footprint.long_logs,
    "restarts": footprint.restarts,
}


def main():
    parser = argparse.ArgumentParser("scripts/bench overhead", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--runs", type=int, default=9, help="for each timing (default 9)")
    parser.add_argument("--idle-seconds", type=float, default=60, help="(default 60)")
    parser.add_argument("--restarts", type=int, default=1000, help="(default 1000)")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no part is named {unknown.pop()}")
    if options.runs < 1 or options.idle_seconds <= 0 or options.restarts < 10:
        parser.error("it takes at least one run, some idle time and ten restarts")
    compileall.compile_dir(ROOT / "autolaunch", quiet=1)  # as an installer does
    print(f"The engine and the GPU are stand-ins. {os.cpu_count()} cores", end=", ")
    print(f"load {os.getloadavg()[0]:.1f}. Timings are medians of {options.runs}.")
    missed = 0
    for name in options.parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__.splitlines()[0]}")
        with tempfile.TemporaryDirectory() as folder, Stage(Path(folder)) as stage:
            for figure in PARTS[name](stage, options):
                print(figure, flush=True)
                missed += figure.missed
    print(f"\n{missed} missed")
    return bool(missed)


raise SystemExit(main())
