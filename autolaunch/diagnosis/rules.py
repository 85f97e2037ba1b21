"""A profile's messages, indexed by the literal that each one looks for first."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from autolaunch import profiles

LISTS = (
    "quotes",
    "launches",
    "restarts",
    "measurements",
    "repeats",
    "preemptions",
    "holds",
    "addresses",
    "shutdowns",
    "harmless",
    "caught",
    "recoveries",
    "crashes",
    "wrappers",
)
GROUPS = ("phases", "frames", "causes")


@dataclass(frozen=True, eq=False)
class Rule:
    section: str
    name: str
    order: int
    match: str | None = None
    unless: str | None = None
    raised: bool = False
    echo: bool = False
    warning: bool = False
    transient: bool = False
    host: bool = False
    lever: str | None = None
    advice: str | None = None

    @property
    def routine(self) -> bool:
        """It shows a server at work, which is no news the second time."""
        return (self.section, self.name) == ("phases", "serving")

    def applies(self, line: str) -> bool:
        return (self.match is None or re.search(self.match, line) is not None) and not (
            self.unless and re.search(self.unless, line)
        )


Index = Mapping[bytes, list[Rule]]


@functools.cache
def index(*engines: str) -> Index:
    """An engine's own rules come before the common ones, and so win on a line that both match."""
    found: dict[bytes, list[Rule]] = {}
    sources = [*(profiles.engine(name).data for name in engines), profiles.read("common")]
    entries = (entry for source in sources for entry in _entries(source))
    for order, (section, name, entry) in enumerate(entries):
        fields = dict(entry) if isinstance(entry, dict) else {"text": entry}
        text = fields.pop("text")
        rule = Rule(section, name, order, **fields)
        for literal in [text] if isinstance(text, str) else text:
            found.setdefault(literal.encode(), []).append(rule)
    for literal in (b"Error", b"Exception", b"Traceback (most recent", b"bove exception"):
        found.setdefault(literal, [])
    return found


def without(section: str, index: Index) -> Index:
    """Literals that only this section needs are no longer looked for."""
    return {
        literal: rules
        for literal, rules in index.items()
        if {rule.section for rule in rules} != {section}
    }


def _entries(source: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for section in LISTS:
        for entry in source.get(section, ()):
            yield section, "", entry
    for section in GROUPS:
        for name, entries in source.get(section, {}).items():
            for entry in entries:
                yield section, name, entry
