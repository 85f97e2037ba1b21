"""Serves /live, /ready and /metrics on `--status-port`, for a load balancer or Kubernetes."""

import contextlib
import errno
import http.server
import socket
import threading
import time

from autolaunch.core.causes import Exit
from autolaunch.core.events import Event
from autolaunch.core.failure import InputError, UsageError
from autolaunch.integrations.metrics import Metrics

_MAX_CLIENTS = 32
_CLIENT_TIMEOUT_S = 10
_PLAIN = "text/plain; charset=utf-8"


class Unavailable(InputError):
    """The address is valid, but we cannot listen on it now."""

    exit_code = Exit.ENVIRONMENT


class StatusPort:
    """Receives the supervisor's events, and answers requests from the state that they imply."""

    def __init__(self, host: str, port: int) -> None:
        self._metrics = Metrics()
        self._socket = _listen(host, port)
        self._clients: list[socket.socket] = []
        self._lock = threading.Lock()
        self._closed = False
        self._thread = threading.Thread(target=self._accept, name="status-port", daemon=True)
        self._thread.start()

    def __call__(self, event: Event) -> None:
        self._metrics.note(event)

    def close(self) -> None:
        self._closed = True
        _shut_down(self._socket)
        self._thread.join()
        self._socket.close()
        with self._lock:
            for client in self._clients:
                _shut_down(client)

    def page(self, path: str) -> tuple[int, str, bytes]:
        state = self._metrics.state.on_status_port
        if path == "/metrics":
            return 200, *self._metrics.page()
        if path not in ("/live", "/ready"):
            return 404, _PLAIN, b"not found: use /live, /ready or /metrics\n"
        return 200 if path == "/live" or state == "ready" else 503, _PLAIN, f"{state}\n".encode()

    def _accept(self) -> None:
        while not self._closed:
            try:
                client, _ = self._socket.accept()
            except OSError:  # closed, or out of descriptors
                time.sleep(0 if self._closed else 0.1)
                continue
            with self._lock:
                # The oldest client is dropped, so that idle clients cannot lock out a probe.
                if len(self._clients) >= _MAX_CLIENTS:
                    _shut_down(self._clients.pop(0))
                self._clients.append(client)
            try:
                threading.Thread(target=self._answer, args=(client,), daemon=True).start()
            except RuntimeError:  # out of threads
                self._close_client(client)

    def _answer(self, client: socket.socket) -> None:
        try:
            with contextlib.suppress(OSError):
                _Handler(client, ("", 0), self)  # type: ignore[arg-type]
        finally:
            self._close_client(client)

    def _close_client(self, client: socket.socket) -> None:
        with self._lock, contextlib.suppress(ValueError), client:
            self._clients.remove(client)


class _Handler(http.server.BaseHTTPRequestHandler):
    server: StatusPort  # type: ignore[assignment]
    timeout = _CLIENT_TIMEOUT_S

    def do_GET(self) -> None:
        status, kind, body = self.server.page(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_OPTIONS = do_GET  # HAProxy checks with OPTIONS

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        both = host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(where, family=family, dualstack_ipv6=both)
    except UnicodeError:
        raise UsageError(f"--status-port: {host} is not a valid host name") from None
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        reason = "another process holds it" if taken else str(error.strerror).partition(" (")[0]
        raise Unavailable(f"--status-port: cannot listen on {host} port {port}: {reason}") from None


def _shut_down(connection: socket.socket) -> None:
    """Unlike close(), this wakes the thread that waits on it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
