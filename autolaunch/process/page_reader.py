"""Reads files into the page cache, in a process of its own that runs under `python -I -S`.

A thread would not do: a file that is open on a dead mount can keep its process from forking and
from exiting. The arguments are the folder to import from, the supervisor's pid, the most bytes to
read, and the files. The number of bytes read so far is printed after each chunk.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

_CHUNK_BYTES = 8 << 20


def main() -> None:
    supervisor, most_bytes, read_bytes = int(sys.argv[2]), int(sys.argv[3]), 0
    os.nice(19)
    with open(os.devnull, "wb") as nowhere:
        for path in sys.argv[4:]:
            with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
                for offset, size in _chunks(file.fileno()):
                    if read_bytes >= most_bytes or os.getppid() != supervisor:
                        return
                    size = min(size, most_bytes - read_bytes)
                    read_bytes += _read(file.fileno(), offset, size, nowhere.fileno())
                    print(read_bytes, flush=True)


def _chunks(fd: int) -> Iterator[tuple[int, int]]:
    """Yields offsets and sizes. Holes are passed over, since nothing of them is on the disk."""
    end, size = 0, os.fstat(fd).st_size
    while end < size:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
            end = os.lseek(fd, start, os.SEEK_HOLE)
        except OSError as error:
            if error.errno == errno.ENXIO:  # only a hole is left
                return
            start, end = end, size
        for offset in range(start, end, _CHUNK_BYTES):
            yield offset, min(_CHUNK_BYTES, end - offset)


def _read(fd: int, offset: int, size: int, nowhere: int) -> int:
    """sendfile to /dev/null copies nothing, so a file that is already cached costs little."""
    try:
        return os.sendfile(nowhere, fd, offset, size)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS):
            raise
        return len(os.pread(fd, size, offset))
