"""Detects a container, which folders outlive it, and whether NVML's pids are valid in it."""

import os
from pathlib import Path

import psutil

_MARKER_FILES = ("/.dockerenv", "/run/.containerenv")
_VARIABLES = ("KUBERNETES_SERVICE_HOST", "container")
_HOST_PID_NAMESPACE = 0xEFFFFFFC  # PROC_PID_INIT_INO in the kernel


def inside() -> bool:
    return any(map(os.path.exists, _MARKER_FILES)) or any(name in os.environ for name in _VARIABLES)


def on_volume(path: Path) -> bool:
    """Returns whether files written at this path, which need not exist, outlive the container."""
    mounts = {Path(mount.mountpoint): mount for mount in psutil.disk_partitions(all=True)}
    real = Path(os.path.realpath(path))
    for folder in (real, *real.parents)[:-1]:
        if mount := mounts.get(folder):
            return mount.fstype != "tmpfs" and "ro" not in mount.opts.split(",")
    return False


def pid_namespace() -> int:
    return os.stat("/proc/self/ns/pid").st_ino


def has_host_pids() -> bool:
    """NVML may report the host's pids. In another pid namespace, they name the wrong processes."""
    return pid_namespace() == _HOST_PID_NAMESPACE


def gpu_holder_name(pid: int) -> str | None:
    """Returns only the process's name, because its arguments may contain API keys."""
    try:
        return psutil.Process(pid).name()[:32] if has_host_pids() else None
    except (psutil.Error, OverflowError):
        return None
