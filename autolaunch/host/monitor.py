"""Watches the health of the GPUs, without ever waiting long for their driver."""

import concurrent.futures
import contextlib
import time
from collections.abc import Sequence

from autolaunch.core import blocking
from autolaunch.core.hardware import Gpu
from autolaunch.host.health import Finding, Reader

_WAIT_S = 1
_SILENCE_S = 60


class Monitor:
    """The first poll returns existing problems. Xid events count from the monitor's creation."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._reader, self._closed = Reader(gpus), False
        self._pending: concurrent.futures.Future[list[Finding]] | None = None
        self._read_began, self._warned = 0.0, False
        self._wait_for_read()

    def poll(self) -> list[Finding]:
        """Returns the new problems. If the driver is slow, a later poll returns them."""
        if self._closed:
            return []
        found = self._collect()
        if self._wait_for_read():
            return sorted(found + self._collect(), key=lambda one: one.level != "fault")
        if not self._warned and time.monotonic() - self._read_began > _SILENCE_S:
            self._warned = True
            message = f"the GPU driver has not answered for {_SILENCE_S} s"
            fix = "Look for Xid lines in dmesg."
            found.append(Finding("warning", message, fix, "hardware", "health"))
        return found

    def close(self) -> None:
        def release() -> None:
            if self._pending:  # NVML must not be shut down during a call
                concurrent.futures.wait([self._pending])
            self._reader.close()

        if not self._closed:
            self._closed = True
            with contextlib.suppress(TimeoutError):
                blocking.within(_WAIT_S, release)

    def _wait_for_read(self) -> bool:
        """Starts a read only if none is pending, so that a stuck driver blocks just one thread."""
        if self._pending is None:
            self._pending = blocking.in_background(self._reader.read)
            self._read_began, self._warned = time.monotonic(), False
        return bool(concurrent.futures.wait([self._pending], _WAIT_S).done)

    def _collect(self) -> list[Finding]:
        if self._pending is None or not self._pending.done():
            return []
        finished, self._pending = self._pending, None
        return finished.result()
