"""Host memory, as the device of an engine that runs on the CPU."""

import contextlib
import resource
from pathlib import Path

from autolaunch.core.settings import Device

CGROUP_ROOT = Path("/sys/fs/cgroup")
# The limit, the use, and the keys of memory.stat that count reclaimable cache: version 2, then 1.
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
    """The total and the available bytes, whatever a cgroup allows us."""
    import psutil  # here, so that planning for a GPU does without it

    host = psutil.virtual_memory()
    return host.total, host.available


def total_and_available() -> tuple[int, int]:
    """Of the host, or of the tightest cgroup around us."""
    host_total, available = of_whole_host()
    total = host_total
    for folder in _cgroups():
        for limit_file, use_file, stat_file, cache_keys in _CGROUP_FILES:
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                if (limit := int((folder / limit_file).read_text())) < host_total:
                    total = min(total, limit)
                    stat = dict(map(str.split, (folder / stat_file).read_text().splitlines()))
                    used = int((folder / use_file).read_text()) - sum(
                        int(stat.get(key, 0)) for key in cache_keys
                    )
                    available = min(available, limit - used)
    return total, max(min(available, total), 0)


def _cgroups() -> set[Path]:
    """Ours and those above it. In a container the root is the container's own."""
    folders = {CGROUP_ROOT}
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                group = Path(line[4:])
                folders.update(CGROUP_ROOT / folder for folder in (group, *group.parents))
    return folders
