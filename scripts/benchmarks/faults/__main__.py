"""Seeded runs that signal autolaunch or its engine at a random moment, in bad surroundings."""

import argparse
import collections
import compileall
import multiprocessing
import os
import signal
import sys
import tempfile
import time

from harness import ROOT

from .scenario import Scenario
from .trial import CHECKS, MAY_MOUNT, Trial


def play(seed):
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Scenario.draw(seed), folder).play()
    return trial.scenario, trial.broken, trial.struck, trial.leftovers


def main():
    parser = argparse.ArgumentParser("scripts/bench faults", description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="(default 1000)")
    parser.add_argument("--seed", type=int, default=0, help="of the first run (default 0)")
    parser.add_argument("--jobs", type=int, default=6, help="runs at a time (default 6)")
    options = parser.parse_args()
    if min(options.runs, options.jobs) < 1:
        parser.error("it takes at least one run and one job")
    if MAY_MOUNT not in os.environ:  # the full disks are small tmpfs mounts that nobody else sees
        again = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
        os.execvpe("unshare", again, {**os.environ, MAY_MOUNT: "1"})
    # A shell starts a background job with SIGINT ignored, and an early one would then be lost.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    compileall.compile_dir(ROOT / "autolaunch", quiet=1)
    started, counts = time.monotonic(), collections.Counter()
    seeds = range(options.seed, options.seed + options.runs)
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for done, (scenario, broken, struck, left) in enumerate(
            pool.imap_unordered(play, seeds), 1
        ):
            counts.update([*broken, *[scenario.victim] * struck, *["leftover"] * bool(left)])
            if broken:
                print(f"BROKEN {broken}\n  {scenario}", flush=True)
            elif left:
                print(f"A file was left in /dev/shm\n  {scenario}", flush=True)
            if done % 100 == 0:
                print(f"{done} runs, {time.monotonic() - started:.0f} s", flush=True)
    victims = ", ".join(f"{v} {counts[v]}" for v in ("autolaunch", "engine", "worker", "keeper"))
    print(f"{options.runs} runs with a stand-in engine. Signals delivered: {victims}")
    for check, meaning in CHECKS.items():
        print(f"  {meaning:<44}{counts[check]:5}   target 0")
    print(f"  {'an engine file left in /dev/shm':<44}{counts['leftover']:5}")
    return any(counts[check] for check in CHECKS)


raise SystemExit(main())
