"""A table of numbers that processes share, and whose rows vanish with the processes.

Nothing is written. Each cell is a range of offsets in a folder, and its number is the length of a
read lock at the start of that range. So the kernel removes a row when its process dies, in any pid
namespace. Any user who can open the folder can take part, even on a read-only mount, and there is
no file that another user could replace, fill or leave behind.
"""

import errno
import fcntl
import os
import struct
import weakref
from collections.abc import Iterator
from pathlib import Path

ROWS, COLUMNS, VALUES = 1 << 21, 1 << 9, 1 << 31
_CELL = 2 * VALUES  # The gap keeps the kernel from joining the locks of two cells.
_MOST_CELLS = 10_000
# These locks belong to an open file, and not to a process. Some builds of Python lack the names.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi4x")


class LockTable:
    def __init__(self, folder: Path) -> None:
        self._fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._closer = weakref.finalize(self, os.close, self._fd)
        self._closer.atexit = False
        found = os.fstat(self._fd)
        self.folder, self.identity = folder, (found.st_dev, found.st_ino)
        _OPEN.add(self)

    def set(self, row: int, column: int, value: int | None) -> None:
        """None empties the cell. A reader sees either the old number or the new one."""
        start = (row * COLUMNS + column) * _CELL
        length = 0 if value is None else value % VALUES + 1
        if length:
            self._call(_F_OFD_SETLK, fcntl.F_RDLCK, start, length)
        self._call(_F_OFD_SETLK, fcntl.F_UNLCK, start + length, _CELL - length)

    def others(self) -> dict[int, dict[int, int]]:
        """Returns the numbers that others have set, by row and column."""
        rows: dict[int, dict[int, int]] = {}
        for cell, value in self._cells():
            rows.setdefault(cell // COLUMNS, {})[cell % COLUMNS] = value
        return rows

    def try_exclusive(self) -> bool:
        """Takes the lock that one process holds at a time. It does not hinder `set`."""
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def end_exclusive(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def close(self) -> None:
        self._fd = -1
        self._closer()

    def _cells(self) -> Iterator[tuple[int, int]]:
        """The kernel names one lock in a range, so the search goes on to both sides of it."""
        ranges = [(0, ROWS * COLUMNS)]
        for _ in range(2 * _MOST_CELLS):
            if not ranges:
                return
            first, end = ranges.pop()
            kind, start, length = self._call(
                _F_OFD_GETLK, fcntl.F_WRLCK, first * _CELL, (end - first) * _CELL
            )
            if kind == fcntl.F_UNLCK:
                continue
            cell, offset = divmod(start, _CELL)
            if offset or not 0 < length <= VALUES:
                break
            yield cell, length - 1
            ranges += [(a, b) for a, b in ((first, cell), (cell + 1, end)) if a < b]
        raise OSError(errno.ENOLCK, "another program holds locks on it")

    def _call(self, command: int, kind: int, start: int, length: int) -> tuple[int, int, int]:
        if self._fd < 0:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        answer = fcntl.fcntl(self._fd, command, _FLOCK.pack(kind, os.SEEK_SET, start, length, 0))
        kind, _, start, length, _ = _FLOCK.unpack(answer)
        return kind, start, length


_OPEN: "weakref.WeakSet[LockTable]" = weakref.WeakSet()


def _close_in_child() -> None:
    """A child that the caller of `serve()` forks would keep our rows after we have died."""
    for table in list(_OPEN):
        table.close()


os.register_at_fork(after_in_child=_close_in_child)
