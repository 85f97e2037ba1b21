"""Finds the few lines of a text that hold the literal of a rule."""

import functools
import itertools
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from autolaunch.diagnosis import tracebacks
from autolaunch.diagnosis.lines import LONGEST_LINE_BYTES, is_warning
from autolaunch.diagnosis.rules import Index, Rule

_WORTH_SIFTING_BYTES = 16 << 10
_WORTH_CUTTING_BYTES = 512
_REMEMBERED_BYTES = 512 << 10
_LONG_WORD = 8
_DIGITS = string.digits.encode()
_AS_ZEROS = bytes.maketrans(_DIGITS, b"0" * len(_DIGITS))
_REPEAT_COUNT = re.compile(r"\{[\d,]{1,12}\}")
_WORD_BYTES = f"{string.ascii_letters}_\n".encode()
_WORDS_ONLY = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256))


class Line(NamedTuple):
    """This is a line that a rule matches or that raises an exception, and its place in a block."""

    text: str
    sections: dict[str, list[Rule]]
    raised: bool
    warning: bool
    block: bytes
    start: int
    end: int


_Meaning = tuple[dict[str, list[Rule]], bool, bool]


class Search:
    """Searches by shape: a line without its digits. A log has few shapes, however long it is."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._shapes = {literal: literal.translate(None, _DIGITS) for literal in index}
        self._routine = {
            literal
            for literal, rules in index.items()
            if rules and all(rule.routine for rule in rules)
        }
        quotes = {
            literal: [rule for rule in rules if rule.section == "quotes"]
            for literal, rules in index.items()
            if b"autolaunch" not in literal
        }
        self.client_quotes = {rule for rules in quotes.values() for rule in rules}
        """These rules mark the lines that repeat a client's text."""
        self._prompts = {
            literal: {"quotes": rules}
            for literal, rules in quotes.items()
            if any(not (rule.match or rule.unless) for rule in rules)
        }
        self._literals: dict[bytes, tuple[bytes, ...]] = {}
        self._meanings: dict[tuple[bytes, ...], _Meaning | None] = {}
        self._remembered_bytes = 0

    def matching(self, text: bytes) -> Iterator[Line]:
        """Yield the lines that are worth reading, in order.

        Where consecutive lines only show that requests are served, just the first is yielded.
        """
        candidates = self._candidates(text)
        if not any(candidates):
            return
        rows, serving = text.split(b"\n"), False
        lengths = itertools.accumulate(map(len, rows))
        for at, row, length, literals in itertools.compress(
            zip(itertools.count(), rows, lengths, candidates), candidates
        ):
            routine = self._routine.issuperset(literals)
            if routine and serving:
                continue
            end = length + at
            if not self._prompts.keys().isdisjoint(literals) and (
                quote := next((s for one, s in self._prompts.items() if one in row), None)
            ):
                yield Line("", quote, False, False, text, end - len(row), end)
            elif meaning := self._meaning(row[:LONGEST_LINE_BYTES], literals):
                serving = routine
                line = row[:LONGEST_LINE_BYTES].decode(errors="replace")
                yield Line(line, *meaning, text, end - len(row), end)

    def _meaning(self, row: bytes, literals: tuple[bytes, ...]) -> _Meaning | None:
        """Return the line's rules by section, whether it raises, and whether it only warns."""
        held = [literal for literal in literals if literal in row]
        key = (row.translate(_AS_ZEROS), *held)
        if key in self._meanings:
            return self._meanings[key]
        line, sections = row.decode(errors="replace"), dict[str, list[Rule]]()
        for rule in (rule for one in held for rule in self._index[one]):
            if rule.applies(line):
                sections.setdefault(rule.section, []).append(rule)
        raised = tracebacks.is_raised(line)
        joins = tracebacks.HEADER in line or tracebacks.CHAINED in line
        meaning = (sections, raised, is_warning(line)) if sections or raised or joins else None
        if not any(_names_a_digit(rule) for one in held for rule in self._index[one]):
            self._meanings[key] = meaning
            self._remembered_bytes += len(row)
        return meaning

    def _candidates(self, text: bytes) -> list[tuple[bytes, ...]]:
        """Return, for each line, the literals that it holds if digits are ignored."""
        if len(text) > _WORTH_CUTTING_BYTES:
            # Every prompt of a client has a new shape, and lines that quote one are ignored.
            for prompt in self._prompts:
                text = re.sub(b"(%b).*" % re.escape(prompt), lambda match: match[1], text)
        shapes = text.translate(None, _DIGITS).split(b"\n")
        if self._remembered_bytes > _REMEMBERED_BYTES:
            self._literals, self._meanings, self._remembered_bytes = {}, {}, 0
        if new := set(shapes).difference(self._literals):
            self._learn(new)
        return list(map(self._literals.__getitem__, shapes))

    def _learn(self, shapes: set[bytes]) -> None:
        text = b"\n".join([*shapes, b""])
        self._literals.update(dict.fromkeys(shapes, ()))
        self._remembered_bytes += len(text)
        sifting = len(text) > _WORTH_SIFTING_BYTES
        for literal in _sifted(text, self._index) if sifting else self._index:
            wanted = self._shapes[literal]
            at = text.find(wanted)
            while 0 <= at < len(text):
                end = text.index(b"\n", at)
                self._literals[text[text.rfind(b"\n", 0, at) + 1 : end]] += (literal,)
                at = text.find(wanted, end + 1)


@functools.cache
def _names_a_digit(rule: Rule) -> bool:
    """Tell whether the rule's patterns can tell apart lines that differ only in their digits."""
    return bool(re.search(r"\d", _REPEAT_COUNT.sub("", f"{rule.match} {rule.unless}")))


def _sifted(text: bytes, index: Index) -> Iterator[bytes]:
    """Yield the literals whose words all occur. This is fast, as a log has few distinct words."""
    words = set(text.translate(_WORDS_ONLY).split())
    every, long = b" ".join(words), b" ".join(w for w in words if len(w) >= _LONG_WORD)
    for literal in index:
        whole, part = _words_of(literal)
        if whole <= words and part in (long if len(part) >= _LONG_WORD else every):
            yield literal


@functools.cache
def _words_of(literal: bytes) -> tuple[frozenset[bytes], bytes]:
    """Return the inner words, and the longer outer word, which may be part of a longer one."""
    words = literal.translate(_WORDS_ONLY, _DIGITS).replace(b"\n", b" ").split(b" ")
    return frozenset(filter(None, words[1:-1])), max(words[0], words[-1], key=len)
