"""Sees an engine download its model, or wait for the lock of another process that does."""

import contextlib
import fcntl
import glob
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from autolaunch.engines.workload import Workload
from autolaunch.models import caches

# huggingface_hub and llama.cpp give a file one of these endings until it is complete.
_PARTIAL = (".incomplete", ".downloadInProgress")


class HeldLock(NamedTuple):
    path: Path
    holder: str
    downloaded_bytes: int
    """The size of the model's partial files, which changes while the holder is at work."""

    def __str__(self) -> str:
        return f"{self.holder} holds the download lock {self.path}"


def is_downloading(processes: Sequence[psutil.Process]) -> bool:
    """Reads only links under /proc, so a dead mount cannot block it."""
    for process in processes:
        with contextlib.suppress(OSError):
            for fd in os.listdir(f"/proc/{process.pid}/fd"):
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{process.pid}/fd/{fd}").endswith(_PARTIAL):
                        return True
    return False


def held_lock(workload: Workload, our_pids: Collection[int]) -> HeldLock | None:
    """Finds a lock on the model's download that another process holds. It can block."""
    adapter = workload.adapter
    for source in filter(None, (adapter.model_source(workload), adapter.draft_source(workload))):
        own_cache = source.cache and Path(source.cwd, caches.expand_user(source.cache, source.env))
        hubs = [Path(hub) for hub in (own_cache, caches.hub_cache(source.env)) if hub]
        repository = glob.escape("models--" + source.name.replace("/", "--"))
        # vLLM and SGLang take a lock of their own, named by a hash and the model's name.
        engines_lock = f"{'?' * 64}{glob.escape(source.name.replace('/', '-'))}.lock"
        locks = [
            *_found([Path(own_cache or source.env.get("TMPDIR") or "/tmp")], engines_lock),
            *_found(hubs, f".locks/{repository}/*.lock"),
        ]
        for path in filter(_is_locked, locks):
            if (pid := _holder_pid(path)) not in our_pids:
                partial = _found(hubs, f"{repository}/blobs/*.incomplete")
                return HeldLock(path, _name(pid), sum(map(_written_bytes, partial)))
    return None


def _found(folders: Sequence[Path], pattern: str) -> Iterator[Path]:
    for folder in folders:
        with contextlib.suppress(OSError, ValueError):
            yield from folder.glob(pattern)


def _is_locked(path: Path) -> bool:
    """Trying the lock also works across hosts. Others poll for it, so they lose nothing."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _holder_pid(path: Path) -> int | None:
    """Only the inode is compared, since overlayfs and btrfs report another device to stat."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        inode = f":{path.stat().st_ino}"
        for row in map(str.split, Path("/proc/locks").read_text().splitlines()):
            if row[1] == "FLOCK" and row[5].endswith(inode) and int(row[4]) > 0:
                return int(row[4])
    return None


def _name(pid: int | None) -> str:
    with contextlib.suppress(psutil.Error):
        if pid:
            return f"pid {pid} ({psutil.Process(pid).name()})"
    return "a process in another container or on another host"


def _written_bytes(path: Path) -> int:
    """A parallel download sets the file's size first, and then fills it."""
    with contextlib.suppress(OSError):
        found = path.stat()
        return found.st_size + found.st_blocks * 512
    return 0
