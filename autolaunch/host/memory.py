"""Reads the host's memory, which is the device memory of an engine that runs on the CPU."""

import contextlib
import resource
from pathlib import Path

from autolaunch.core.hardware import Device

CGROUP_ROOT = Path("/sys/fs/cgroup")
# For cgroup v2 and v1, these are the files of the limit, the usage and the statistics, and the
# keys in the statistics that count reclaimable cache.
_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat", ("active_file", "inactive_file")),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        ("total_active_file", "total_inactive_file"),
    ),
)


def cpu_device() -> Device:
    total, available = total_and_available()
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    limits = [limit for limit in own if limit != resource.RLIM_INFINITY and limit < total]
    return Device("CPU", total, available, is_cpu=True, limit_bytes=min(limits, default=None))


def of_whole_host() -> tuple[int, int]:
    """Returns the host's total and available bytes, ignoring any cgroup limit."""
    import psutil  # imported late, because planning for a GPU does not need it

    host = psutil.virtual_memory()
    return host.total, host.available


def total_and_available() -> tuple[int, int]:
    """Returns the total and available bytes, within the strictest cgroup limit that applies."""
    host_total, available = of_whole_host()
    total = host_total
    for folder in _cgroups():
        for limit_file, use_file, stat_file, cache_keys in _CGROUP_FILES:
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                if (limit := int((folder / limit_file).read_text())) < host_total:
                    total = min(total, limit)
                    stat = dict(map(str.split, (folder / stat_file).read_text().splitlines()))
                    cached = sum(int(stat.get(key, 0)) for key in cache_keys)
                    used = int((folder / use_file).read_text()) - cached
                    available = min(available, limit - used)
    return total, max(min(available, total), 0)


def _cgroups() -> set[Path]:
    """Returns our cgroup and its ancestors. In a container, the root is the container's cgroup."""
    folders = {CGROUP_ROOT}
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                group = Path(line[4:])
                folders.update(CGROUP_ROOT / folder for folder in (group, *group.parents))
    return folders
