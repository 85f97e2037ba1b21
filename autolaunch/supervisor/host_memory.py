"""Tells when our own processes are about to freeze a host whose memory the engine shares.

A host thrashes its page cache for minutes before the kernel kills anyone. Stopping the engine is
right only if the engine is what takes the memory, so the shortage has to last, and our processes
have to account for most of what was lost.
"""

import collections
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from autolaunch.core.failure import Failure
from autolaunch.core.units import GIB, KIB, MIB, size
from autolaunch.host import memory
from autolaunch.supervisor.launch import Launch

MEMINFO = Path("/proc/meminfo")
ZFS_STATISTICS = Path("/proc/spl/kstat/zfs/arcstats")
_LAST_SHARE, _LAST_BYTES = 0.02, 2 * GIB
_LEAST_READINGS, _LEAST_S = 3, 2.0
_SAMPLE_EVERY_S, _HISTORY_S = 2.0, 30.0
_OUR_SHARE_OF_LOSS = 0.5
_LEAST_GROWTH_BYTES = 16 * MIB


@dataclass(frozen=True)
class _Reading:
    time_s: float
    available_bytes: int
    our_bytes: int
    """What our processes hold and the kernel cannot drop, so without mapped files."""
    process_bytes: int | None
    """The same for every process of the host."""


class HostMemory:
    """Follows one launch."""

    def __init__(self, launch: Launch, warn: Callable[[str], None]) -> None:
        self.launch, self._warn = launch, warn
        self._history: collections.deque[_Reading] = collections.deque()
        self._short_since_s, self._short_readings = 0.0, 0
        self._warned = False

    def check(self) -> Failure | None:
        now, history = self.launch.control.now(), self._history
        total, available = memory.total_and_available()
        least = min(_LAST_SHARE * total, _LAST_BYTES)
        if available <= least and total == memory.of_whole_host()[0]:
            available += _zfs_cache_bytes()
        self._short_readings = self._short_readings + 1 if available <= least else 0
        if self._short_readings == 1:
            self._short_since_s = now
        if self._short_readings or not history or now >= history[-1].time_s + _SAMPLE_EVERY_S:
            history.append(_Reading(now, available, self._our_bytes(), _process_bytes()))
        while history[0].time_s < now - _HISTORY_S:
            history.popleft()
        if self._short_readings < _LEAST_READINGS or now < self._short_since_s + _LEAST_S:
            return None
        left = f"only {size(available)} of {size(total)} of memory"
        if taken := self._taken_by_us_bytes():
            line = f"{left} was left to the host, after the engine had taken {size(taken)} more"
            return Failure("host_oom", (line,), self.launch.scanner.launch.phase)
        if not self._warned:
            self._warned = True
            self._warn(f"{left} is left to the host. The engine did not cause that, and runs on")
        return None

    def _taken_by_us_bytes(self) -> int:
        """Returns what we took since memory was last ample, or 0 if others took more."""
        before = max(reversed(self._history), key=lambda reading: reading.available_bytes)
        last = self._history[-1]
        lost = before.available_bytes - last.available_bytes
        taken = last.our_bytes - before.our_bytes
        starting_on_gpu = not (self.launch.workload.on_cpu or self.launch.attempt.verified)
        if starting_on_gpu and before.process_bytes and last.process_bytes:
            # A GPU's allocations are in no process's size. They are the loss that is left over.
            taken += max(0, lost - (last.process_bytes - before.process_bytes))
        return taken if taken >= max(_OUR_SHARE_OF_LOSS * lost, _LEAST_GROWTH_BYTES) else 0

    def _our_bytes(self) -> int:
        total = 0
        for process in self.launch.tree.processes():
            with contextlib.suppress(psutil.Error):
                sizes = process.memory_info()
                total += sizes.rss - sizes.shared
        return total


def _process_bytes() -> int | None:
    sizes = _table(MEMINFO, 1)
    return (sizes["AnonPages:"] + sizes.get("Shmem:", 0)) * KIB if "AnonPages:" in sizes else None


def _zfs_cache_bytes() -> int:
    """ZFS gives its cache back on demand, but the kernel does not count it as available."""
    sizes = _table(ZFS_STATISTICS, 2)
    return max(0, sizes.get("size", 0) - sizes.get("c_min", 0))


def _table(path: Path, column: int) -> dict[str, int]:
    try:
        rows = [line.split() for line in path.read_text().splitlines()]
    except OSError:
        return {}
    return {row[0]: int(row[column]) for row in rows if row[column:] and row[column].isdecimal()}
