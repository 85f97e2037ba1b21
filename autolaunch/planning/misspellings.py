"""Finds the flags that are probably typos, and the names that were probably meant."""

import difflib
import functools
from collections.abc import Collection, Iterable, Sequence

from autolaunch import profiles
from autolaunch.engines.workload import Workload
from autolaunch.planning import spelled_flags
from autolaunch.profiles import Profile, migration_table
from autolaunch.profiles.migration_table import Entry

# How alike two names must be, by difflib's ratio. A flag that is missing only from our own lists
# is most often a real one, so it must be within a letter or two of another.
_ALIKE_IF_ABSENT = 0.75
_ALIKE_IF_UNLISTED = 0.93
_LONGEST_NAME = 80


def unlisted(workload: Workload, table: Sequence[Entry]) -> list[str]:
    """The long flags of the command that are on none of our lists."""
    listed = _listed(workload.profile) | {entry.old for entry in table}
    names = (name for name in spelled_flags.find(workload) if name.startswith("--"))
    return [name for name in names if not _is_accepted(name, listed, workload.profile)]


def warnings(
    workload: Workload, table: Sequence[Entry], installed: Collection[str] | None
) -> list[str]:
    profile, names = workload.profile, unlisted(workload, table)
    if installed:
        absent = [name for name in names if not _is_accepted(name, installed, profile)]
        return [
            f"The installed {profile.title} does not declare {name}. Did you mean {nearest}?"
            for name, nearest in _nearest(absent, installed, _ALIKE_IF_ABSENT)
        ]
    return [
        f"{name} is not a flag of {profile.title} that autolaunch knows. Did you mean {nearest}?"
        for name, nearest in _nearest(names, _listed(profile), _ALIKE_IF_UNLISTED)
    ]


def corrections(profile: Profile, table: Sequence[Entry], rejected: Iterable[str]) -> list[str]:
    """For flags that the engine has rejected, and that the table does not explain."""
    listed = _listed(profile) - {entry.old for entry in table if not entry.is_about_a_value}
    # A listed flag that is rejected is no typo: it is newer than this version of the engine.
    names = [name for name in rejected if name.startswith("--") and name not in listed]
    return [
        f"{profile.title} has no flag {name}. Did you mean {nearest}?"
        for name, nearest in _nearest(names, listed, _ALIKE_IF_ABSENT)
    ]


def _nearest(names: Sequence[str], known: Collection[str], least: float) -> list[tuple[str, str]]:
    by_plain_name = {_plain(name): name for name in sorted(known)} if names else {}
    return [
        (name, by_plain_name[near])
        for name in names
        if len(name) <= _LONGEST_NAME
        for near in difflib.get_close_matches(_plain(name), by_plain_name, 1, least)
    ]


def _plain(name: str) -> str:
    return name.replace("_", "-").lower()


@functools.cache
def _listed(profile: Profile) -> set[str]:
    table = migration_table.entries(profile.name)
    understood = profiles.read(f"understood/{profile.name}")["flags"]
    return {
        *(spelling for flag in profile.flags.values() for spelling in flag.spellings),
        *understood["any_value"],
        *understood["some_values"],
        *(name.partition(".")[0] for entry in table for name in entry.successors),
    }


def _is_accepted(name: str, known: Collection[str], profile: Profile) -> bool:
    forms = {name, "--" + name.removeprefix("--no-")}
    if profile.data["syntax"].get("negations"):
        forms |= {name.replace("--disable-", "--enable-"), name.replace("--enable-", "--disable-")}
    abbreviates = profile.data["syntax"].get("abbreviations")
    is_known = any(form in known for form in forms)
    return is_known or bool(abbreviates and any(one.startswith(name) for one in known))
