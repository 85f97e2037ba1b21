"""A profile's messages, indexed by the literal that each one looks for first."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autolaunch import profiles
from autolaunch.core.edit import Cost
from autolaunch.core.fix import Fix, fill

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
_PLAIN_TOKEN = re.compile(r"[A-Za-z0-9._][A-Za-z0-9._-]{0,99}")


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
    fixes: Sequence[Any] = ()
    """They are kept as the profile has them, since few are ever needed."""
    engine: str | None = None

    @property
    def routine(self) -> bool:
        """It shows a server at work, which is no news the second time."""
        return (self.section, self.name) == ("phases", "serving")

    def applies(self, line: str) -> bool:
        return (self.match is None or re.search(self.match, line) is not None) and not (
            self.unless and re.search(self.unless, line)
        )

    def advice_for(self, line: str) -> str | None:
        """Returns None if the advice needs a value that the line does not give."""
        values, lacking = self._captured(line)
        if self.advice is None or any(f"{{{name}}}" in self.advice for name in lacking):
            return None
        return fill(self.advice, values)

    def fixes_for(self, line: str) -> tuple[Fix, ...]:
        """A fix that needs a value which the line does not give is left out."""
        values, lacking = self._captured(line)
        fixes = _parsed(self.fixes, self.engine)
        return tuple(fix.filled(values) for fix in fixes if fix.placeholders.isdisjoint(lacking))

    def _captured(self, line: str) -> tuple[dict[str, str], set[str]]:
        """Returns the values of the named groups, and the names of those that have none.

        Anyone who can write to the log chooses these values, so only a plain token is taken.
        """
        pattern = re.compile(self.match or "")
        groups = match.groupdict("") if (match := pattern.search(line)) else {}
        values = {name: text for name, text in groups.items() if _PLAIN_TOKEN.fullmatch(text)}
        return values, pattern.groupindex.keys() - values.keys()


Index = Mapping[bytes, list[Rule]]


@functools.cache
def index(*engines: str) -> Index:
    """An engine's own rules come before the common ones, and so win on a line that both match."""
    found: dict[bytes, list[Rule]] = {}
    entries = ((one, *entry) for one, source in _sources(engines) for entry in _entries(source))
    for order, (engine, section, name, entry) in enumerate(entries):
        fields = dict(entry) if isinstance(entry, dict) else {"text": entry}
        text = fields.pop("text")
        rule = Rule(section, name, order, engine=engine, **fields)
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


def hang_fixes(engine: str, phase: str | None) -> tuple[Fix, ...]:
    """Returns the fixes for a hang in this phase that no line explains."""
    return tuple(
        fix
        for name, source in _sources([engine])
        for fix in _parsed(source.get("hangs", {}).get(phase, ()), name)
    )


def _parsed(entries: Iterable[Any], engine: str | None) -> Iterator[Fix]:
    """A list may stand among the entries, so that several rules can share it by a YAML alias."""
    for entry in entries:
        if isinstance(entry, list):
            yield from _parsed(entry, engine)
            continue
        fields = {"engines": [engine] if engine else [], **entry, "cost": Cost(entry["cost"])}
        for key, value in fields.items():
            if isinstance(value, dict):
                fields[key] = tuple((k, v if v is True else str(v)) for k, v in value.items())
            elif isinstance(value, list):
                fields[key] = tuple(value)
        yield Fix(**fields)


def _sources(engines: Iterable[str]) -> list[tuple[str | None, Mapping[str, Any]]]:
    own = ((name, profiles.engine(name).data) for name in engines)
    return [*own, (None, profiles.read("common"))]


def _entries(source: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for section in LISTS:
        for entry in source.get(section, ()):
            yield section, "", entry
    for section in GROUPS:
        for name, entries in source.get(section, {}).items():
            for entry in entries:
                yield section, name, entry
