"""Removes the shared memory files and Unix sockets that a killed engine leaves behind.

A file is ours only if it appeared after the engine started and a process of our tree had it open.
Files are identified by inode, since a semaphore is mapped under one name and linked under another,
and another process can reuse a name. The keeper imports this, so it uses only the standard library.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterable

SHM = "/dev/shm"
_NAMED_AFTER_PID = re.compile(r"(?:__KMP_REGISTERED_LIB|torch)_(\d+)_")


class Leftovers:
    def __init__(self, socket_path: str | None = None) -> None:
        self.files: dict[str, int] = {}
        self._older = set(_shm_files().values())
        self._inherited = _held_by([os.getpid()])[1]
        self._pids: set[int] = set()
        self._bound: set[str] = set()
        # The engine can bind this and die between two scans.
        self._socket = socket_path if socket_path and not os.path.lexists(socket_path) else None

    def has_new_files(self) -> bool:
        """Returns whether a file has appeared that may be ours. It is much cheaper than `note`."""
        before, self._bound = self._bound, set(_unix_sockets().values())
        untracked = _shm_files().items() - self.files.items()
        return not (self._bound <= before and all(inode in self._older for _, inode in untracked))

    def note(self, pids: Iterable[int]) -> dict[str, int]:
        """Tracks the files that these processes have open, and returns those that are new."""
        pids = list(pids)
        self._pids.update(pids)
        present = _shm_files()
        fresh = {path: inode for path, inode in present.items() if inode not in self._older}
        held, sockets = _held_by(pids, maps=bool(fresh.items() - self.files.items()))
        found = {
            path: inode
            for path, inode in fresh.items()
            if inode in held or self._is_named_after_our_pid(path)
        }
        bound = {path for key, path in _unix_sockets().items() if key in sockets - self._inherited}
        for path in bound | ({self._socket} if self._socket else set()):
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK((status := os.lstat(path)).st_mode):
                    found[path] = status.st_ino
        new = dict(found.items() - self.files.items())
        self.files = self._remaining() | found
        return new

    def adopt(self, path: str, inode: int) -> None:
        """Tracks a file that the keeper reported, in case the keeper is killed."""
        self.files = self._remaining() | {path: inode}

    def remove(self) -> None:
        """Removes the tracked files that no process uses. Call it after the tree has exited."""
        self.note([])
        if not self.files:
            return
        everyone = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        in_use, _ = _held_by(everyone, readers=True)
        listening = {os.path.abspath(path) for path in _unix_sockets().values()}
        for path, inode in self.files.items():
            unused = os.path.abspath(path) not in listening and inode not in in_use
            with contextlib.suppress(OSError):
                if unused and os.lstat(path).st_ino == inode:
                    os.unlink(path)

    def _remaining(self) -> dict[str, int]:
        return {path: inode for path, inode in self.files.items() if os.path.lexists(path)}

    def _is_named_after_our_pid(self, path: str) -> bool:
        """OpenMP and torch close some of their files at once, but name them after the process."""
        match = _NAMED_AFTER_PID.match(os.path.basename(path))
        return match is not None and int(match[1]) in self._pids


def _shm_files() -> dict[str, int]:
    try:
        with os.scandir(SHM) as entries:
            return {e.path: e.inode() for e in entries if e.is_file(follow_symlinks=False)}
    except OSError:
        return {}


def _held_by(
    pids: list[int], maps: bool = True, readers: bool = False
) -> tuple[set[int], set[str]]:
    """Returns the inodes in /dev/shm that these processes can write to, and their sockets."""
    inodes, sockets = set(), set()
    folder = os.path.realpath(SHM) + "/"
    for pid in pids:
        with contextlib.suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    target = os.readlink(link := f"/proc/{pid}/fd/{fd}")
                    if target.startswith("socket:["):
                        sockets.add(target[8:-1])
                    elif target.startswith(folder) and (
                        readers or os.lstat(link).st_mode & stat.S_IWUSR
                    ):
                        inodes.add(os.stat(link).st_ino)
            if maps:
                with open(f"/proc/{pid}/maps", errors="replace") as file:
                    mapped = [line.split() for line in file if folder in line]
                inodes.update(int(m[4]) for m in mapped if readers or m[1] == "rw-s")
    return inodes, sockets


def _unix_sockets() -> dict[str, str]:
    """Maps the inode number of every bound Unix socket to its path."""
    try:
        with open("/proc/net/unix", errors="surrogateescape") as file:
            rows = [line.rstrip("\n").split(None, 7) for line in file][1:]
    except OSError:
        return {}
    return {row[6]: row[7] for row in rows if len(row) == 8 and not row[7].startswith("@")}
