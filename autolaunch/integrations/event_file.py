"""Events as JSON Lines."""

import json
import os
from collections.abc import Mapping
from typing import Any

from autolaunch.core.failure import UsageError

Event = Mapping[str, Any]
PASSING = ("tick", "progress", "waiting", "headroom")
"""Signs of life, which are no decisions."""


class EventFile:
    def __init__(self, path: str) -> None:
        try:
            # Non-blocking, so that a pipe whose reader has stalled cannot stall the supervisor.
            self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, 0o666)
        except OSError as error:
            raise UsageError(f"--events {path}: {error.strerror}") from None

    def __call__(self, event: Event) -> None:
        if event["event"] not in PASSING:
            os.write(self._fd, json.dumps(event).encode() + b"\n")

    def close(self) -> None:
        os.close(self._fd)
