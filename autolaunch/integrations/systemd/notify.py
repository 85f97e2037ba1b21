"""Tells systemd how the service is doing, as sd_notify(3) describes."""

import math
import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Mapping

from autolaunch.core import events, text
from autolaunch.integrations.service import HOUSEKEEPING_S, Service

_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
_SERVING_SILENCE_S = 60.0
_STATUS_CHARACTERS = 500  # systemd drops a message above 4 KiB
_LAST_FLUSH_S = 2.0


def without_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Returns the engine's environment: the engine must not speak for the service."""
    return {name: value for name, value in env.items() if name not in _VARIABLES}


def send(address: str, message: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


class Notifier:
    """Each event vouches for the supervisor until the next one is overdue."""

    def __init__(
        self, service: Service, env: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self._service, self._say = service, say
        self._address = env["NOTIFY_SOCKET"]
        self._feed_every_s = _watchdog_s(env) / 4
        self._status = self._serving = ""
        self._started = self._stopping = self._warned = False
        self._silence_s = HOUSEKEEPING_S
        self._overdue = time.monotonic() + self._silence_s
        # Sent from a thread: a busy systemd must neither stall the supervisor nor miss READY=1.
        self._messages: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._sender = threading.Thread(target=self._send_all, name="notify", daemon=True)
        self._sender.start()

    def __call__(self, event: events.Event) -> None:
        fields = []
        self._silence_s = self._silence_after(event)
        self._overdue = time.monotonic() + self._silence_s
        if isinstance(event, events.Ready):
            self._started = True
            fields.append("READY=1")
        elif isinstance(event, events.Stopping | events.Stopped) and not self._stopping:
            self._stopping = True
            fields.append("STOPPING=1")
        # Not while the service is active, where it would extend RuntimeMaxSec= instead.
        if isinstance(event, events.Stopping) or not self._started:
            fields.append(f"EXTEND_TIMEOUT_USEC={min(int(self._silence_s * 1e6), 1 << 62)}")
        if (status := self._describe(event)) != self._status:
            self._status = status
            fields.append(f"STATUS={text.printable(status)[:_STATUS_CHARACTERS]}")
        if fields:
            self._messages.put("\n".join(fields))

    def close(self) -> None:
        self._messages.put(None)
        self._sender.join(_LAST_FLUSH_S)

    def _silence_after(self, event: events.Event) -> float:
        match event:
            case events.Launched() | events.Progress():
                return self._service.silence_while_starting_s
            case events.Failed() | events.TakeBack() | events.Stopping():
                return self._service.silence_while_stopping_s
            case events.Ready():
                return _SERVING_SILENCE_S
        return self._silence_s

    def _describe(self, event: events.Event) -> str:
        match event:
            case events.Start():
                return "planning"
            case events.Launched():
                return f"attempt {event.attempt}: starting"
            case events.Phase():
                return f"attempt {event.attempt}: {event.phase or 'starting'}"
            case events.Failed():
                subject = "the server" if event.while_serving else f"attempt {event.attempt}"
                return f"{subject} failed: {event.cause}"
            case events.TakeBack():
                return f"attempt {event.attempt}: starting again with better settings"
            case events.Waiting() if not self._stopping:
                return f"waiting: {event.reason}"
            case events.Ready():
                context = f", context {event.context}" if event.context else ""
                unverified = "" if event.verified else ", unverified"
                self._serving = f"serving at {event.url}{context}{unverified}"
                return self._serving
            case events.Hanging():
                return "not answering"
            case events.Recovered():
                return self._serving
            case events.GaveUp():
                return f"failed ({event.cause}): {event.summary}"
            case events.Stopping() | events.Stopped():
                return event.name
        return self._status

    def _send_all(self) -> None:
        next_feed = time.monotonic() if self._feed_every_s else math.inf
        while True:
            if (now := time.monotonic()) >= next_feed:
                next_feed = now + self._feed_every_s
                if now < self._overdue:
                    self._send("WATCHDOG=1")
            try:
                message = self._messages.get(timeout=min(next_feed - now, 3600))
            except queue.Empty:
                continue
            if message is None:
                return
            self._send(message)

    def _send(self, message: str) -> None:
        address = self._address
        try:
            send(address, message)
        except OSError as error:
            if not self._warned:
                self._warned = True
                where = text.printable(address)
                self._say(f"warning: cannot notify systemd at {where}: {error.strerror or error}")


def _watchdog_s(env: Mapping[str, str]) -> float:
    """Returns zero if there is no watchdog, or if it is another process's."""
    usec, me = env.get("WATCHDOG_USEC", ""), str(os.getpid())
    ours = env.get("WATCHDOG_PID", me) == me and usec.isdecimal() and len(usec) <= 20
    return int(usec) / 1e6 if ours else 0
