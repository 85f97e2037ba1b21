"""Holds a serving engine's output until there is time to scan it.

Output can be relayed a hundred times faster than it is scanned. In a flood, this keeps only what
can explain a crash: the latest text of each stream, and the text around every traceback.
"""

import collections
import itertools

from autolaunch.core.units import MIB

_WINDOW_BYTES = MIB
_TRACEBACK = b"Traceback (most recent call last)"


class Backlog:
    def __init__(self) -> None:
        self._held: dict[int, collections.deque[tuple[int, int, bytes]]] = {}
        self._held_bytes: collections.Counter[int] = collections.Counter()
        self._due_bytes: collections.Counter[int] = collections.Counter()
        self._numbers = itertools.count()

    def add(self, stream: int, lines: bytes) -> bool:
        """Returns whether to scan now, before the text around a traceback is dropped."""
        held = self._held.setdefault(stream, collections.deque())
        while held and self._held_bytes[stream] - len(held[0][2]) >= _WINDOW_BYTES:
            self._held_bytes[stream] -= len(held.popleft()[2])
        held.append((next(self._numbers), stream, lines))
        self._held_bytes[stream] += len(lines)
        due_bytes = self._due_bytes[stream]
        self._due_bytes[stream] = _WINDOW_BYTES if _TRACEBACK in lines else due_bytes - len(lines)
        return max(due_bytes, self._due_bytes[stream]) > 0

    def take(self) -> list[tuple[int, bytes]]:
        """Removes and returns each piece of text with its stream, in the order of arrival."""
        entries = sorted(itertools.chain(*self._held.values()))
        self._held.clear()
        self._held_bytes.clear()
        return [(stream, lines) for _, stream, lines in entries]
