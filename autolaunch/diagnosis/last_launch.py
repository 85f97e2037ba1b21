"""Finds the last attempt in a saved log, and skips most of a crash loop on the way."""

import itertools
from collections.abc import Iterable

from autolaunch.diagnosis.rules import Index
from autolaunch.diagnosis.scanner import Scanner

_WINDOW_CHUNKS, _END_CHUNKS = 16, 2
# A scanner that starts in mid-attempt may mistake one line of it for the start of the next.
_RESTARTS_TO_BE_SURE = 2


def scan(chunks: Iterable[bytes], index: Index) -> Scanner:
    """Scan the log. If several attempts start near the end of a window, skip the rest of it."""
    scanner, rest = Scanner(index, several_launches=True), iter(chunks)
    while window := list(itertools.islice(rest, _WINDOW_CHUNKS)):
        late = _feed(Scanner(index, several_launches=True), window[_WINDOW_CHUNKS - _END_CHUNKS :])
        scanner = late if late.relaunches >= _RESTARTS_TO_BE_SURE else _feed(scanner, window)
        window.clear()
    scanner.end()
    return scanner


def _feed(scanner: Scanner, chunks: Iterable[bytes]) -> Scanner:
    for chunk in chunks:
        scanner.feed(0, chunk)
    return scanner
