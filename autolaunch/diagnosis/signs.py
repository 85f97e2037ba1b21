"""Adds the rules that only a saved log needs, from profiles/logs.yaml, to the engines' rules."""

import re
from collections.abc import Iterable
from typing import Any

from autolaunch import profiles
from autolaunch.diagnosis import rules
from autolaunch.diagnosis.rules import Index, Rule

_LISTS = ("exits", "service_exits", "entry_points", "first_lines", "errors", "harmless")


def index(*engines: str) -> Index:
    # The `repeats` rules serve only to detect hangs, and can match every line of a long log.
    found = dict(rules.without("repeats", rules.index(*engines)))
    data = profiles.read("logs")
    groups = [(section, "", data[section]) for section in _LISTS]
    groups += [("own", name, entries) for name, entries in data["own"].items()]
    for section, name, entries in groups:
        for order, entry in enumerate(entries):
            fields: dict[str, Any] = dict(entry) if isinstance(entry, dict) else {"text": entry}
            text = fields.pop("text")
            rule = Rule(section, name, order, **fields)
            for literal in map(str.encode, [text] if isinstance(text, str) else text):
                found[literal] = [*found.get(literal, ()), rule]
    return found


def captured(matched: Iterable[Rule], line: str) -> dict[str, str]:
    """Return the named groups that these rules find in the line."""
    found = (re.search(rule.match, line) for rule in matched if rule.match)
    return {name: text for one in found if one for name, text in one.groupdict().items() if text}


def exit_cause(status: str | None) -> str:
    """Return the cause that an exit status or a signal suggests, or `none` for an orderly exit."""
    statuses: dict[str, list[str]] = profiles.read("logs")["statuses"]
    return next((cause for cause, listed in statuses.items() if status in listed), "unknown")


def shows_life(text: bytes) -> bool:
    return any(words.encode() in text for words in profiles.read("logs")["signs_of_life"])


def rejects_a_request(line: str) -> bool:
    return any(name in line for name in profiles.read("logs")["request_errors"])
