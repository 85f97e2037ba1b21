"""What each engine has renamed, reshaped or removed, read from profiles/migrations/."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from autolaunch import profiles
from autolaunch.core.edit import Cost

KINDS = ("switch", "flag", "list", "key", "variable")
"""A `switch` takes no word, a `flag` one, and a `list` several. A `key` is inside a JSON value."""
PLACEHOLDER = re.compile(r"\{(\w+|--[\w-]+)\}")


@dataclass(frozen=True)
class Entry:
    """What becomes of one flag, key or variable. docs/upgrades.md describes each field."""

    old: str
    kind: str | None
    """One of KINDS, or None for a renamed flag, whose words stay as they are."""
    versions: str | None = None
    value: str | None = None
    when: tuple[str, ...] = ()
    rename: str | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    remove: tuple[str, ...] = ()
    convert: str | None = None
    cost: Cost = Cost.NONE
    note: str | None = None
    ignored: bool = False
    still_parsed: bool = False

    @property
    def successors(self) -> list[str]:
        return [*filter(None, [self.rename]), *self.set]

    @property
    def is_about_a_value(self) -> bool:
        """Whether the engine may still have the flag, and objects only to what follows it."""
        return self.value is not None or self.kind == "key"


def entries(engine: str) -> Sequence[Entry]:
    """The user's own come first. Of those that fit a command, the first one applies."""
    return _entries_for(profiles.engine(engine))


@functools.cache
def _entries_for(profile: profiles.Profile) -> Sequence[Entry]:
    """Where the engine took `--no-X` for a switch X that is gone, that has an entry too."""
    table = from_rows(profiles.read(f"migrations/{profile.name}")["migrations"])
    negated = (entry for entry in table if entry.kind == "switch")
    negations = [Entry(f"--no-{entry.old[2:]}", "switch", entry.versions) for entry in negated]
    return table + negations if profile.data["syntax"].get("negations") else table


def from_rows(rows: list[Mapping[str, Any]]) -> list[Entry]:
    return [entry for row in rows for entry in _entries_of(row)]


def _entries_of(row: Mapping[str, Any]) -> Iterator[Entry]:
    shared = {k: v for k, v in row.items() if k not in (*KINDS, "renamed", "becomes")}
    shared |= {key: _listed(row.get(key, ())) for key in ("when", "remove")}
    shared["cost"] = Cost(row.get("cost", "none"))
    settings = shared.pop("set", {})
    for kind in KINDS:
        for name in _listed(row.get(kind, ())):
            changed = {name: row["becomes"]} if "becomes" in row else {}
            yield Entry(name, kind, set=settings | changed, **shared)
    for old, new in row.get("renamed", {}).items():
        is_flag = old.startswith("-")
        if is_flag == new.startswith("-") and "." not in old + new:
            yield Entry(old, None if is_flag else "variable", rename=new, **shared)
        else:
            kind = "key" if "." in old else "flag" if is_flag else "variable"
            yield Entry(old, kind, set={new: "{value}"}, **shared)


def _listed(names: Any) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
