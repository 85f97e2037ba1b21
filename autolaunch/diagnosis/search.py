"""Finds the few lines of a text that hold the literal of a rule."""

import bisect
import functools
import re
import string
from collections.abc import Iterator

from autolaunch.diagnosis.lines import LONGEST_LINE_BYTES
from autolaunch.diagnosis.rules import Index, Rule

_WORTH_SIFTING_BYTES = 16 << 10
_LONG_WORD = 8
_DIGITS = string.digits.encode()
_WORD_BYTES = f"{string.ascii_letters}_\n".encode()
_WORDS_ONLY = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256))


def matching(text: bytes, index: Index) -> Iterator[tuple[int, int, str, list[Rule]]]:
    """Yield the start, end, text and rules of each line that holds a literal, in order.

    Where consecutive lines only show that requests are served, just the first is yielded.
    """
    found: dict[int, list[Rule]] = {}
    routine = []
    for literal in _sifted(text, index) if len(text) > _WORTH_SIFTING_BYTES else index:
        at, rules = text.find(literal), index[literal]
        if at >= 0 and rules and all(rule.routine for rule in rules):
            routine.append(literal)
            continue
        while at >= 0:
            end = text.index(b"\n", at)
            found.setdefault(end, []).extend(rules)
            at = text.find(literal, end)
    notable = [*sorted(found), len(text)]
    for literal in routine:
        for end in _first_of_each_run(text, literal, index[literal], notable):
            found.setdefault(end, []).extend(index[literal])
    for end in sorted(found):
        start, line = _line(text, end)
        yield start, end, line, [rule for rule in found[end] if rule.applies(line)]


def _first_of_each_run(
    text: bytes, literal: bytes, rules: list[Rule], notable: list[int]
) -> Iterator[int]:
    at = text.find(literal)
    while at >= 0:
        resume = end = text.index(b"\n", at)
        line = _line(text, end)[1]
        if any(rule.applies(line) for rule in rules):
            yield end
            resume = max(end, text.rfind(b"\n", 0, notable[bisect.bisect_left(notable, end)]))
        at = text.find(literal, resume)


def _line(text: bytes, end: int) -> tuple[int, str]:
    start = text.rfind(b"\n", 0, end) + 1
    return start, text[start : min(end, start + LONGEST_LINE_BYTES)].decode(errors="replace")


def _sifted(text: bytes, index: Index) -> Iterator[bytes]:
    """Yield the literals whose words all occur. This is fast, as a log has few distinct words."""
    for literal, rules in index.items():
        if rules and rules[0].section == "quotes" and not (rules[0].match or rules[0].unless):
            # Clients' prompts add many distinct words, and lines that quote them are ignored.
            text = re.sub(b"(%b).*" % re.escape(literal), lambda match: match[1], text)
    shapes = set(text.translate(_WORDS_ONLY, _DIGITS).split(b"\n"))
    words = set(b" ".join(shapes).split())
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
