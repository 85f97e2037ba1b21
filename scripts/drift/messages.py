"""Whether a release can print a profile's messages."""

import functools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from autolaunch.diagnosis.rules import GROUPS, LISTS
from drift.release import HOLE, File

if sys.version_info >= (3, 11):
    from re import _parser as sre_parse  # type: ignore[attr-defined]
else:
    import sre_parse

NUMBER = re.compile(r"(-?\b\d+(?:\.\d+)?\b|(?<= )-$)")


def messages(data: Mapping[str, Any]) -> Iterator[tuple[str, str, str | None]]:
    """The section, the literal and the pattern of every message."""
    sections = [(name, data.get(name, ())) for name in (*LISTS, "variables")]
    sections += [(f"{g}.{k}", v) for g in GROUPS for k, v in data.get(g, {}).items()]
    for series in (one for group in data.get("metrics", {}).values() for one in group):
        # prometheus_client adds `_total`.
        name = series.strip('"').partition("\\{")[0].removesuffix("_total")
        yield "metrics", name.partition("(")[0], name if "(" in name else None
    for section, entries in sections:
        for entry in entries:
            entry = entry if isinstance(entry, dict) else {"text": entry}
            for text in [entry["text"]] if isinstance(entry["text"], str) else entry["text"]:
                yield section, text, entry.get("match")


def has(files: Sequence[File], section: str, text: str, pattern: str | None = None) -> bool:
    if section.startswith("frames") or re.fullmatch(r"\w+Error|\w+\.py:", text):
        return _says(files, text, where="names")
    return _says(files, text, pattern) or (
        section == "variables" and _says(files, text, where="names")
    )


def _says(
    files: Sequence[File], text: str, pattern: str | None = None, where: str = "strings"
) -> bool:
    """Whether one string holds the text, and the fixed words of the pattern too."""
    pieces = re.findall(rb"[^'\"\\{]+", "'".join(NUMBER.split(text)[::2]).encode())
    pieces = sorted((piece.removeprefix(b"in ") for piece in pieces), key=len, reverse=True)
    needs = sre_parse.parse(pattern or "")
    for file in files:
        if where == "names" and text in f"{file.path}:":
            return True
        if all(piece in file.joined for piece in pieces) and any(
            _holds(one, text) and _suits(one, needs) for one in getattr(file, where)
        ):
            return True
    return False


def _holds(string: str, text: str) -> bool:
    return bool(_with_holes(text).search(string))


@functools.cache
def _with_holes(text: str) -> re.Pattern[str]:
    parts = map(re.escape, NUMBER.split(text))
    return re.compile("".join(f"(?:{p}|{HOLE})" if i % 2 else p for i, p in enumerate(parts)))


def _suits(string: str, items: Any) -> bool:
    run = ""
    value: Any
    for kind, value in [*items, ("END", None)]:
        if str(kind) == "LITERAL":
            run += chr(value)
            continue
        if re.search("[A-Za-z]{2}", run) and not _holds(string.lower(), run.lower()):
            return False
        run = ""
        ways = (
            [value[3]] if str(kind) == "SUBPATTERN" else value[1] if str(kind) == "BRANCH" else ()
        )
        if ways and not any(_suits(string, way) for way in ways):
            return False
    return True
