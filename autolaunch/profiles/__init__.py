"""Loads the YAML profiles, which describe each engine's flags, defaults and log messages."""

import functools
import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from autolaunch.core import folders, versions
from autolaunch.core.units import GIB
from autolaunch.core.versions import Version
from autolaunch.core.yaml_file import Loader

_selected_paths: list[str] = []


class Flag(NamedTuple):
    key: str
    names: Sequence[str] = ()
    """Each entry is a spelling, followed by the versions that have it: `--old-name <0.5.14`."""
    type: str = "text"
    least: int = 1
    write: Sequence[str] = ()
    variable: str | None = None
    secret: str | None = None
    opaque: bool = False
    unless: Sequence[object] = ()

    @property
    def spellings(self) -> list[str]:
        return [name.split()[0] for name in self.names]

    def words(self, version: Version | None) -> list[str] | None:
        """Returns how this version spells the flag, or None if it may not have the flag."""
        for option in self.write or self.names:
            if versions.within(version, option):
                return versions.CONDITION.sub("", option).split()
        return None

    def label(self, version: Version | None = None) -> str:
        return (self.words(version) or self.spellings or [self.variable or self.key])[0]


class Profile:
    def __init__(self, name: str, data: Mapping[str, Any]) -> None:
        self.name = name
        self.data = data
        self.title: str = data["title"]
        self.flags = {key: Flag(key, **row) for key, row in data["flags"].items()}

    def has(self, feature: str, version: Version | None) -> bool:
        return versions.within(version, self.data["features"][feature])

    def default(
        self,
        key: str,
        version: Version | None = None,
        *,
        card: str = "",
        total_bytes: float = 0,
        cpu: bool = False,
        tp: int = 1,
    ) -> Any:
        for row in self.data["defaults"][key]:
            if (
                versions.within(version, row.get("versions", ""))
                and row.get("card", "") in card
                and row.get("cpu", cpu) == cpu
                and total_bytes >= row.get("min_gib", 0) * GIB
                and tp >= row.get("min_tp", 1)
            ):
                return row["value"]
        return None


@functools.cache
def read(name: str) -> dict[str, Any]:
    """Returns profiles/<name>.yaml, merged with the user's own profiles."""
    data = _shipped(name)
    for one in _own_profiles():
        data = _merged(data, _own_part(name, one))
    return data


def use(paths: Sequence[str]) -> None:
    """Selects and validates the user's own profiles. Call it before any profile is read."""
    _selected_paths[:] = paths
    for cached in (_own_profiles, read, engine):
        cached.cache_clear()
    _own_profiles()


engine_names = functools.cache(folders.engine_names)


def likely_engines(argv: Sequence[str]) -> list[str]:
    """Lists the engines that the command names first, so that the others need not be loaded."""
    line = " ".join(argv)
    return sorted(engine_names(), key=lambda name: name not in line)


@functools.cache
def engine(name: str) -> Profile:
    return Profile(name, read(f"engines/{name}"))


class _QuickLoader(Loader):  # type: ignore[misc, valid-type]
    """Loading the profiles is a tenth of the start-up, and nearly all of their values are text."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_text = node.tag == self.DEFAULT_SCALAR_TAG
        return node.value if is_text else super().construct_object(node, deep)


def _shipped(name: str) -> dict[str, Any]:
    text = (folders.PROFILES / f"{name}.yaml").read_bytes()
    data: dict[str, Any] = yaml.load(text, _QuickLoader)
    return data


@functools.cache
def _own_profiles() -> list[dict[str, Any]]:
    found = sorted(glob.glob(f"{glob.escape(str(folders.users('CONFIG')))}/profiles/*.y*ml"))
    from_variable = filter(None, os.environ.get("AUTOLAUNCH_PROFILE", "").split(":"))
    if not (paths := [*found, *(_selected_paths or from_variable)]):
        return []
    from autolaunch.profiles import own

    return [own.load(Path(path), engine_names(), _shipped) for path in paths]


def _own_part(name: str, own: Mapping[str, Any]) -> Any:
    if name == "gpus":
        return {"cards": own.get("cards", {})}
    if name == "families":
        added = own.get("families", [])
        return {"transformers": {"approximate": added}, "gguf": added}
    part = own.get(Path(name).name, {})
    if name.startswith("understood/"):
        return {kind: {"any_value": names} for kind, names in part.get("understood", {}).items()}
    return part


def _merged(base: Any, own: Any) -> Any:
    """The user's entries come first in a list, and so take priority. Other values replace ours."""
    if isinstance(base, dict) and isinstance(own, dict):
        return base | {key: _merged(base.get(key), value) for key, value in own.items()}
    return own + base if isinstance(base, list) and isinstance(own, list) else own
