"""Runs autolaunch as a user does: as a process."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[1]
AUTOLAUNCH = [sys.executable, "-m", "autolaunch"]


def shared(name):
    """CI has the published data beside the clone, so its absence there is a failure."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        reason = f"the published data ../shared/{name} is absent"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason, allow_module_level=True)
    return path


def records(name):
    return [json.loads(line) for line in shared(name).read_text().splitlines()]


def cli(*words, env=None, stdin=b"", cwd=None):
    done = subprocess.run(
        [*AUTOLAUNCH, *map(str, words)], input=stdin, env=env, cwd=cwd, capture_output=True
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback (most recent call last)" not in done.stderr
    return done


def eventually(condition, timeout_s=40):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def complete(url, prompt="Hello", model="default", timeout_s=60, tokens=8):
    body = json.dumps(
        {"model": model, "prompt": prompt, "max_tokens": tokens, "temperature": 0}
    ).encode()
    request = urllib.request.Request(
        f"{url}/v1/completions", body, {"Content-Type": "application/json"}
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=timeout_s) as response:
        return json.load(response)


def _undo_nohup():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


class Run:
    def __init__(self, folder, argv, env=None, program=AUTOLAUNCH, **popen):
        folder.mkdir()
        self.folder = folder
        env = {**(env or os.environ), "AUTOLAUNCH_EVENTS": str(folder / "events")}
        with open(folder / "out", "wb") as out, open(folder / "err", "wb") as err:
            popen = {"stdout": out, "stderr": err, "stdin": subprocess.DEVNULL, **popen}
            popen.setdefault("preexec_fn", _undo_nohup)
            self.process = subprocess.Popen([*program, *map(str, argv)], env=env, **popen)

    @property
    def out(self):
        return (self.folder / "out").read_bytes()

    @property
    def err(self):
        return (self.folder / "err").read_bytes()

    @property
    def said(self):
        """autolaunch's own lines."""
        lines = self.err.decode(errors="replace").split("\n")
        return "\n".join(line for line in lines if line.startswith("autolaunch:"))

    @property
    def code(self):
        return self.process.returncode

    def events(self, name=None):
        path = self.folder / "events"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [event for event in map(json.loads, lines) if name in (None, event["event"])]

    @property
    def causes(self):
        return [event["cause"] for event in self.events("failure")]

    def wait_for(self, name, count=1, timeout_s=60):
        def seen():
            ended = self.process.poll() is not None
            found = self.events(name)
            assert len(found) >= count or not ended, self.said
            return found[count - 1 : count]

        return eventually(seen, timeout_s)[0]

    def ready(self, timeout_s=60):
        return self.wait_for("ready", timeout_s=timeout_s)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def wait(self, timeout_s=100):
        return self.process.wait(timeout_s)

    def stop(self, signum=signal.SIGTERM):
        self.process.send_signal(signum)
        return self.wait()

    def close(self):
        if self.process.poll() is None:
            family = self.descendants()
            self.process.kill()
            self.process.wait()
            psutil.wait_procs(family, timeout=2)
            for process in filter(alive, family):
                process.kill()
