"""Runs one scenario against the real command line, and says which promises were broken."""

import contextlib
import json
import os
import random
import secrets
import signal
import subprocess
import time
from pathlib import Path

import psutil

import sim
from autolaunch.state import records
from harness import AUTOLAUNCH, Run, alive
from toy_engine import Toy

CHECKS = {
    "survivor": "a process survived",
    "bystander": "a bystander or its file was hit",
    "hang": "autolaunch hung",
    "state": "a state file was broken",
    "exit": "a wrong exit code, or a bug reported",
}
MAY_MOUNT = "FAULTS_MAY_MOUNT"
_MARK = "FAULT_TRIAL"
_DISK_KIB = 64
# It looks like an engine, holds a file beside the engine's, and writes down any signal it gets.
_BYSTANDER = 'exec 3>"$0"; trap "echo >&3" TERM INT HUP QUIT CONT; echo; read _ && echo well'


class Trial(contextlib.ExitStack):
    """`program` stands in for autolaunch where a test shows that a check can fail."""

    def __init__(self, scenario, folder, program=AUTOLAUNCH, patience_s=60.0):
        super().__init__()
        self.scenario, self.folder, self.program = scenario, Path(folder), program
        self.patience_s = patience_s
        self.token = secrets.token_hex(6)
        self.shm = f"/dev/shm/autolaunch-trial-{self.token}-"
        self.broken = {}
        self.struck = False
        self.leftovers = 0

    def play(self):
        """Returns itself, with `broken` filled in."""
        with self:
            self.callback(self._clean_up)
            self._start()
            self._strike()
            self._stop()
            self._judge()
        return self

    def _start(self):
        rig = self.enter_context(sim.Rig(self.folder, gpus=["H100"]))
        self.toy = Toy(self.folder, self.scenario.engine(self.shm))
        (rig.venv / "bin/vllm").write_text(f'#!/bin/sh\nexec "{self.toy.path}" "$@"\n')
        rig.port = self.toy.port
        self.state = self._disk()
        env = {k: v for k, v in rig.env.items() if not k.startswith(("AUTOLAUNCH_", "NOTIFY_"))}
        env |= {_MARK: self.token, "HF_HUB_OFFLINE": "1", "XDG_CONFIG_HOME": str(self.folder)}
        env["AUTOLAUNCH_LOCK_DIR"] = str(rig.state)
        argv = ["--stop-timeout", "0.2", "--state-dir", self.state, *rig.command()]
        self.run = Run(self.folder / "run", argv, env, self.program, **self._streams())
        self._bystand()

    def _bystand(self):
        """Younger than autolaunch, and in its process group and session."""
        self.bystander = self.enter_context(
            subprocess.Popen(
                ["vllm", "-c", _BYSTANDER, self.shm + "bystander"],
                executable="/bin/sh",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        self.bystander.stdout.readline()

    def _disk(self):
        """A small tmpfs. Without a mount namespace of our own, every disk is roomy."""
        (state := self.folder / "state").mkdir()
        rng, kind = random.Random(self.scenario.seed), self.scenario.disk
        if kind != "roomy" and MAY_MOUNT in os.environ:
            mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_KIB}k", "full", state]
            subprocess.run(mount, check=True)
            self.callback(subprocess.run, ["umount", "--lazy", state], check=True)
            free_kib = 0 if kind == "full" else rng.choice([4, 8, 12])
            (state / "ballast").write_bytes(bytes((_DISK_KIB - free_kib) << 10))
        return state

    def _streams(self):
        kind, both = self.scenario.stdout, self.scenario.stderr_too
        if kind == "file":
            return {}
        if kind == "closed":
            return {"preexec_fn": lambda: os.closerange(1, 2 + both)}
        if kind == "full":
            out = os.open("/dev/full", os.O_WRONLY)
        else:
            read_end, out = os.pipe()
            os.close(read_end) if kind == "reader gone" else self.callback(os.close, read_end)
        self.callback(os.close, out)
        return {"stdout": out, **({"stderr": out} if both else {})}

    def _strike(self):
        scenario, run = self.scenario, self.run

        def reached():
            return scenario.after == "exec" or run.events(scenario.after)

        self._within(lambda: reached() or run.process.poll() is not None)
        if not reached():
            check = "hang" if run.code is None else "exit"
            self.broken[check] = f"no `{scenario.after}` event: {run.events()[-2:]}"
            return
        time.sleep(scenario.delay_s)
        if victim := self._within(self._victim):
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.send_signal(signal.Signals[scenario.signal])
                self.struck = True

    def _victim(self):
        if self.scenario.victim == "autolaunch":
            return psutil.Process(self.run.process.pid)
        with contextlib.suppress(psutil.Error):
            for keeper in psutil.Process(self.run.process.pid).children():
                family = keeper.children(recursive=True) if keeper.name() == "engine-keeper" else []
                family = sorted(filter(alive, family), key=lambda p: (p.create_time(), p.pid))
                choice = {"keeper": family and [keeper], "engine": family[:1], "worker": family[1:]}
                if found := choice[self.scenario.victim]:
                    return random.Random(self.scenario.seed).choice(found)
        return None

    def _stop(self):
        """After a blow to anything but autolaunch, it gets a moment to react, and then a stop."""
        process = self.run.process
        if self.scenario.victim != "autolaunch":
            time.sleep(random.Random(self.scenario.seed).uniform(0, 0.7))
            process.terminate()
        if not self._within(lambda: process.poll() is not None):
            self.broken["hang"] = f"still running {self.patience_s:g} s after the signal"

    def _judge(self):
        code = self.run.code
        killed = (self.scenario.victim, self.scenario.signal) == ("autolaunch", "SIGKILL")
        if killed:  # only then may the keeper finish after autolaunch
            self._within(lambda: not self._family())
        if code is not None and (family := self._family()):
            self.broken["survivor"] = str([p.as_dict(["pid", "status", "cmdline"]) for p in family])
        if self.bystander.communicate(b"\n")[0] != b"well\n":
            self.broken["bystander"] = "its process was disturbed"
        elif not (file := Path(self.shm + "bystander")).exists() or file.read_bytes():
            self.broken["bystander"] = "its file was removed, or it was signalled"
        if damaged := self._damaged_state():
            self.broken["state"] = damaged
        # A signal can come before Python has run a line of ours.
        early = code is not None and self.scenario.after == "exec" and not self.run.events()
        expected = (-9,) if killed else (0,) if self.scenario.victim == "autolaunch" else (0, 75)
        last = self.run.events()[-1:]
        orderly = killed or code is None or (last and last[0]["event"] in ("stopped", "gave_up"))
        if not early and (code not in (None, *expected) or not orderly or "a bug" in self.run.said):
            self.broken["exit"] = f"code {code} after {last}: {self.run.said[-600:]}"
        self.leftovers = len(list(Path("/dev/shm").glob(f"*{self.token}-[0-9]*")))

    def _damaged_state(self):
        try:
            for path in records.paths(self.state):
                records.load(path)
            for path in self.state.glob("running/*.json"):
                json.loads(path.read_bytes())
            for path in self.state.glob("history.jsonl"):
                for line in path.read_bytes().splitlines():
                    json.loads(line)
        except ValueError as error:
            return f"{path.name}: {error}"
        return None

    def _family(self):
        """By a variable that they inherit, since parents, groups and names all change."""
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if f"{_MARK}={self.token}".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                    found.append(psutil.Process(pid))
        return found

    def _within(self, condition):
        deadline = time.monotonic() + self.patience_s
        while not (result := condition()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return result

    def _clean_up(self):
        while family := self._family():
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        for path in Path("/dev/shm").glob(f"*{self.token}*"):
            path.unlink(missing_ok=True)
        with contextlib.suppress(AttributeError):
            self.run.process.wait()
