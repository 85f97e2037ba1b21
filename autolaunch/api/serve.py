"""`serve()`: the supervisor in a thread of the caller's process."""

import atexit
import concurrent.futures
import os
import signal
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from types import TracebackType

from autolaunch.core import blocking
from autolaunch.core.causes import Exit
from autolaunch.core.events import Event, GaveUp, Ready
from autolaunch.core.failure import ConfigError, LaunchError
from autolaunch.core.options import Options
from autolaunch.discovery.workload import read_inputs
from autolaunch.integrations.status_port import Unavailable
from autolaunch.integrations.systemd import notify
from autolaunch.process.control import Control
from autolaunch.supervisor.assembly import supervise
from autolaunch.supervisor.knowledge import Knowledge


class UnreadableConfig(LaunchError, ValueError):
    """Programs written for the first release catch it as a ValueError."""


class Server:
    """A verified server. Leaving its `with` block, or `stop()`, ends it and all its processes."""

    url: str
    context: int | None
    """The longest request, in tokens, if the engine tells."""

    def __init__(self, command: Sequence[str], options: Options, held: ExitStack) -> None:
        """What is in `held` is released when the supervisor ends."""
        try:
            inputs = read_inputs(command, notify.without_variables(os.environ), options)
        except ConfigError as error:
            raise UnreadableConfig(str(error), "bad_arguments", Exit.CANNOT) from None
        self._owner = os.getpid()
        self._control = Control()
        self._decided = threading.Event()
        self._refusal: LaunchError | None = None
        held = held.pop_all()

        def run() -> int:
            with held:
                return supervise(Knowledge(inputs, options), self._control, [self._listen])

        self._ended = blocking.in_background(run)
        atexit.register(self._end)
        self._ended.add_done_callback(self._finished)
        try:
            self._decided.wait()
        except BaseException:
            self._end()
            raise
        if not hasattr(self, "url"):
            try:
                self._ended.result()
            except Unavailable as error:
                raise LaunchError(str(error), "port_in_use", error.exit_code) from None
            raise self._refusal or LaunchError(
                "stopped before it was ready", "unknown", Exit.TRY_AGAIN
            )

    def stop(self) -> None:
        """Returns once nothing of the engine is left."""
        self._end()
        if self._ended.done():
            self._ended.result()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.stop()

    def _end(self) -> None:
        if os.getpid() != self._owner:
            return  # a forked child has no supervisor to wait for
        self._control.request_stop(signal.SIGTERM)
        try:
            concurrent.futures.wait([self._ended])
        except KeyboardInterrupt:
            self._control.request_stop(signal.SIGINT, hurry=True)
            concurrent.futures.wait([self._ended])
            raise

    def _finished(self, _: object) -> None:
        atexit.unregister(self._end)
        self._decided.set()

    def _listen(self, event: Event) -> None:
        if isinstance(event, Ready):
            self.url, self.context = event.url, event.context
            self._decided.set()
        elif isinstance(event, GaveUp):
            message = f"{event.summary}. {event.advice}"
            self._refusal = LaunchError(message, event.cause, event.exit_code)
