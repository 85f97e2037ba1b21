"""Sends HTTP requests directly to the engine, ignoring any proxy variables."""

import contextlib
import http.client
import json
import socket
import ssl
import struct
from typing import Any, Literal, NamedTuple

from autolaunch.core.settings import Endpoint
from autolaunch.core.units import MIB

_MAX_WAIT_S = 7 * 86400  # a huge --stall-timeout would overflow a socket's timeout
_MAX_ANSWER_BYTES = 16 * MIB


class Answer(NamedTuple):
    status: int | None
    """The status is None if there was no HTTP response. `text` then names the error."""
    text: str = ""
    timed_out: bool = False
    tls_refused: bool = False
    output_error: Literal["nan", "unparsed"] | None = None
    """The model has run, but the server could not put its output into an answer."""

    @property
    def ok(self) -> bool:
        # Old vLLM reports some errors with status 200.
        body = self.json if self.status == 200 else {}
        return self.status == 200 and body.get("object") != "error" and not body.get("error")

    @property
    def declined(self) -> bool:
        """Returns whether the server works but rejected this request."""
        return self.status is not None and not self.ok and (self.status < 500 or self.status == 501)

    @property
    def json(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self.text), dict):
                return value
        return {}


def call(
    endpoint: Endpoint,
    path: str,
    body: object = None,
    timeout_s: float = 30,
    content_type: str = "application/json",
) -> Answer:
    """A body of bytes is sent as it is, and any other as JSON."""
    headers = {"Content-Type": content_type, "User-Agent": "autolaunch"}
    if endpoint.api_key:
        headers["Authorization"] = f"Bearer {endpoint.api_key}"
    connection = http.client.HTTPConnection(endpoint.address, endpoint.port)
    try:
        connection.sock = connect(endpoint, min(timeout_s, _MAX_WAIT_S))
        if endpoint.tls:
            # The certificate is for the public host name. We identify the server by pid instead.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection.sock = context.wrap_socket(connection.sock)
        payload = body if isinstance(body, bytes | None) else json.dumps(body)
        connection.request(
            "GET" if body is None else "POST", endpoint.prefix + path, payload, headers
        )
        response = connection.getresponse()
        return Answer(response.status, response.read(_MAX_ANSWER_BYTES).decode(errors="replace"))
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
    with contextlib.suppress(OSError, OverflowError, ValueError), connect(endpoint, 2) as client:
        if client.getsockname() != client.getpeername():
            return True
        # The kernel gave our socket the engine's port, so it connected to itself. It is reset,
        # because TIME_WAIT would keep the engine from binding.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return False
