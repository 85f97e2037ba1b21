"""Holds each flag, default and message of a profile against a release."""

import ast
import re
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from autolaunch import profiles
from autolaunch.core import versions
from autolaunch.core.settings import SETTINGS
from autolaunch.core.versions import Version
from autolaunch.profiles import Profile
from drift.defaults import assigned
from drift.messages import has, messages
from drift.release import File, Unusable, among, read_files


class Check:
    def __init__(
        self, known: Profile, origins: Mapping[str, Any], version: Version, source: Path
    ) -> None:
        self.known, self.origins, self.version, self.source = known, origins, version, source
        self.files = read_files(source, origins["code"])
        if not self._files("parsers"):
            raise Unusable(f"{source} has none of {', '.join(origins['parsers'])}")
        self.found, self.lines = Counter[str](), list[str]()
        self.drifted = False

    def run(self, migrations: Iterable[tuple[str, bool]]) -> None:
        self._flags()
        for claim, holds in migrations:
            self._report("migration", claim, holds)
        self._defaults()
        self._messages()

    def _report(self, kind: str, what: str, present: bool, unchecked: str | None = None) -> None:
        if unchecked:
            self.lines.append(f"not checked: {kind} {what}: {unchecked}")
        elif present:
            self.found[kind] += 1
        else:
            self.lines.append(f"DRIFT: {kind} {what}")
            self.drifted = True

    def _files(self, key: str) -> list[File]:
        return [file for file in self.files if among(file.path, self.origins.get(key, ()))]

    def _flags(self) -> None:
        offered = {one for file in self._files("parsers") for one in file.strings}
        for file in self._files("fields"):
            classes = (node for node in file.nodes if isinstance(node, ast.ClassDef))
            fields = (n for c in classes for n in c.body if isinstance(n, ast.AnnAssign))
            offered |= {"--" + ast.unparse(n.target).replace("_", "-") for n in fields}
        compiled = [file.data for file in self._files("parsers") if file.compiled]
        for key, flag in self.known.flags.items():
            written = flag.words(self.version) or []
            names = [one.split()[0] for one in flag.names if versions.within(self.version, one)]
            for name in dict.fromkeys([*names, *(w for w in written if w.startswith("-"))]):
                # What autolaunch writes has its versions in the profile, where they take effect.
                if (key in SETTINGS and name in written) or self._applies(name):
                    # A linker keeps a string that ends a longer one only once.
                    tail = any(f"{name}\0".encode() in data for data in compiled)
                    self._report("flag", f"{name} ({key})", name in offered or tail)
            if flag.variable and flag.names:
                self._message("flag", key, flag.variable, None)

    def _applies(self, *keys: str | None) -> bool:
        spans = self.origins.get("versions", {}).items()
        named = (span for key in keys for span, listed in spans if key in listed)
        return versions.within(self.version, next(named, ""))

    def _defaults(self) -> None:
        for key, rows in self.known.data["defaults"].items():
            origin = self.origins["defaults"][key]
            files = [file for file in self._files("settings") if not file.compiled]
            if not files:
                self._report("default", key, False, "it needs source code")
                continue
            values, around = assigned(files, origin["names"])
            earlier: list[dict[str, Any]] = []
            for row in rows:
                conditions = {k: v for k, v in row.items() if k not in ("versions", "value")}
                hidden = any(_covers(one, conditions) for one in earlier)
                if hidden or not versions.within(self.version, row.get("versions", "")):
                    continue
                earlier.append(conditions)
                value, *tiers = (
                    origin.get("as", {}).get(row[k], row[k])
                    for k in ("value", "card", "min_gib")
                    if k in row
                )
                told = (re.search(rf"(?i)(?<!\d){tier}\b", around) for tier in tiers)
                present = value in values and all(told)
                seen = ", ".join(sorted(map(str, values))) or "none"
                self._report("default", f"{key} {row} (the source has {seen})", present)

    def _messages(self) -> None:
        common = (m for m in messages(profiles.read("common")) if m[1] in self.origins["common"])
        for section, text, pattern in [*messages(self.known.data), *common]:
            self._message("message", section, text, pattern)

    def _message(self, kind: str, section: str, text: str, pattern: str | None) -> None:
        """In the origins it goes by its pattern, where that is listed; else by its literal."""
        if not self._applies(pattern, text):
            return
        what = repr(text) + (f" with {pattern!r}" if pattern else "") + f" ({section})"
        foreign, composed = (self.origins.get(key, {}) for key in ("foreign", "composed"))
        library = next((name for name, listed in foreign.items() if text in listed), None)
        if not (files := self._library(library) if library else self.files):
            self._report(kind, what, False, f"{library} prints it, and is not in SOURCE")
        elif pieces := composed.get(pattern, composed.get(text)):
            self._report(kind, what, all(has(files, section, piece) for piece in pieces))
        else:
            self._report(kind, what, has(files, section, text, pattern))

    def _library(self, name: str) -> list[File]:
        if name in sys.stdlib_module_names:
            path = Path(sysconfig.get_path("stdlib"), f"{name}.py")
            return [File(path.name, path.read_bytes())]
        files = read_files(self.source, [f"{name}/*", f"{name}.so*"])
        return [file for file in files if file.compiled or file.path.startswith(f"/{name}/")]


def _covers(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> bool:
    """Whether a row with the earlier conditions applies wherever the later one would."""
    return all(
        later.get(key, 0) >= value if key.startswith("min_") else later.get(key) == value
        for key, value in earlier.items()
    )
