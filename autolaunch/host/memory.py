"""Reads the host's memory, which is the device memory of an engine that runs on the CPU."""

import contextlib
import resource
from pathlib import Path

from autolaunch.core.hardware import Device

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# The controller, limit file, usage file and prefix of memory.stat's keys, for cgroup v2 and v1.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_RECLAIMABLE = ("active_file", "inactive_file")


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
    for controller, limit_file, use_file, prefix in _CGROUP_FILES:
        for folder in _cgroups(controller):
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                if (limit := int((folder / limit_file).read_text())) < host_total:
                    total = min(total, limit)
                    stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    cached = sum(int(stat.get(prefix + key, 0)) for key in _RECLAIMABLE)
                    used = int((folder / use_file).read_text()) - cached
                    available = min(available, limit - used)
    return total, max(min(available, total), 0)


def _cgroups(controller: str) -> set[Path]:
    """Returns our cgroup and its ancestors. In a container, the root is the container's cgroup."""
    root = CGROUP_ROOT / controller
    folders = {root}
    with contextlib.suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            controllers, _, path = line.partition(":")[2].partition(":/")
            if controller in controllers.split(","):
                group = Path(path)
                folders.update(root / folder for folder in (group, *group.parents))
    return folders
