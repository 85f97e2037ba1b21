"""Kubernetes's termination log: what `kubectl describe` shows of a container that has ended."""

import os
import textwrap

from autolaunch.core import events, text
from autolaunch.core.failure import UsageError
from autolaunch.integrations.service import Service

_KUBELETS = "/dev/termination-log"
# The kubelet keeps the last 4,096 bytes, which would lose the cause.
_LARGEST_BYTES = 4096
_QUOTE_WIDTH = 400


def kubelets_path() -> str | None:
    return _KUBELETS if os.access(_KUBELETS, os.W_OK) else None


class TerminationLog:
    """SIGKILL gives no notice, so the file always says what holds if we end now."""

    def __init__(self, path: str, service: Service) -> None:
        self._service = service
        self._failure: list[str] = []
        self._starting = True
        try:
            self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o666)
        except OSError as error:
            raise UsageError(f"--termination-log {path}: {error.strerror}") from None

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Launched():
                self._cut_short(event.command_line if event.changes else None)
            case events.Failed():
                self._starting = True
                self._failure = [f"last failure ({event.cause}): {event.summary}"]
                self._cut_short(None)
            case events.Stopped() if self._starting:
                self._cut_short(event.next_command_line)
            case events.Ready():
                self._starting, self._failure = False, []
                context = f", context {event.context:,} tokens" if event.context else ""
                self._write(
                    f"autolaunch: the server was ready{context}",
                    f"reduced: {'; '.join(event.concessions) or 'nothing'}",
                    f"the command that works: {event.command_line}",
                )
            case events.GaveUp():
                self._write(
                    f"autolaunch failed ({event.cause}): {event.summary}",
                    f"what to do: {event.advice}",
                    *(f"option: {option}" for option in event.options),
                    *(f"| {textwrap.shorten(line, _QUOTE_WIDTH)}" for line in event.evidence),
                )

    def close(self) -> None:
        os.close(self._fd)

    def _cut_short(self, command_line: str | None) -> None:
        when = "in the middle of a repair" if command_line or self._failure else "while starting"
        self._write(
            f"autolaunch was stopped {when}",
            *self._failure,
            self._probe_advice(),
            *([f"next command: {command_line}"] if command_line else []),
        )

    def _probe_advice(self) -> str:
        address = self._service.status_address()
        reachable = address and address[0] not in ("127.0.0.1", "::1", "localhost")
        port = address[1] if address else 9100
        engine_port = self._service.workload.endpoint.port
        return (
            f"if a probe stopped it: port {engine_port} is closed until the "
            f"engine serves, so {'' if reachable else f'add --status-port 0.0.0.0:{port}, and '}"
            f"point livenessProbe and startupProbe at /live, and readinessProbe at /ready, "
            f"on port {port}"
        )

    def _write(self, *lines: str) -> None:
        whole = "".join(f"{text.printable(line)}\n" for line in lines).encode()
        if len(whole) > _LARGEST_BYTES:
            cut = b" [cut short]\n"
            whole = whole[: _LARGEST_BYTES - len(cut)].decode(errors="ignore").encode() + cut
        # In place: the kubelet mounts the file itself, so it cannot be replaced.
        os.pwrite(self._fd, whole, 0)
        os.ftruncate(self._fd, len(whole))
