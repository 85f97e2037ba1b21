"""Servers that share simulated GPUs: started at once, and with the holder killed or stopped."""

import argparse
import collections
import contextlib
import functools
import json
import os
import random
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sharing
import sim
import turn_takers
from autolaunch.state.claims import Claims
from harness import Run, cli

READY_S = 180
FAULTS = ("deadlocks", "stale", "given twice", "overlaps")


class Host(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def rig(self, **keywords):
        return self.enter_context(sim.Rig(self.folder, **keywords))

    def start(self, rig, *options):
        """Each server has a state folder of its own, as each systemd unit does."""
        argv = ["--state-dir", rig.state / "own", "--stop-timeout", "0", *options, *rig.command()]
        run = Run(rig.state / "run", argv, {**rig.env, "HF_HUB_OFFLINE": "1"})
        self.callback(run.close)
        return run


def ready(run):
    """Returns the event, or None for a server that has given up or is stuck."""
    with contextlib.suppress(AssertionError):
        return run.ready(READY_S)


@functools.cache
def shares():
    with Host() as host:
        rigs = sharing.three_rigs(host.rig)
        commands = [shlex.join(rig.command()) for rig in rigs]
        return json.loads(cli("split", "--json", *commands, env=rigs[0].env).stdout)["servers"]


def one_order(seed, takes_turns):
    rng = random.Random(seed)
    with Host() as host:
        rigs = sharing.three_rigs(host.rig, [rng.uniform(0.3, 1.5) for _ in range(3)])
        servers = rng.sample(list(zip(rigs, shares(), strict=True)), 3)
        for rig in () if takes_turns else rigs:
            rig.env["AUTOLAUNCH_LOCK_DIR"] = str(rig.model)
        runs = [host.start(rig, "--memory", share["memory"]) for rig, share in servers]
        contexts = [(ready(run) or {}).get("context") for run in runs]
        launches = sum(len(rig.launches()) for rig in rigs)
    short = sum(got != share["context"] for got, (_, share) in zip(contexts, servers, strict=True))
    return {"as planned": not short and launches == 3, "launches": launches, "short": short}


def orders(options):
    print("shares:", ", ".join(f"{one['memory']} for {one['context']:,}" for one in shares()))
    for takes_turns in (False, True):
        work = functools.partial(one_order, takes_turns=takes_turns)
        counts = summed(work, options.orders, options.jobs)
        print(
            f"{'with' if takes_turns else 'without'} turns: {counts['as planned']} of "
            f"{options.orders} orders as planned, {counts['launches']} launches, "
            f"{counts['short']} servers without their context",
            flush=True,
        )
    return counts["as planned"] == options.orders


def one_strike(seed):
    """Two servers choose among two cards. A third, on both cards, has to wait for either."""
    rng, counts = random.Random(seed), collections.Counter()
    with Host() as host:
        first = host.rig(gpus=["L4"] * 2, model="tiny", faults=[sim.slow("weights", 0.5, "none")])
        second = host.rig(beside=first, model="tiny")
        third = host.rig(beside=first, model="tiny", args=["--tensor-parallel-size", "2"])
        watcher = host.enter_context(contextlib.closing(Claims(first.state)))
        victim = host.start(first, "--choose-gpus", "--memory", "6G")
        other = host.start(second, "--choose-gpus", "--memory", "6G")
        deadline = time.monotonic() + READY_S
        while sum(bool(one.cards) for one in watcher.others()) < 2 and time.monotonic() < deadline:
            time.sleep(0.002)
        waiter = host.start(third, "--memory", "6G")
        time.sleep(rng.uniform(0, 1.2) ** 2)
        counts["before it was ready"] += not victim.events("ready")
        is_killed = seed % 2
        victim.process.send_signal(signal.SIGKILL if is_killed else signal.SIGSTOP)
        counts["killed" if is_killed else "stopped"] += 1
        counts["deadlocks"] += not (ready(other) and ready(waiter))
        victim.process.send_signal(signal.SIGCONT)
        if not is_killed:
            counts["deadlocks"] += not ready(victim)
            cards = [rig.launches()[-1]["devices"] for rig in (first, second) if rig.launches()]
            counts["given twice"] += len(cards) == 2 and cards[0] == cards[1]
        claims = watcher.others()
        counts["stale"] += len(claims) != 3 - is_killed
        counts["stale"] += any(left is not None for one in claims for left in one.cards.values())
        if any(counts[name] for name in FAULTS):
            print(f"seed {seed}: {dict(counts)}; {claims}")
            for run in (victim, other, waiter):
                print(f"exit status {run.process.poll()}", run.said, sep="\n", flush=True)
    return counts


def strikes(options):
    steps = subprocess.check_output([sys.executable, turn_takers.__file__, str(options.strikes)])
    found = {"the locks alone": collections.Counter(json.loads(steps))}
    found["whole servers"] = summed(one_strike, options.strikes, options.jobs)
    for name, counts in found.items():
        print(f"{name}:", ", ".join(f"{k} {counts[k]}" for k in dict.fromkeys([*counts, *FAULTS])))
    return not any(counts[name] for counts in found.values() for name in FAULTS)


def summed(work, times, jobs):
    total = collections.Counter()
    with ThreadPoolExecutor(jobs) as pool:
        for counts in pool.map(work, range(times)):
            total.update(counts)
    return total


def main():
    parts = {"orders": orders, "strikes": strikes}
    parser = argparse.ArgumentParser("scripts/bench turns", description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--orders", type=int, default=50, help="(default 50)")
    parser.add_argument("--strikes", type=int, default=200, help="(default 200)")
    parser.add_argument("--jobs", type=int, default=4, help="trials at once (default 4)")
    options = parser.parse_args()
    os.environ["AUTOLAUNCH_LOCK_DIR"] = os.path.dirname(__file__)  # and not the host's folder
    results = [part(options) for name, part in parts.items() if options.part in (None, name)]
    return not all(results)


raise SystemExit(main())
