"""`--on-event` runs the operator's program, which can neither delay nor stop the server."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping

from autolaunch.core import events, text
from autolaunch.process.control import Control

_EVENTS = (events.Ready, events.Failed, events.Hanging, events.GaveUp)
_TIMEOUT_S = 30
# A pager should hear of a failure before the recovery, but a run that hangs must not hide either.
_WAIT_FOR_PREVIOUS_S = 2
_WAIT_AT_EXIT_S, _WAIT_AT_STOP_S = 10, 2


class EventHook:
    def __init__(
        self, program: str, env: Mapping[str, str], control: Control, say: Callable[[str], None]
    ) -> None:
        self._program, self._env, self._control, self._say = program, env, control, say
        self._threads: list[threading.Thread] = []
        self._running: set[int] = set()
        self._closed = False
        self._lock = threading.Lock()
        if not shutil.which(program, path=env.get("PATH")):
            self._warn("is not found, or is not executable. It takes one program and no arguments")

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, _EVENTS):
            earlier = [thread for thread in self._threads if thread.is_alive()]
            thread = threading.Thread(target=self._run, args=(event, earlier[-1:]), daemon=True)
            thread.start()
            self._threads = [*earlier, thread]

    def close(self) -> None:
        control = self._control
        control.wait_until(
            lambda: control.hurried or not any(thread.is_alive() for thread in self._threads),
            _WAIT_AT_STOP_S if control.stopping else _WAIT_AT_EXIT_S,
        )
        with self._lock:
            self._closed = True
        for pid in list(self._running):
            self._kill(pid, "is killed, because autolaunch exits")

    def _run(self, event: events.Event, previous: list[threading.Thread]) -> None:
        for thread in previous:
            thread.join(_WAIT_FOR_PREVIOUS_S)
        try:
            with self._lock:
                if self._closed:
                    return
                # Unlike sh, subprocess survives our reaping of orphans, which may take the status.
                process = subprocess.Popen(
                    [self._program],
                    stdin=subprocess.PIPE,
                    stdout=2,
                    env=self._env,
                    start_new_session=True,
                )
                self._running.add(process.pid)
        except OSError as error:
            self._warn(f"could not be run for the event {event.name}: {error.strerror}")
            return
        late = f"is killed, because it has run for {_TIMEOUT_S} s on the event {event.name}"
        timer = threading.Timer(_TIMEOUT_S, self._kill, (process.pid, late))
        timer.daemon = True
        timer.start()
        process.communicate(json.dumps(event.as_json()).encode() + b"\n")
        timer.cancel()
        if process.returncode and process.pid in self._running:
            self._warn(f"ended with status {process.returncode} on the event {event.name}")
        self._running.discard(process.pid)

    def _kill(self, pid: int, why: str) -> None:
        self._running.discard(pid)
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
            self._warn(why)

    def _warn(self, message: str) -> None:
        self._say(text.printable(text.mask(f"warning: --on-event {self._program} {message}")))
