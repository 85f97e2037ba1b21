"""Tells the output of a start-up that moves on from output that only repeats itself."""

import re

# A line's shape is its letters from g on, so that neither numbers nor hexadecimal ids count.
_NOT_IN_A_SHAPE = bytes(set(range(256)) - set(b"\nghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ"))
_STEPS = re.compile(rb"(?<![\d./:])(\d{1,12})(?: ?/ ?| of )(\d{1,12})(?![\d./:])")
_PERCENT = re.compile(rb"(?<![\d.])(\d{1,3}(?:\.\d{1,6})?) ?%")
_MOST_REMEMBERED = 20_000
_LAST_LINES, _LONGEST_BAR_BYTES = 16, 1024


class Novelty:
    def __init__(self) -> None:
        self._shapes: set[int] = set()
        self._furthest: dict[tuple[int, bytes], float] = {}

    def is_new(self, text: bytes) -> bool:
        """Takes in whole lines. Returns whether one has a new shape, or a bar has gone further."""
        if len(self._shapes) + len(self._furthest) > _MOST_REMEMBERED:
            self._shapes, self._furthest = set(), {}
        known = len(self._shapes)
        self._shapes.update(map(hash, text.translate(None, _NOT_IN_A_SHAPE).split(b"\n")))
        advanced = [self._advances(line) for line in text.rsplit(b"\n", _LAST_LINES)[-_LAST_LINES:]]
        return len(self._shapes) > known or any(advanced)

    def _advances(self, line: bytes) -> bool:
        """A bar that is redrawn with only a later time, or a count of retries, does not advance."""
        line = line[-_LONGEST_BAR_BYTES:]
        steps = [(done, total) for done, total in _STEPS.findall(line) if int(done) <= int(total)]
        shares = [(done, b"%") for done in _PERCENT.findall(line)]
        shape, advances = hash(line.translate(None, _NOT_IN_A_SHAPE)), False
        for done, total in [*steps[-1:], *shares[:1]]:
            furthest = self._furthest.get((shape, total), 0)
            advances |= float(done) > furthest
            # Another bar of the same name begins, as for a draft model.
            begins = float(done) == 0 and (total != b"%" or b"%|" in line)
            self._furthest[shape, total] = 0 if begins else max(furthest, float(done))
        return advances
