"""Sends the test requests that show whether a server really works."""

import base64
import math
import random
import re
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autolaunch.core import blocking
from autolaunch.core.settings import Endpoint, Interface
from autolaunch.probes import client
from autolaunch.probes.answers import at
from autolaunch.probes.client import Answer
from autolaunch.probes.description import Description

_HEALTH_TIMEOUT_S = 30  # SGLang's own check waits 20 s before it says 503
_MAX_REQUESTS = 64
_SPARE_TOKENS = 16  # SGLang's longest prompt is 6 below its context, and the answer needs room
_IMAGE_SIDE = 2048
_SAMPLES_PER_S = 16_000
# Base models and chat models alike go on with such a series, and no token repeats in a row.
_PROMPT, SECOND_PROMPT = "one, two, three,", "Monday, Tuesday, Wednesday,"
_ANSWER_TOKENS = 8
_KINDS: tuple[Interface, ...] = ("completions", "embeddings", "rerank", "transcriptions")
# SGLang has every route for every model, so these get their own kind of request first.
_ARCHITECTURES: dict[Interface, str] = {
    "rerank": r"(?:Bert|Roberta)ForSequenceClassification",
    "transcriptions": r"Whisper",
}
_NAN_ERROR = "Out of range float values are not JSON compliant"  # from Python's json module


@dataclass(frozen=True)
class Prober:
    endpoint: Endpoint
    routes: Mapping[str, Any]
    model: str | None = None

    def health(self) -> Answer:
        return client.call(self.endpoint, self.routes["health"], timeout_s=_HEALTH_TIMEOUT_S)

    def describe(self) -> Description:
        listed = client.call(self.endpoint, self.routes["models"]).json
        found = {"model": at(listed, "data.0.id"), "context": at(listed, "data.0.max_model_len")}
        found |= {k: at(listed, key) for k, key in self.routes.get("model_fields", {}).items()}
        for path in self.routes.get("info", ()):
            if (answer := client.call(self.endpoint, path, timeout_s=10)).ok:
                info = answer.json
                found |= {name: at(info, key) for name, key in self.routes["info_fields"].items()}
                break
        numbers = {
            k: v for k, v in found.items() if isinstance(v, int | float) and 0 < v < math.inf
        }
        words = {k: v for k, v in found.items() if isinstance(v, str)}
        context = int(numbers.pop("context", 0)) or None
        return Description(words.get("model"), context, words.get("version"), numbers)

    def request(self, architectures: str, timeout_s: float) -> tuple["Prober", Answer]:
        """Sends a short request of each kind until one works, and returns its prober and answer.

        If none works, it returns the first answer that says more than that a route is absent.
        """
        assumed = self.endpoint.interface
        own = [kind for kind, names in _ARCHITECTURES.items() if re.search(names, architectures)]
        tried: list[tuple[Prober, Answer]] = []
        for kind in dict.fromkeys([*own, assumed, *_KINDS]):
            # A recording is sent on a guess only to a server that lacks the other routes.
            if kind == "transcriptions" and any(one.status != 404 for _, one in tried):
                break
            prober = replace(self, endpoint=self.endpoint._replace(interface=kind))
            answer = prober.ask(_PROMPT, timeout_s)
            if answer.ok or (kind == assumed and not answer.declined):
                return prober, answer
            tried.append((prober, answer))
        return min(tried, key=lambda one: one[1].status == 404)

    def ask(self, prompt: str, timeout_s: float) -> Answer:
        """Asks for a greedy answer that is long enough to be judged."""
        if self.endpoint.interface != "completions":
            return self.send(prompt, timeout_s)
        body = {"prompt": prompt, "max_tokens": _ANSWER_TOKENS, "temperature": 0}
        return self._post("/v1/completions", body, timeout_s)

    def send(self, prompt: str | list[int], timeout_s: float) -> Answer:
        if self.endpoint.interface == "embeddings":
            return self._post("/v1/embeddings", {"input": prompt}, timeout_s)
        if self.endpoint.interface == "rerank":
            return self._post("/v1/rerank", {"query": prompt, "documents": [prompt]}, timeout_s)
        if self.endpoint.interface == "transcriptions":
            kind, form = _recording_form(self.model or "default")
            return client.call(self.endpoint, "/v1/audio/transcriptions", form, timeout_s, kind)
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
        if answer.status == 500 and unparsed:
            return Answer(200, output_error="unparsed")
        return (
            Answer(200, output_error="nan")
            if not answer.ok and _NAN_ERROR in answer.text
            else answer
        )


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


def _recording_form(model: str) -> tuple[str, bytes]:
    """Returns the content type and the body of a form with a second of silence, as a WAV file."""
    samples = bytes(2 * _SAMPLES_PER_S)
    layout = struct.pack("<IHHIIHH", 16, 1, 1, _SAMPLES_PER_S, 2 * _SAMPLES_PER_S, 2, 16)
    chunks = b"WAVEfmt " + layout + b"data" + struct.pack("<I", len(samples)) + samples
    parts = {
        'name="model"': model.encode(errors="replace"),
        'name="language"': b"en",
        # A model may invent words for silence, up to its whole context.
        'name="max_completion_tokens"': b"%d" % _ANSWER_TOKENS,
        'name="file"; filename="silence.wav"\r\nContent-Type: audio/wav': (
            b"RIFF" + struct.pack("<I", len(chunks)) + chunks
        ),
    }
    boundary = f"{random.getrandbits(128):032x}"
    form = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + value + b"\r\n"
        for head, value in parts.items()
    )
    return f"multipart/form-data; boundary={boundary}", form + f"--{boundary}--\r\n".encode()
