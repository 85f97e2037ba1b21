"""Watches the cards' health without ever waiting long for their driver."""

import concurrent.futures
import contextlib
import time
from collections.abc import Sequence

from autolaunch.core import blocking
from autolaunch.host.gpus import Gpu
from autolaunch.host.health import Finding, Reader

_WAIT_S = 1
_SILENCE_S = 60


class Monitor:
    """The first poll gives what already stands; Xid events count from the monitor's creation."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._reader, self._closed = Reader(gpus), False
        self._question: concurrent.futures.Future[list[Finding]] | None = None
        self._asked_at, self._said_silent = 0.0, False
        self._ask()
        self._answered()

    def poll(self) -> list[Finding]:
        """What is new. A driver that is slow to answer is heard at a later poll."""
        if self._closed:
            return []
        found = self._collect()
        if self._question is None:
            self._ask()
        if self._answered():
            return sorted(found + self._collect(), key=lambda one: one.level != "fault")
        if not self._said_silent and time.monotonic() - self._asked_at > _SILENCE_S:
            self._said_silent = True
            message = f"the GPU driver has not answered for {_SILENCE_S} s"
            found.append(
                Finding("warning", message, "Look for Xid lines in dmesg.", "hardware", "health")
            )
        return found

    def close(self) -> None:
        if self._closed:
            return
        self._closed, question = True, self._question

        def release() -> None:
            if question:  # NVML must not be shut down under a call
                concurrent.futures.wait([question])
            self._reader.close()

        with contextlib.suppress(TimeoutError):
            blocking.within(_WAIT_S, release)

    def _ask(self) -> None:
        """One question at a time, so that a wedged driver holds one thread and no more."""
        self._question = blocking.in_background(self._reader.read)
        self._asked_at, self._said_silent = time.monotonic(), False

    def _answered(self) -> bool:
        question = self._question
        return question is None or bool(concurrent.futures.wait([question], _WAIT_S).done)

    def _collect(self) -> list[Finding]:
        if self._question is None or not self._question.done():
            return []
        question, self._question = self._question, None
        return question.result()
