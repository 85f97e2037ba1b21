"""Rewrites a command that was written for an older version of its engine."""

import fnmatch
import functools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from autolaunch import profiles
from autolaunch.core import versions
from autolaunch.core.edit import Cost, Edit
from autolaunch.core.failure import Failure
from autolaunch.engines import recognise
from autolaunch.engines.workload import Workload
from autolaunch.planning import misspellings, rejected_words, spelled_flags, translation
from autolaunch.planning.rejected_words import Rejected
from autolaunch.profiles import migration_table
from autolaunch.profiles.migration_table import Entry

_NEEDS_CONSENT = (Cost.ANSWERS, Cost.SECURITY)
_PRE_RELEASE = re.compile(r"v?[\d.]+[-.]?(?:a|b|rc|dev)")


class Migration(NamedTuple):
    edits: tuple[Edit, ...] = ()
    """These are automatic, and are to be made in order."""
    blocked: tuple[Edit, ...] = ()
    """The engine does not start without these either, but they can change its answers."""
    warnings: tuple[str, ...] = ()
    """Sentences on what has no edit: an ignored variable, a likely typo, a change left to you."""
    advice: tuple[str, ...] = ()
    """A sentence for each flag, value or variable that the engine rejects."""


def before_launch(workload: Workload, installed: Collection[str] | None = None) -> Migration:
    """Acts only on what this version of the engine is certain to reject.

    `installed` holds the flags that the installed engine declares, if they were read. A fork may
    have kept a flag that the release of the same number has lost.
    """
    is_standard = recognise.find(workload.command.argv, [workload.profile.name]) is not None
    table = migration_table.entries(workload.profile.name)
    current = [
        entry
        for entry in table
        if _is_certain(entry.versions, workload.version_text)
        # A program of the user's own may declare any flag.
        and (is_standard or entry.kind == "variable")
        and not (installed and _concerns_the_name(entry) and entry.old in installed)
    ]
    migration = _rewrite(workload, [entry for entry in current if not entry.ignored])
    warnings = [
        translation.describe(entry, workload.profile.title, found.settings)
        for entry, found in translation.fitting(workload, (one for one in current if one.ignored))
    ]
    if is_standard:
        warnings += misspellings.warnings(workload, table, installed)
    return migration._replace(warnings=(*migration.warnings, *warnings))


def after_error(workload: Workload, failure: Failure) -> Migration:
    """Acts on what the engine's error names, whatever its version."""
    if failure.cause not in ("bad_arguments", "unknown"):
        return Migration()
    table = migration_table.entries(workload.profile.name)
    rejected = rejected_words.find(workload.profile.name, failure.lines)
    named = [entry for one in rejected for entry in _entries_for(one, table)]
    named.sort(key=_preference(table, workload.version))
    # A successor may have been given up in its turn.
    later = [e for e in table if not e.ignored and _is_certain(e.versions, workload.version_text)]
    migration = _rewrite(workload, named, later)
    unexplained = [
        one.name
        for one in rejected
        if not one.is_value and not any(entry.old == one.name for entry in named)
    ]
    given = spelled_flags.find(workload)
    typos = misspellings.corrections(
        workload.profile, table, [n for n in unexplained if n in given]
    )
    return migration._replace(warnings=(*migration.warnings, *typos))


def for_log(engine: str, lines: Sequence[str], version: versions.Version | None) -> Migration:
    """Advises on an error without its command, so with only the values that the error quotes."""
    profile, table = profiles.engine(engine), migration_table.entries(engine)
    migration, unexplained = Migration(), []
    for one in rejected_words.find(engine, lines):
        entries = [e for e in _entries_for(one, table) if translation.may_fit(e, one)]
        entries.sort(key=_preference(table, version))
        if not entries and not one.is_value:
            unexplained.append(one.name)
        # Each key of a JSON value has its own entry; otherwise only the first entry applies.
        for entry in entries if one.is_value and one.value is None else entries[:1]:
            found = translation.translate_quoted(entry, one.value, profile.title)
            migration = _extended(migration, entry, found, profile.title)
    return migration._replace(warnings=tuple(misspellings.corrections(profile, table, unexplained)))


def _rewrite(
    workload: Workload, entries: Sequence[Entry], later: Sequence[Entry] = ()
) -> Migration:
    """Applies the first entry that fits until none does. `later` applies to successors only."""
    migration, title, left = Migration(), workload.profile.title, list(entries)
    applied: list[Entry] = []
    while first := next(translation.fitting(workload, left), None):
        entry, found = first
        migration = _extended(migration, entry, found, title)
        applied.append(entry)  # which ends a circle of renames in a user's profile
        left += [one for one in later if one.old.partition(".")[0] in entry.successors]
        left = [one for one in left if one not in applied]
        if found.edits and entry.cost not in _NEEDS_CONSENT:
            workload = workload.edited(found.edits)
        else:
            left = [one for one in left if one.old != entry.old]
        if not found.edits:
            warning = f"{migration.advice[-1]} Change it yourself: {found.obstacle}."
            migration = migration._replace(warnings=(*migration.warnings, warning))
    return migration


def _extended(
    migration: Migration, entry: Entry, found: translation.Translation, title: str
) -> Migration:
    advice = (*migration.advice, translation.describe(entry, title, found.settings))
    if entry.cost in _NEEDS_CONSENT:
        return migration._replace(advice=advice, blocked=migration.blocked + found.edits)
    return migration._replace(advice=advice, edits=migration.edits + found.edits)


@functools.cache
def _is_certain(condition: str | None, version_text: str | None) -> bool:
    version = versions.parse(version_text)
    if version is None or condition is None:
        return False
    # 0.18.0rc1 and 0.18.0.dev5 may still have what 0.18.0 has lost.
    is_early = _PRE_RELEASE.match(version_text or "")
    earliest = (*version[:-1], version[-1] - 1) if is_early else version
    return versions.within(version, condition) and versions.within(earliest, condition)


def _concerns_the_name(entry: Entry) -> bool:
    return entry.kind != "variable" and not entry.is_about_a_value


def _entries_for(one: Rejected, table: Sequence[Entry]) -> list[Entry]:
    if one.is_value:
        return [
            entry
            for entry in table
            if entry.is_about_a_value
            and entry.old.partition(".")[0] == one.name
            and (entry.kind != "key" or entry.old.rpartition(".")[2] in one.said)
        ]
    if exact := [entry for entry in table if entry.old == one.name]:
        return exact
    for entry in table:
        if entry.rename and entry.old.endswith("*") and fnmatch.fnmatchcase(one.name, entry.old):
            new = entry.rename.replace("*", one.name[len(entry.old) - 1 :])
            return [replace(entry, old=one.name, rename=new)]
    return []


def _preference(
    table: Sequence[Entry], version: versions.Version | None
) -> Callable[[Entry], tuple[bool, int]]:
    """Entries for this version come first, and otherwise the order of the table holds."""
    return lambda entry: (
        version is not None and not versions.within(version, entry.versions or ""),
        table.index(entry) if entry in table else len(table),
    )
