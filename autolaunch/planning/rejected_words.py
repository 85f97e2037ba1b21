"""Finds the flags, values and variables that an engine's error rejects."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autolaunch import profiles

_LONGEST_LINE = 8000
_BEFORE_A_FLAG = re.compile(r" (?=--?[A-Za-z])")
_NAME_AND_VALUE = re.compile(r"([\w-]+)(?:[= ](.*))?")


class Rejected(NamedTuple):
    name: str
    value: str | None
    """None if the error does not quote it."""
    is_value: bool = False
    """The engine has the flag, and rejects only its value."""
    said: str = ""
    """The whole error, which may name a key of a JSON value."""


def find(engine: str, lines: Sequence[str]) -> list[Rejected]:
    patterns = profiles.read(f"migrations/{engine}")["rejections"]
    lines = [line[:_LONGEST_LINE].rstrip() for line in lines]
    matches = (re.search(pattern, line) for line in lines for pattern in patterns)
    said = "\n".join(lines)
    return list(dict.fromkeys(one for match in matches if match for one in _in_match(match, said)))


def _in_match(match: re.Match[str], said: str) -> Iterator[Rejected]:
    groups = match.groupdict()
    if "flag" in groups:
        for name in groups["flag"].split("/"):  # argparse lists every spelling
            yield Rejected(name, groups.get("value"), True, said)
        return
    for words in _BEFORE_A_FLAG.split(groups["words"]):
        if found := _NAME_AND_VALUE.fullmatch(words):
            yield Rejected(found[1], found[2])
