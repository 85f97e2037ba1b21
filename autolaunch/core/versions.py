"""Parses engine versions, and compares them with the ranges in profiles."""

import functools
import re

Version = tuple[int, ...]
PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
CONDITION = re.compile(r"(>=|<)(\d+(?:\.\d+)*)")


@functools.lru_cache
def parse(text: str | None) -> Version | None:
    """Returns None for a missing version, or an untagged build's placeholder such as 0.1.dev1."""
    match = re.match(r"v?(\d{1,9}\.\d{1,9}(?:\.\d{1,9})?)", text or "")
    version = _padded(match[1]) if match else ()
    return version if version >= (0, 2) else None


@functools.lru_cache(4096)  # an estimate looks up dozens of defaults, and `size` makes thousands
def within(version: Version | None, conditions: str) -> bool:
    """Returns whether every `>=X` and `<Y` holds. An unknown version meets no condition."""
    return all(
        version is not None and (version >= _padded(bound)) == (operator == ">=")
        for operator, bound in CONDITION.findall(conditions)
    )


def _padded(text: str) -> Version:
    return (*map(int, text.split(".")), 0, 0)[:3]
