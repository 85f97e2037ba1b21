"""Sends the test requests that show whether a server really works."""

import base64
import math
import random
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from autolaunch.core import blocking
from autolaunch.core.settings import Endpoint
from autolaunch.probes import client
from autolaunch.probes.client import Answer

_HEALTH_TIMEOUT_S = 30  # SGLang's own check waits 20 s before it says 503
_MAX_REQUESTS = 64
_SPARE_TOKENS = 16  # SGLang's longest prompt is 6 below its context, and the answer needs room
_IMAGE_SIDE = 2048


@dataclass(frozen=True)
class Description:
    """Holds what a healthy server reports about itself."""

    model: str | None = None
    context: int | None = None
    version: str | None = None
    measured: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Prober:
    endpoint: Endpoint
    routes: Mapping[str, Any]
    model: str | None = None

    def health(self) -> Answer:
        return client.call(self.endpoint, self.routes["health"], timeout_s=_HEALTH_TIMEOUT_S)

    def describe(self) -> Description:
        listed = client.call(self.endpoint, self.routes["models"]).json
        found = {"model": _at(listed, "data.0.id"), "context": _at(listed, "data.0.max_model_len")}
        found |= {k: _at(listed, key) for k, key in self.routes.get("model_fields", {}).items()}
        for path in self.routes.get("info", ()):
            if (answer := client.call(self.endpoint, path, timeout_s=10)).ok:
                info = answer.json
                found |= {name: _at(info, key) for name, key in self.routes["info_fields"].items()}
                break
        numbers = {
            k: v for k, v in found.items() if isinstance(v, int | float) and 0 < v < math.inf
        }
        words = {k: v for k, v in found.items() if isinstance(v, str)}
        context = int(numbers.pop("context", 0)) or None
        return Description(words.get("model"), context, words.get("version"), numbers)

    def request(self, timeout_s: float) -> tuple["Prober", Answer]:
        """Sends a short request. Returns the prober for the route that worked, and the answer."""
        answer = self.send("Hello", timeout_s)
        if answer.ok or answer.status is None:
            return self, answer
        generates = self.endpoint.interface == "completions"
        endpoint = replace(self.endpoint, interface="embeddings" if generates else "completions")
        other = replace(self, endpoint=endpoint)
        second = other.send("Hello", timeout_s) if answer.declined else answer
        return (other, second) if second.ok else (self, answer)

    def send(self, prompt: str | list[int], timeout_s: float) -> Answer:
        if self.endpoint.interface == "embeddings":
            return self._post("/v1/embeddings", {"input": prompt}, timeout_s)
        # The second token takes a decoding step, which is where CUDA graphs run.
        return self._post("/v1/completions", {"prompt": prompt, "max_tokens": 2}, timeout_s)

    def load(self, tokens: int, context: int, timeout_s: float, image: bool = False) -> Answer:
        """Sends this many prompt tokens at once, and returns the worst answer."""
        length = max(1, min(tokens, context - _SPARE_TOKENS))
        count = min(max(1, round(tokens / length)), _MAX_REQUESTS)
        calls = [
            blocking.in_background(lambda: self.send(_prompt(length), timeout_s))
            for _ in range(count)
        ]
        answers = [call.result() for call in calls]
        if image and all(answer.ok for answer in answers):
            content = [{"type": "image_url", "image_url": {"url": _image_url()}}]
            body = {"messages": [{"role": "user", "content": content}], "max_tokens": 2}
            answers.append(self._post("/v1/chat/completions", body, timeout_s))
        return min(answers, key=lambda answer: (answer.ok, answer.declined))

    def _post(self, path: str, body: dict[str, Any], timeout_s: float) -> Answer:
        body = {"model": self.model or "default", **body}
        answer = client.call(self.endpoint, path, body, timeout_s)
        # The model has run, which is all that we test. The server only failed to parse its
        # output, which after a prompt of random tokens is often not valid UTF-8.
        unparsed = any(words in answer.text for words in self.routes.get("unparsed_output", ()))
        return Answer(200) if answer.status == 500 and unparsed else answer


def _at(document: Any, path: str) -> Any:
    try:
        for key in path.split("."):
            document = document[int(key) if key.isdigit() else key]
    except (LookupError, TypeError):
        return None
    return document


def _prompt(length: int) -> list[int]:
    """Token ids make the length exact, and random ones cannot be served from the prefix cache."""
    return random.choices(range(32, 250), k=length)


def _image_url() -> str:
    """Returns a black PNG that is large enough to give the vision encoder its peak load."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + checksum

    header = struct.pack(">IIBBBBB", _IMAGE_SIDE, _IMAGE_SIDE, 1, 0, 0, 0, 0)
    pixels = zlib.compress(bytes((1 + _IMAGE_SIDE // 8) * _IMAGE_SIDE))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode()
