"""A serving engine's output, held until there is time to read it.

Output can be passed on a hundred times as quickly as it can be read. In a flood, only what can
tell the cause of a death is kept: each stream's latest text, and the text around every traceback.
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
        self._owed_bytes: collections.Counter[int] = collections.Counter()
        self._numbers = itertools.count()

    def add(self, stream: int, lines: bytes) -> bool:
        """Whether it must be taken now, or something that matters may be pushed out."""
        held = self._held.setdefault(stream, collections.deque())
        while held and self._held_bytes[stream] - len(held[0][2]) >= _WINDOW_BYTES:
            self._held_bytes[stream] -= len(held.popleft()[2])
        held.append((next(self._numbers), stream, lines))
        self._held_bytes[stream] += len(lines)
        owed_bytes = self._owed_bytes[stream]
        self._owed_bytes[stream] = _WINDOW_BYTES if _TRACEBACK in lines else owed_bytes - len(lines)
        return max(owed_bytes, self._owed_bytes[stream]) > 0

    def take(self) -> list[tuple[int, bytes]]:
        """Streams and their text, in the order of arrival."""
        entries = sorted(itertools.chain(*self._held.values()))
        self._held.clear()
        self._held_bytes.clear()
        return [(stream, lines) for _, stream, lines in entries]
