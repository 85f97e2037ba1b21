"""Turns one entry of the table of migrations into edits, and into words for the operator."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from autolaunch.core import versions
from autolaunch.core.edit import Edit
from autolaunch.engines import arguments
from autolaunch.engines.workload import Workload
from autolaunch.planning import conversions, spelled_flags
from autolaunch.planning.conversions import Obstacle
from autolaunch.planning.rejected_words import Rejected
from autolaunch.planning.spelled_flags import Place
from autolaunch.profiles.migration_table import PLACEHOLDER, Entry

_ABSENT = object()
_UNCLEAR = "its words cannot be told from those around it"


@dataclass(frozen=True)
class Translation:
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The entry's `set`, with the values filled in."""
    edits: tuple[Edit, ...] = ()
    obstacle: str | None = None
    """Why there are no edits."""


def fitting(workload: Workload, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Translation]]:
    """Yields each entry that fits the command as it is, with what it would make of it."""
    names = spelled_flags.find(workload).keys() | workload.command.env.keys()
    for entry in entries:
        if (entry.kind == "key" or entry.old in names) and (found := _translate(workload, entry)):
            yield entry, found


def _translate(workload: Workload, entry: Entry) -> Translation | None:
    """Returns None if the entry does not fit this command."""
    words = _old_words(workload, entry)
    if words is None or not all(_holds(workload, condition) for condition in entry.when):
        return None
    value = " ".join(words)
    if (values := _captured(entry, value)) is None:
        return None
    settings = _filled(entry, lambda name: values.get(name) or _first_word(workload, name))
    if settings is None:
        return None
    try:
        if entry.convert:
            settings = conversions.convert(entry, value, workload)
        edits = _edits(workload, entry, settings, words)
    except Obstacle as obstacle:
        return Translation(_sketch(entry) if entry.convert else settings, obstacle=str(obstacle))
    return Translation(settings, _explained(edits, entry, workload.profile.title))


def may_fit(entry: Entry, rejected: Rejected) -> bool:
    """Whether the entry can fit the command behind an error, of which nothing else is known."""
    return not entry.when and (
        rejected.value is None or _captured(entry, rejected.value) is not None
    )


def translate_quoted(entry: Entry, value: str | None, title: str) -> Translation:
    """Has edits only where the error says all that they depend on."""
    values = {} if value is None else _captured(entry, value) or {}
    if entry.convert == "pairs" and value:
        values["value"] = conversions.pairs(value)
    settings = _filled(entry, values.get) if entry.convert in (None, "pairs") else None
    if settings is None or entry.kind == "key" or (entry.value and value is None and settings):
        return Translation(_sketch(entry))
    edits = [Edit.set(target, _as_edit_value(new)) for target, new in settings.items()]
    if entry.rename:
        edits = [Edit.rename(entry.old, entry.rename)]
    elif entry.old not in settings:
        edits = [*map(Edit.remove, (entry.old, *entry.remove)), *edits]
    return Translation(settings, _explained(edits, entry, title))


def describe(entry: Entry, title: str, settings: Mapping[str, Any]) -> str:
    """For example: As of vLLM 0.13, --task score is replaced by --runner pooling."""
    new = entry.rename or " ".join(_spelled(target, value) for target, value in settings.items())
    if entry.remove:
        new += f", without {' and '.join(entry.remove)}"
    if entry.ignored:
        what = "is ignored" + (f"; use {new}" if new else "")
    else:
        what = f"is replaced by {new}" if new else "is gone and has no successor"
    since = f"As of {title} {bound}" if (bound := _bound(entry)) else f"In this {title}"
    note = f" ({entry.note})" if entry.note else ""
    return f"{since}, {_old_spelling(entry)} {what}{note}."


def _explained(edits: list[Edit], entry: Entry, title: str) -> tuple[Edit, ...]:
    engine = f"{title} {bound} and later" if (bound := _bound(entry)) else f"this {title}"
    reason = f"since {_old_spelling(entry)} is rejected by {engine}"
    reason += f" ({entry.note})" if entry.note else ""
    return tuple(edit._replace(reason=reason, cost=entry.cost) for edit in edits)


def _bound(entry: Entry) -> str | None:
    bounds = dict(versions.CONDITION.findall(entry.versions or ""))
    return bounds.get(">=")


def _old_spelling(entry: Entry) -> str:
    if re.fullmatch(r"[\w-]+", entry.value or ""):
        return f"{entry.old} {entry.value}"
    if entry.value is None or entry.old not in entry.set:
        return entry.old
    return f"{entry.old} in this form" if entry.value else f"{entry.old} without a value"


def _spelled(target: str, value: Any) -> str:
    if not target.startswith("-"):
        return f"{target}={value}"
    if value is True:
        return f"{target} true" if "." in target else target
    words = value if isinstance(value, list) else [value]
    return " ".join([target, *(w if str(w)[:1] == "<" else shlex.quote(str(w)) for w in words)])


def _sketch(entry: Entry) -> dict[str, Any]:
    """The entry's `set`, with a description in place of each value that is not known."""
    return (
        _filled(entry, lambda name: f"<the value of {name}>" if name[0] == "-" else "<value>") or {}
    )


def _filled(entry: Entry, value_of: Callable[[str], str | None]) -> dict[str, Any] | None:
    """None if a value is missing."""
    if not all(map(value_of, PLACEHOLDER.findall(str(list(entry.set.values()))))):
        return None

    def fill(template: Any) -> Any:
        if isinstance(template, list):
            return [fill(word) for word in template]
        return template is True or PLACEHOLDER.sub(lambda m: value_of(m[1]) or "", str(template))

    return {target: fill(template) for target, template in entry.set.items()}


def _captured(entry: Entry, value: str) -> dict[str, str] | None:
    match = re.fullmatch(".*" if entry.value is None else entry.value, value, re.DOTALL)
    return {"value": value, **match.groupdict("")} if match else None


def _first_word(workload: Workload, flag: str) -> str | None:
    return next(iter(workload.given(flag) or ()), None) if flag.startswith("-") else None


def _holds(workload: Workload, condition: str) -> bool:
    flag, *value = condition.split()
    return (given := workload.given(flag)) is not None and list(given[: len(value)]) == value


def _old_words(workload: Workload, entry: Entry) -> tuple[str, ...] | None:
    """The value of what the entry replaces, or None if the command does not have it."""
    if entry.kind == "variable":
        return workload.given(entry.old)
    if entry.kind == "key":
        flag, *path = entry.old.split(".")
        found: Any = arguments.as_object(_first_word(workload, flag))
        for key in path:
            found = found.get(key, _ABSENT) if isinstance(found, dict) else _ABSENT
        if found is _ABSENT:
            return None
        return (found if isinstance(found, str) else json.dumps(found),)
    places = spelled_flags.find(workload).get(entry.old)
    return _own_words(entry.kind, places[-1]) if places else None


def _own_words(kind: str | None, place: Place) -> tuple[str, ...]:
    return place.words[: {"switch": 0, "flag": 1}.get(kind or "")]


def _edits(
    workload: Workload, entry: Entry, settings: Mapping[str, Any], words: tuple[str, ...]
) -> list[Edit]:
    spelled = spelled_flags.find(workload)
    if entry.rename and entry.rename not in spelled and entry.rename not in workload.command.env:
        if entry.kind != "variable" and _shares_a_key(workload, entry.old):
            raise Obstacle("the command has that setting under another name too")
        return [Edit.rename(entry.old, entry.rename)]
    added = _settings(workload, entry, settings)
    added += [_removal(flag, workload.given(flag)) for flag in entry.remove]
    if entry.kind == "key" or settings.get(entry.old, True) is not True:  # edited in place
        return added
    if entry.kind == "variable":
        return [Edit.remove(entry.old), *added]
    places = [place for place in spelled[entry.old] if not place.is_in_config]
    is_switch = entry.kind == "switch" or not words
    removal = _removal(entry.old, () if is_switch else words)
    length = sum(1 if p.is_inline else 1 + len(_own_words(entry.kind, p)) for p in places)
    # A last word with a slash may be the model, for all that the command's reader knows. It is
    # read as the flag's value once something has been added after it.
    for before, after in ([], added), (added, []):
        start = workload.edited(before)
        if len(start.command.argv) - len(start.edited([removal]).command.argv) == length:
            return [*before, removal, *after]
    raise Obstacle(_UNCLEAR)


def _removal(flag: str, words: tuple[str, ...] | None) -> Edit:
    return Edit.remove(flag)._replace(old=words or True)


def _shares_a_key(workload: Workload, flag: str) -> bool:
    """An edit of one name of a profile's flag is an edit of all its names."""
    profile, version = workload.profile, workload.version
    identity = arguments.identify(flag, profile, version)
    others = spelled_flags.find(workload).keys() - {flag}
    return any(arguments.identify(other, profile, version) == identity for other in others)


def _settings(workload: Workload, entry: Entry, settings: Mapping[str, Any]) -> list[Edit]:
    """What the user has already set under a new name stays as it is."""
    spelled, values = spelled_flags.find(workload), {}
    objects: dict[str, dict[str, Any]] = {}
    if entry.kind == "key":
        flag, *path = entry.old.split(".")
        objects[flag] = _object(workload, flag)
        del _parent(objects[flag], path)[path[-1]]
    for target, value in settings.items():
        flag, *path = target.split(".")
        if path:
            parent = _parent(objects.setdefault(flag, _object(workload, flag)), path)
            if entry.convert or path[-1] not in parent:  # a conversion has merged it already
                parent[path[-1]] = _as_json(value)
        elif target == entry.old or not (target in spelled or target in workload.command.env):
            values[target] = _as_edit_value(value)
    values |= {flag: json.dumps(value) for flag, value in objects.items()}
    edits = []
    for target, value in values.items():
        identity = arguments.identify(target, workload.profile, workload.version)
        if any(span.stop - span.start > 2 for span in workload.arguments.spans.get(identity, [])):
            raise Obstacle(_UNCLEAR)  # the new value would take the place of the model too
        # The engine would still read, and reject, the value in its config file.
        places = spelled.get(target, [])
        if entry.old.partition(".")[0] == target and any(p.is_in_config for p in places):
            edits.append(Edit.remove(target))
        edits.append(Edit.set(target, value))
    return edits


def _object(workload: Workload, flag: str) -> dict[str, Any]:
    """The flag's JSON value, which is about to be written anew."""
    given = workload.given(flag)
    found = arguments.as_object(given[0]) if given else {}
    is_read = given is None or found or "".join(given).replace(" ", "") == "{}"
    if not is_read or '+":' in json.dumps(found):  # `--flag.key+ word` adds to a list
        raise Obstacle(f"the value of {flag} cannot be read as JSON")
    return found


def _parent(value: dict[str, Any], path: list[str]) -> dict[str, Any]:
    for key in path[:-1]:
        if not isinstance(value := value.setdefault(key, {}), dict):
            raise Obstacle(f"{key} is no JSON object")
    return value


def _as_json(value: Any) -> Any:
    """As vLLM reads the word after `--flag.key`."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _as_edit_value(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
