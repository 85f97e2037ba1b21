"""Makes the Linux calls that the keeper needs. The keeper cannot import psutil."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

_libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 1, 15, 36
_IN_MOVED_TO, _IN_CREATE = 0x80, 0x100


def become_subreaper() -> None:
    """Makes this process adopt every descendant that loses its parent."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_on_parent_death(signum: int) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, int(signum), 0, 0, 0)


@contextlib.contextmanager
def children_are_killed_first(enabled: bool) -> Iterator[None]:
    """Makes the kernel's OOM killer prefer the processes that are spawned in this block."""
    path, before = "/proc/self/oom_score_adj", b""
    if enabled:
        with contextlib.suppress(OSError), open(path, "r+b", buffering=0) as file:
            before = file.read()
            file.write(b"1000")
    yield
    if before:
        with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:
            file.write(before)


def rename(title: bytes) -> None:
    """Replaces the name and command line that `ps` and `pkill` see."""
    _libc.prctl(_PR_SET_NAME, title, 0, 0, 0)
    start, end = (int(field) for field in _stat("self")[45:47])
    if end > start:  # sandboxed kernels report no addresses
        ctypes.memmove(start, title[: end - start - 1].ljust(end - start, b"\0"), end - start)


def watch_new_files(folder: str) -> int | None:
    """Returns a descriptor that is readable once a file appears, or None if inotify fails."""
    fd: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if fd < 0:
        return None
    _libc.inotify_add_watch(fd, os.fsencode(folder), _IN_CREATE | _IN_MOVED_TO)
    return fd


def parents() -> dict[int, int]:
    """Maps the pid of every process to the pid of its parent."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            found[int(name)] = int(_stat(name)[1])
    return found


def descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in parents().items():
        children.setdefault(parent, []).append(pid)
    found = children.pop(root, [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def _stat(pid: str) -> list[bytes]:
    """Returns the fields of /proc/PID/stat after the name, which may contain spaces and `)`."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()
