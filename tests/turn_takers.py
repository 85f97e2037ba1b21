"""Processes that do nothing but choose a card and take turns, while one is killed or stopped.

They run the real claims and the real wait, hundreds of times a second and with short time-outs, so
that a signal at a random moment lands inside those steps. Run it as a program: it forks.
"""

import collections
import json
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from autolaunch.core.hardware import Gpu
from autolaunch.core.options import Options
from autolaunch.process.control import Control
from autolaunch.state import claims
from autolaunch.supervisor import turns

TAKERS = 3
SHARED, *CARDS = (Gpu(n, "GPU", 1 << 30, 1 << 30, uuid=f"GPU-{n}") for n in range(TAKERS + 1))
STUCK_S = 30


def take_turns_forever(folder, note):
    report = SimpleNamespace(say=len, tell=id, warn=lambda message: note("warned", message))
    while True:
        mine = claims.Claims(folder)
        picked = mine.choose(CARDS, lambda unclaimed: unclaimed[:1])
        for card in picked:
            note("got", card.index)
        known = SimpleNamespace(
            claims=mine,
            options=Options(),
            workload=SimpleNamespace(ranks=SimpleNamespace(several_nodes=False)),
            inputs=SimpleNamespace(placement=SimpleNamespace(cards=())),
            read_machine=lambda: None,
        )
        turns.take(known, [*picked, SHARED], Control(), report)
        note("starts")
        mine.reserve(lambda card: 0)
        time.sleep(0.001)
        note("done")
        mine.close()


class Trial:
    def __init__(self, folder):
        self.folder, self.counts = folder, collections.Counter()
        self._log = os.open(folder / "log", os.O_CREAT | os.O_APPEND | os.O_WRONLY)
        self._lines = (folder / "log").open()
        self._cards, self._starting, self._passing = {}, set(), set()
        self._done = collections.Counter()
        self._pids = [self._fork() for _ in range(TAKERS)]

    def strike(self, rng):
        time.sleep(rng.uniform(0, 0.02))
        victim = rng.choice(self._pids)
        others = [pid for pid in self._pids if pid != victim]
        if rng.random() < 0.5:
            os.kill(victim, signal.SIGSTOP)
            os.waitpid(victim, os.WUNTRACED)
            self._see_progress(others)
            os.kill(victim, signal.SIGCONT)
            self.counts["stopped"] += 1
        else:
            os.kill(victim, signal.SIGSTOP)  # so that the note below is its last one
            os.waitpid(victim, os.WUNTRACED)
            self._note("done", pid=victim)
            os.kill(victim, signal.SIGKILL)
            os.waitpid(victim, 0)
            left = claims.Claims(self.folder).others()
            self.counts["stale"] += any(one.pid not in (None, *others) for one in left)
            self._pids = [*others, self._fork()]
            self.counts["killed"] += 1
        self._see_progress(self._pids)

    def end(self):
        for pid in self._pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        self.counts["stale"] += len(claims.Claims(self.folder).others())

    def _see_progress(self, pids):
        self._read()
        before, deadline = self._done.copy(), time.monotonic() + STUCK_S
        while not all(self._done[pid] > before[pid] for pid in pids):
            if time.monotonic() > deadline:
                self.counts["deadlocks"] += 1
                return
            time.sleep(0.005)
            self._read()

    def _read(self):
        for pid, what, value in map(json.loads, self._lines.readlines()):
            if what == "got":
                self.counts["given twice"] += value in self._cards.values()
                self._cards[pid] = value
            elif what == "warned":
                self._passing.add(pid)
            elif what == "starts":
                # Two may start together only if one of them has said that it passes the other.
                is_announced = self._passing & {pid, *self._starting}
                self.counts["overlaps"] += bool(self._starting and not is_announced)
                self.counts["turns"] += 1
                self._starting.add(pid)
            else:
                self._done[pid] += 1
                self._cards.pop(pid, None)
                self._starting.discard(pid)
                if not self._starting:
                    self._passing.discard(pid)

    def _note(self, what, value=None, pid=None):
        os.write(self._log, json.dumps([pid or os.getpid(), what, value]).encode() + b"\n")

    def _fork(self):
        if pid := os.fork():
            return pid
        try:
            signal.alarm(600)
            take_turns_forever(self.folder, self._note)
        finally:
            os._exit(1)


def main(strikes, seed=0):
    claims.HEARTBEAT_S, claims._CHOOSING_WAIT_S = 0.01, 0.1
    turns.FROZEN_S, turns._POLL_S, turns._SETTLED_S = 0.2, 0.001, -1
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AUTOLAUNCH_LOCK_DIR"] = folder
        trial = Trial(Path(folder))
        try:
            for _ in range(strikes):
                trial.strike(rng)
        finally:
            trial.end()
    print(json.dumps(trial.counts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
