"""Passes the engine's stdout and stderr on unchanged, and gives a copy to an observer."""

import contextlib
import os
import select
import threading
import time
from collections.abc import Callable

from autolaunch.process.control import Control
from autolaunch.process.sink import PIPE_BYTES, Sink, widen

Observer = Callable[[int, bytes], None]

_READ_BYTES = 256 << 10  # malloc gives larger blocks back to the kernel, and each page faults anew
_PARTIAL_LINE_S = 0.1
_LAST_FLUSH_S = 30.0
_LAST_OUTPUT_BYTES = 128 << 10


class Console:
    """Writes to our stdout and stderr. If both go to the same place, they share one writer."""

    def __init__(self) -> None:
        self.err = Sink(2, self._report_loss)
        shared = os.path.samestat(os.fstat(1), os.fstat(2))
        self.out = self.err if shared else Sink(1, self._report_loss)
        self.is_terminal = os.isatty(2) and os.environ.get("TERM") != "dumb"
        self.last_output = bytearray()
        """The end of the present attempt's output, both streams together."""

    def show(self, text: str) -> None:
        """Shows a line on a terminal until other output replaces it. Empty text only erases it."""
        with contextlib.suppress(OSError):
            if self.is_terminal:
                columns = os.get_terminal_size(2).columns or 80
                self.err.show(f"autolaunch: {text}"[: columns - 1].encode() if text else b"")

    def say(self, text: str) -> None:
        self.err.say(f"autolaunch: {text}\n".encode(errors="backslashreplace"))

    def close(self, control: Control) -> None:
        deadline = control.now() + _LAST_FLUSH_S
        soon = control.now() + 0.5

        def give_up() -> bool:
            return control.now() > (soon if control.hurried else deadline)

        if lost := self.out.flush(give_up):
            self._report_loss(lost)
        soon = control.now() + 0.5
        self.err.flush(give_up)
        self.out.close()
        self.err.close()

    def _report_loss(self, lost_bytes: int) -> None:
        self.say(f"dropped {lost_bytes:,} bytes of the engine's output, because nothing read them")


class Relay:
    """Reads one attempt's pipes. It passes on whole lines, so that the streams do not mix."""

    def __init__(self, console: Console, observer: Observer) -> None:
        self._console = console
        console.last_output.clear()
        self._observer: Observer | None = observer
        self._abandoned = False
        pipes = [os.pipe(), os.pipe()]
        for read_end, _ in pipes:
            widen(read_end)
        self.write_ends = [write_end for _, write_end in pipes]
        self._sinks = {pipes[0][0]: console.out, pipes[1][0]: console.err}
        self.last_read = time.monotonic()
        self.passing_on = False
        self._thread = threading.Thread(target=self._read_pipes, name="relay", daemon=True)
        self._thread.start()

    def finish(self, control: Control) -> None:
        """Reads the remaining output, with a timeout: another process may hold the pipes open."""
        earliest = control.now() + 1.0

        def done() -> bool:
            may_leave = control.hurried or self.quiet_s() > 0.5
            return self.ended or (may_leave and control.now() > earliest)

        control.wait_until(done, _LAST_FLUSH_S)
        self._abandoned = True

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive()

    def quiet_s(self) -> float:
        return 0.0 if self.passing_on else time.monotonic() - self.last_read

    def _read_pipes(self) -> None:
        partial = dict.fromkeys(self._sinks, b"")
        grew = dict.fromkeys(self._sinks, 0.0)
        buffer = bytearray(_READ_BYTES)  # os.read would shrink each block and fragment the heap
        poller = select.poll()
        for fd in partial:
            poller.register(fd, select.POLLIN)
        while partial and not self._abandoned:
            timeout_s = _PARTIAL_LINE_S if any(partial.values()) else 5.0
            readable = dict(poller.poll(timeout_s * 1000))
            for fd in list(partial):
                if fd not in readable:
                    if time.monotonic() - grew[fd] >= _PARTIAL_LINE_S:
                        self._pass_on(fd, partial[fd])
                        partial[fd] = b""
                    continue
                if not (size := os.readv(fd, [buffer])):
                    poller.unregister(fd)
                    self._pass_on(fd, partial.pop(fd))
                    self._observe(fd, b"")
                    continue
                cut = buffer.rfind(b"\n", 0, size) + 1
                cut = max(cut, buffer.rfind(b"\r", cut, size) + 1)
                if not cut and len(partial[fd]) + size > PIPE_BYTES:
                    cut = size
                if cut:
                    self._pass_on(fd, partial[fd] + memoryview(buffer)[:cut])
                    partial[fd] = b""
                partial[fd] += memoryview(buffer)[cut:size]
                grew[fd] = self.last_read = time.monotonic()
        for fd in self._sinks:
            self._pass_on(fd, partial.get(fd, b""))
            os.close(fd)

    def _pass_on(self, fd: int, data: bytes) -> None:
        if data:
            self.passing_on = True
            kept = self._console.last_output
            kept += data
            del kept[:-_LAST_OUTPUT_BYTES]
            self._observe(fd, data)
            self._sinks[fd].relay(data)
            self.passing_on = False

    def _observe(self, fd: int, data: bytes) -> None:
        try:
            if self._observer:
                self._observer(fd, data)
        except Exception as error:
            self._observer = None
            self._console.say(f"no longer reading the engine's output, after a bug: {error!r}")
