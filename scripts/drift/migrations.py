"""Holds the table of migrations against a release, and finds the flags that it has lost."""

import ast
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from autolaunch.core import versions
from autolaunch.core.versions import Version
from autolaunch.discovery import engine_flags
from autolaunch.profiles import Profile, migration_table
from autolaunch.profiles.migration_table import Entry
from drift.release import File, among

_FLAG = re.compile(r"--[a-z][a-z0-9-]+[a-z0-9]")
_HEADER = (
    "# Each flag, under the first release that has it. `check-profiles --record` adds to this.\n"
)


class Migrations:
    def __init__(
        self,
        known: Profile,
        data: Mapping[str, Any],
        origins: Mapping[str, Any],
        version: Version,
        files: list[File],
    ) -> None:
        self.known, self.origins, self.version, self.files = known, origins, version, files
        self.entries = [
            entry
            for entry in migration_table.from_rows(data["migrations"])
            if entry.versions and versions.within(version, entry.versions)
        ]
        parsers = [
            file for file in files if among(file.path, data.get("declared_in", origins["parsers"]))
        ]
        self.compiled = [file.data for file in parsers if file.compiled]
        self.flags: set[str] = set(origins.get("undeclared_flags", ()))
        for file in parsers:
            if file.path.endswith(".py"):
                self.flags |= engine_flags.declared(file.data, data.get("field_classes", ()))
            else:
                self.flags |= set(filter(_FLAG.fullmatch, file.strings))

    def findings(self, history: Mapping[str, list[str]]) -> Iterator[tuple[str, bool]]:
        """Yields each claim that was checked, and whether it holds."""
        listed = {entry.old for entry in self.entries}
        gone = {entry.old for entry in self.entries if entry.value is None}
        for first, names in history.items():
            if versions.within(self.version, f">={first}"):
                for name in names:
                    if not (self._has(name) or self._is_abbreviation(name)):
                        yield f"{name} (of {first}) is lost, and not in the table", name in listed
        for entry in self.entries:
            yield from self._old_name(entry)
            for name in entry.successors:
                # A successor that is lost in its turn is followed by its own entry.
                has = name in gone or name == entry.old or self._has_successor(name)
                yield f"{entry.old} has the successor {name}, which is missing", has

    def _old_name(self, entry: Entry) -> Iterator[tuple[str, bool]]:
        if entry.kind == "variable" and entry.ignored:
            yield f"{entry.old} is marked as ignored, but is still read", not self._uses(entry.old)
        elif entry.kind != "variable" and not (entry.is_about_a_value or entry.ignored):
            is_parsed = self._is_abbreviation(entry.old) or bool(
                self.compiled and self._has(entry.old)
            )
            has = (self._has(entry.old) and not self.compiled) or (
                is_parsed and not entry.still_parsed
            )
            yield f"{entry.old} is marked as rejected, but is still there", not has

    def _has(self, name: str) -> bool:
        opposite = name.replace("--disable-", "--enable-")
        if opposite in self.flags and versions.within(
            self.version, self.origins.get("opposites", "<0")
        ):
            return True
        if self.known.data.get("syntax", {}).get("negations") and name.startswith("--no-"):
            name = name if name in self.flags else "--" + name.removeprefix("--no-")
        # A linker keeps a string that ends a longer one only once.
        return name in self.flags or any(f"{name}\0".encode() in data for data in self.compiled)

    def _is_abbreviation(self, name: str) -> bool:
        if not (self.known.data.get("syntax", {}).get("abbreviations") and name.startswith("--")):
            return False
        return sum(flag.startswith(name) for flag in self.flags) == 1

    def _has_successor(self, name: str) -> bool:
        flag, *path = name.split(".")
        if not flag.startswith("-"):
            return self._uses(name)
        return self._has(flag) and all(map(self._uses, path))

    def _uses(self, name: str) -> bool:
        """Whether the code holds this word as a whole string or as a name, and not in a comment."""
        holding = (file for file in self.files if name.encode() in file.data)
        return any(name in file.strings or name in _identifiers(file) for file in holding)


def _identifiers(file: File) -> set[str]:
    return file.names | {node.arg for node in file.nodes if isinstance(node, ast.arg)}


def read_history(path: Path) -> dict[str, list[str]]:
    return yaml.safe_load(path.read_bytes()) or {}


def record(path: Path, version: str, flags: set[str]) -> None:
    """Files each flag under this version, unless an earlier one has it."""
    first = {name: one for one, names in read_history(path).items() for name in names}
    for name in flags:
        first[name] = min(first.get(name, version), version, key=_numbers)
    text = _HEADER
    for one in sorted(set(first.values()), key=_numbers):
        names = ", ".join(sorted(name for name in first if first[name] == one))
        row = f'"{one}": [{names}]'
        text += textwrap.fill(row, 100, subsequent_indent="  ", break_on_hyphens=False) + "\n"
    path.write_text(text)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]
