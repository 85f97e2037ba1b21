"""Writes output from a queue, so that a slow, stuck or closed reader never blocks us."""

import array
import collections
import contextlib
import fcntl
import os
import select
import stat
import termios
import threading
import time
from collections.abc import Callable

PIPE_BYTES = 1 << 20
_QUEUE_BYTES = 4 << 20
_MESSAGE_RESERVE_BYTES = 256 << 10
_STUCK_AFTER_S = 1.0
_ERASE_LINE = b"\x1b[K"


def widen(fd: int) -> None:
    """Enlarges a pipe, since the default size needs sixteen times as many system calls."""
    with contextlib.suppress(OSError):
        if fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ) < PIPE_BYTES:
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


class Sink:
    def __init__(self, fd: int, on_loss: Callable[[int], None]) -> None:
        widen(fd)
        self._fd = fd
        self._mode = os.fstat(fd).st_mode
        self._on_loss = on_loss
        self._queue: collections.deque[bytes] = collections.deque()
        self._changed = threading.Condition()
        self._queued_bytes = self._lost_bytes = 0
        self._progressed = time.monotonic()
        self._mid_line = self._closed = self._shows_line = False
        threading.Thread(target=self._write_queue, name=f"sink-{fd}", daemon=True).start()

    def relay(self, data: bytes) -> None:
        """Queues the engine's output. A slow reader slows the engine; a stuck one loses output."""
        with self._changed:
            if self._wait(lambda: self._queued_bytes < _QUEUE_BYTES):
                self._append(data)
            else:
                self._lost_bytes += len(data)

    def say(self, line: bytes) -> None:
        """Queues one of our messages on a line of its own. It never waits."""
        with self._changed:
            if self._queued_bytes < 2 * _QUEUE_BYTES + _MESSAGE_RESERVE_BYTES:
                self._append(b"\n" * self._mid_line + line)

    def show(self, line: bytes) -> None:
        """Queues a line that the next output erases. The engine's unfinished line is kept."""
        with self._changed:
            if (line and not (self._mid_line or self._queued_bytes)) or (
                self._shows_line and not line
            ):
                self._append(line + b"\r")
                self._mid_line, self._shows_line = False, bool(line)

    def flush(self, give_up: Callable[[], bool]) -> int:
        """Waits while the reader keeps reading, and returns how many bytes it never received."""
        with self._changed:
            self._wait(lambda: not self._queued_bytes or give_up())
            lost, self._lost_bytes = self._lost_bytes + self._queued_bytes, 0
            return lost

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _wait(self, done: Callable[[], bool]) -> bool:
        while not done():
            if time.monotonic() - self._progressed > _STUCK_AFTER_S:
                # After Ctrl-Z the writer also looks stuck, so it gets a moment to run first.
                seen = self._progressed
                if self._lost_bytes or not self._changed.wait(0.1) or seen == self._progressed:
                    return done()
            self._changed.wait(0.05)
        return True

    def _append(self, data: bytes) -> None:
        if self._shows_line:
            data, self._shows_line = _ERASE_LINE + data, False
        if not self._queued_bytes:
            self._progressed = time.monotonic()
        self._queue.append(data)
        self._queued_bytes += len(data)
        self._mid_line = not data.endswith(b"\n")
        self._changed.notify_all()

    def _write_queue(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closed)
                if self._closed:
                    return
                data = memoryview(self._queue.popleft())
            while data:
                written = self._write(data)
                with self._changed:
                    done = len(data) if written is None else written
                    self._lost_bytes += done if written is None else 0
                    self._queued_bytes -= done
                    self._progressed = time.monotonic()
                    self._changed.notify_all()
                data = data[done:]
            with self._changed:
                recovered = written is not None and not self._queued_bytes
                lost = self._lost_bytes if recovered else 0
                self._lost_bytes -= lost
            if lost:
                self._on_loss(lost)

    def _write(self, data: memoryview) -> int | None:
        """Returns the number of bytes written, or None if the destination is closed or full."""
        while True:
            try:
                return os.write(self._fd, data[: self._room_bytes()])
            except BlockingIOError:
                select.select([], [self._fd], [])
            except OSError:
                return None

    def _room_bytes(self) -> int:
        """Returns how much to write at once. A larger write would hide a slow reader's progress."""
        if stat.S_ISREG(self._mode):
            return _QUEUE_BYTES
        if stat.S_ISFIFO(self._mode):
            unread = array.array("i", [0])
            fcntl.ioctl(self._fd, termios.FIONREAD, unread)
            return max(select.PIPE_BUF, fcntl.fcntl(self._fd, fcntl.F_GETPIPE_SZ) - unread[0])
        return 4 * select.PIPE_BUF
