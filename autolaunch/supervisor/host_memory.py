"""Detects when the engine is about to freeze the host by using up its memory.

A host thrashes for minutes before the OOM killer acts. The engine is stopped only if it is to
blame: the shortage must last, and its processes must account for most of the memory that was lost.
"""

import collections
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from autolaunch.core.failure import Failure
from autolaunch.core.units import GIB, KIB, MIB, size
from autolaunch.host import memory
from autolaunch.supervisor.launch import Launch

MEMINFO = Path("/proc/meminfo")
ZFS_STATISTICS = Path("/proc/spl/kstat/zfs/arcstats")
_LOW_SHARE, _LOW_BYTES = 0.02, 2 * GIB
_MIN_READINGS, _MIN_DURATION_S = 3, 2.0
_SAMPLE_EVERY_S, _HISTORY_S = 2.0, 30.0
_OUR_SHARE_OF_LOSS = 0.5
_MIN_GROWTH_BYTES = 16 * MIB


class _Reading(NamedTuple):
    time_s: float
    available_bytes: int
    our_bytes: int
    """Our processes hold this much memory, without mapped files, which the kernel can drop."""
    process_bytes: int | None
    """This is the same figure for all processes of the host."""


class HostMemory:
    def __init__(self, launch: Launch, warn: Callable[[str], None]) -> None:
        self.launch, self._warn = launch, warn
        self._history: collections.deque[_Reading] = collections.deque()
        self._short_since_s, self._short_readings = 0.0, 0
        self._warned = False

    def check(self) -> Failure | None:
        now, history = self.launch.control.now(), self._history
        total, available = memory.total_and_available()
        low = min(_LOW_SHARE * total, _LOW_BYTES)
        if available <= low and total == memory.of_whole_host()[0]:
            available += _zfs_cache_bytes()
        self._short_readings = self._short_readings + 1 if available <= low else 0
        if self._short_readings == 1:
            self._short_since_s = now
        if self._short_readings or not history or now >= history[-1].time_s + _SAMPLE_EVERY_S:
            history.append(_Reading(now, available, self._our_bytes(), _process_bytes()))
        while history[0].time_s < now - _HISTORY_S:
            history.popleft()
        if self._short_readings < _MIN_READINGS or now < self._short_since_s + _MIN_DURATION_S:
            return None
        left = f"only {size(available)} of {size(total)} of host memory"
        if taken := self._taken_by_us_bytes():
            line = f"{left} was left, after the engine had grown by {size(taken)}"
            return Failure("host_oom", (line,), self.launch.scanner.launch.phase)
        if not self._warned:
            self._warned = True
            self._warn(f"{left} is left. The engine did not cause that, so it keeps running")
        return None

    def _taken_by_us_bytes(self) -> int:
        """Returns what we took since the most memory was free, or 0 if others took more."""
        before = max(reversed(self._history), key=lambda reading: reading.available_bytes)
        last = self._history[-1]
        lost = before.available_bytes - last.available_bytes
        taken = last.our_bytes - before.our_bytes
        starting_on_gpu = not (self.launch.workload.on_cpu or self.launch.attempt.verified)
        if starting_on_gpu and before.process_bytes and last.process_bytes:
            # GPU allocations count toward no process, so the unexplained loss is taken to be ours.
            taken += max(0, lost - (last.process_bytes - before.process_bytes))
        return taken if taken >= max(_OUR_SHARE_OF_LOSS * lost, _MIN_GROWTH_BYTES) else 0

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
