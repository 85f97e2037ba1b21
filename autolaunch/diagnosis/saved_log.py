"""Reads a saved log of any size: every failure in it, and the one that the diagnosis is about."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from autolaunch import profiles
from autolaunch.core.failure import Failure, UsageError
from autolaunch.diagnosis import lines, search, signs, sources, wrapping
from autolaunch.diagnosis.attempts import Attempts, Found

CHUNK_BYTES = 256 << 10
_KEPT_BYTES, _ROWS_TO_TRY = 16 << 10, 100
# These limits bound the memory that a log of any size takes.
MAX_LISTED = 1000
_MAX_SOURCES = 64
_ENOUGH_ENGINE_SIGNS = 50
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe"


@dataclass(frozen=True)
class Listed:
    """This is an entry of `failures`. Its source is None where the log names none."""

    cause: str
    line: int
    source: str | None


class Reading(NamedTuple):
    failure: Failure | None
    """This is the last failure after which no attempt of the same source came to serve."""
    engine: str | None
    version: str | None
    """This is the engine's version, as the attempt that failed, or else the last one, logged it."""
    measured: Mapping[str, float]
    """These are the measurements of the last attempt."""
    failures: list[Listed]
    omitted: int
    """This many failures from the middle of the log are missing from `failures`."""


def read(chunks: Iterable[bytes], engine: str | None = None) -> Reading:
    names = profiles.engine_names()
    if engine not in (None, *names):
        raise UsageError(f"no engine is named {engine!r}; the names are {', '.join(names)}")
    log = _Log([engine] if engine else names)
    for block in _blocks(chunks):
        log.feed(block)
    return log.end(engine)


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield whole lines, in blocks that are large enough to show the log's format."""
    buffer, pending = lines.LineBuffer(), b""
    for chunk in filter(None, chunks):
        pending += buffer.feed(chunk)
        if len(pending) >= CHUNK_BYTES:
            cut = _start_of_a_line(pending, len(pending) - _KEPT_BYTES)
            yield pending[:cut]
            pending = pending[cut:]
    yield pending + buffer.feed(b"")


def _start_of_a_line(text: bytes, after: int) -> int:
    """Find a place to cut that is not within a wrapped line or a JSON record."""
    position = text.find(b"\n", after) + 1 or len(text)
    for row in text[position:].split(b"\n", _ROWS_TO_TRY)[:-1]:
        if row[:1].strip() and lines.LINE_START.match(lines.plain(row).decode(errors="replace")):
            break
        position += len(row) + 1
    return position


@dataclass
class _Source:
    attempts: Attempts
    signs: collections.Counter[str] = field(default_factory=collections.Counter)

    @property
    def engine(self) -> str | None:
        return next((name for name, count in self.signs.most_common(1) if count), None)


class _Log:
    def __init__(self, engines: list[str]) -> None:
        self._index = signs.index(*engines)
        self._search = search.Search(self._index)
        self._engine_signs = {
            name: [
                word.encode()
                for word in (*profiles.engine(name).data["signs"], f"the engine is {name}")
            ]
            for name in engines
        }
        self._sources: dict[str | None, _Source] = {}
        self._unresolved: list[tuple[Found, str | None]] = []
        self._first: list[tuple[Listed, bool]] = []
        self._last = collections.deque[tuple[Listed, bool]](maxlen=MAX_LISTED // 2)
        self._count = 0
        self._line = 1
        self._last_writer: str | None = None

    def feed(self, block: bytes) -> None:
        if self._line == 1:
            block = block.lstrip(_BYTE_ORDER_MARKS)
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n")
        text, rows = wrapping.unwrapped(block, self._index)
        first = self._line
        self._line += block.count(b"\n")
        numbers = range(first, self._line + 1) if text is block else [first + at for at in rows]
        pieces = sources.split(sources.Piece(self._last_writer, lines.plain(text), numbers))
        for piece in sorted(pieces, key=lambda piece: piece.numbers[-1]):
            self._last_writer = piece.source
            source = self._source(piece.source)
            if source.signs.total() < _ENOUGH_ENGINE_SIGNS:
                sample = piece.text + (piece.source or "").encode(errors="replace")
                for name, words in self._engine_signs.items():
                    source.signs[name] += sum(map(sample.count, words))
            source.attempts.feed(piece)

    def end(self, engine: str | None) -> Reading:
        last = max(self._sources.values(), key=lambda source: source.signs.total())
        engines = {name for name, source in self._sources.items() if source.engine}
        for name in list(self._sources):
            self._close(name)

        def counts(source: str | None, tentative: bool) -> bool:
            """Next to an engine, a proxy or a database may log errors of its own all day."""
            return not (tentative and engines) or source in engines

        listed = [
            one for one, tentative in (*self._first, *self._last) if counts(one.source, tentative)
        ]
        omitted = self._count - len(self._first) - len(self._last)
        unresolved = [one for one in self._unresolved if counts(one[0].source, one[0].tentative)]
        found, logged = max(unresolved, key=_importance, default=(None, None))
        launch = last.attempts.scanner.launch
        return Reading(
            found.failure if found else None,
            engine or logged or last.engine,
            found.version if found else launch.version,
            launch.measured,
            sorted(listed, key=lambda one: one.line),
            omitted,
        )

    def _source(self, name: str | None) -> _Source:
        """Return the source, and keep the sources in the order in which they last wrote."""
        if name not in self._sources and len(self._sources) >= _MAX_SOURCES:
            self._close(min(self._sources, key=lambda one: bool(self._sources[one].engine)))
        known = self._sources.pop(name, None)
        self._sources[name] = known or _Source(Attempts(name, self._search, self._list))
        return self._sources[name]

    def _close(self, name: str | None) -> None:
        source = self._sources.pop(name)
        source.attempts.end()
        if found := source.attempts.unresolved:
            self._unresolved.append((found, source.engine))
            self._unresolved = sorted(self._unresolved, key=_importance)[-_MAX_SOURCES:]

    def _list(self, found: Found) -> None:
        self._count += 1
        entries = self._first if len(self._first) < MAX_LISTED // 2 else self._last
        entries.append((Listed(found.failure.cause, found.line, found.source), found.tentative))


def _importance(unresolved: tuple[Found, str | None]) -> tuple[bool, bool, int]:
    """Other services fail because the engine has, so the engine's failure is the one to explain."""
    found, engine = unresolved
    return not found.tentative, bool(engine) or found.failure.cause != "unknown", found.line
