"""`--events` appends each event to a file, as a line of JSON."""

import json
import os

from autolaunch.core.events import Event
from autolaunch.core.failure import UsageError


class EventFile:
    def __init__(self, path: str) -> None:
        try:
            # Non-blocking, so that a pipe whose reader has stalled cannot stall the supervisor.
            self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, 0o666)
        except OSError as error:
            raise UsageError(f"--events {path}: {error.strerror}") from None

    def __call__(self, event: Event) -> None:
        if event.is_recorded:
            os.write(self._fd, json.dumps(event.as_json()).encode() + b"\n")

    def close(self) -> None:
        os.close(self._fd)
