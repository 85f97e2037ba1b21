"""HTTP to the engine: straight to its address, whatever the proxy variables say."""

import contextlib
import http.client
import json
import socket
import ssl
import struct
from dataclasses import dataclass
from typing import Any

from autolaunch.core.settings import Endpoint
from autolaunch.core.units import MIB

_LONGEST_WAIT_S = 7 * 86400  # a socket overflows on a --stall-timeout that means never
_LARGEST_ANSWER_BYTES = 16 * MIB


@dataclass(frozen=True)
class Answer:
    status: int | None
    """None if there was no HTTP answer; `text` then names the error."""
    text: str = ""
    timed_out: bool = False
    tls_refused: bool = False

    @property
    def ok(self) -> bool:
        # Old vLLM reports some errors with status 200.
        return (
            self.status == 200 and self.json.get("object") != "error" and not self.json.get("error")
        )

    @property
    def declined(self) -> bool:
        """The server works, but not for this request."""
        return self.status is not None and not self.ok and (self.status < 500 or self.status == 501)

    @property
    def json(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self.text), dict):
                return value
        return {}


def call(endpoint: Endpoint, path: str, body: object = None, timeout_s: float = 30) -> Answer:
    headers = {"Content-Type": "application/json", "User-Agent": "autolaunch"}
    if endpoint.api_key:
        headers["Authorization"] = f"Bearer {endpoint.api_key}"
    connection = http.client.HTTPConnection(endpoint.address, endpoint.port)
    try:
        connection.sock = connect(endpoint, min(timeout_s, _LONGEST_WAIT_S))
        if endpoint.tls:
            # The certificate names the public host. That the listener is ours is checked by pid.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection.sock = context.wrap_socket(connection.sock)
        payload = None if body is None else json.dumps(body)
        connection.request(
            "GET" if body is None else "POST", endpoint.prefix + path, payload, headers
        )
        response = connection.getresponse()
        return Answer(
            response.status, response.read(_LARGEST_ANSWER_BYTES).decode(errors="replace")
        )
    except ValueError:
        return Answer(400, "the API key cannot be sent in a header")
    except (OSError, http.client.HTTPException) as error:
        dropped = isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError)
        return Answer(
            None, type(error).__name__, isinstance(error, TimeoutError), endpoint.tls and dropped
        )
    finally:
        connection.close()


def connect(endpoint: Endpoint, timeout_s: float) -> socket.socket:
    if not endpoint.socket_path:
        return socket.create_connection((endpoint.address, endpoint.port), timeout_s)
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(socket.socket(socket.AF_UNIX))
        client.settimeout(timeout_s)
        client.connect(endpoint.socket_path)
        stack.pop_all()
        return client


def is_open(endpoint: Endpoint) -> bool:
    try:
        with connect(endpoint, 2) as client:
            if client.getsockname() != client.getpeername():
                return True
            # Given the engine's port as its own, it has reached itself. TIME_WAIT would then keep
            # the engine from binding.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    except (OSError, OverflowError, ValueError):
        return False
    return False
