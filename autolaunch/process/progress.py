"""Distinguishes a slow start-up from a hung one, by its log lines, I/O and memory growth."""

import contextlib
from collections.abc import Sequence

import psutil

# A rank stuck in NCCL spins, so CPU use only multiplies the timeout and never counts as progress.
BUSY_STRETCH = 3
_BUSY_CORES = 0.25
# Heartbeats and our own probes move a few bytes too; a download or a load moves far more.
_NOISE_BYTES_PER_S = 8 << 10
_MIN_IO_BYTES = 64 << 10
_MIN_MEMORY_BYTES = 1 << 20


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def timeout_factor(cpu_s: float, elapsed_s: float) -> int:
    return BUSY_STRETCH if cpu_s > _BUSY_CORES * elapsed_s else 1


class Progress:
    def __init__(self, timeout_s: float, now: float) -> None:
        self._timeout_s = timeout_s
        self._noise_bytes = timeout_s * _NOISE_BYTES_PER_S
        self._progressed_at = now
        self._lines = self._io_bytes = self._memory_bytes = 0
        self._cpu_s = self._cpu_s_at_progress = 0.0

    def sample(self, now: float, lines: int, processes: Sequence[psutil.Process]) -> None:
        io_bytes = memory_bytes = 0
        self._cpu_s = cpu_seconds(processes)
        for process in processes:
            with contextlib.suppress(psutil.Error, OSError, AttributeError), process.oneshot():
                memory_bytes += process.memory_info().rss
                io = process.io_counters()
                io_bytes += max(io.read_chars, io.read_bytes) + io.write_chars
        # When a process ends the sums fall, and growth counts from there.
        self._io_bytes = min(self._io_bytes, io_bytes)
        if (
            lines != self._lines
            or io_bytes - self._io_bytes > max(self._noise_bytes, _MIN_IO_BYTES)
            or memory_bytes - self._memory_bytes > max(self._noise_bytes, _MIN_MEMORY_BYTES)
        ):
            self.reset(now)
            self._lines, self._io_bytes, self._memory_bytes = lines, io_bytes, memory_bytes

    def reset(self, now: float) -> None:
        self._progressed_at, self._cpu_s_at_progress = now, self._cpu_s

    def still_s(self, now: float) -> float:
        return now - self._progressed_at

    def stalled(self, now: float, timeout_s: float | None = None) -> bool:
        still_s = self.still_s(now)
        limit_s = min(self._timeout_s, timeout_s or self._timeout_s)
        return still_s > limit_s * timeout_factor(self._cpu_s - self._cpu_s_at_progress, still_s)
