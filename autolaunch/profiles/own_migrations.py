"""Checks the `migrations` of a profile of the user's own."""

import re
from typing import Any

import yaml

from autolaunch.core.edit import Cost
from autolaunch.profiles import own
from autolaunch.profiles.migration_table import KINDS, PLACEHOLDER

_FLAG_FORM, _VARIABLE_FORM = r"--?[A-Za-z][\w-]{0,200}", r"[A-Za-z_]\w{0,200}"
_KEY_FORM = rf"{_FLAG_FORM}(?:\.\w{{1,100}}){{1,10}}"
_FLAG = own._matching(_FLAG_FORM, "--old-flag")
_NAME = own._matching(f"{_FLAG_FORM}|{_KEY_FORM}|{_VARIABLE_FORM}", "--a-flag` or `A_VARIABLE")


def entry(node: yaml.Node) -> dict[str, Any]:
    found: dict[str, Any] = own._fields(_FIELDS)(node)
    kinds = [kind for kind in KINDS if found.get(kind)]
    successors = [key for key in ("renamed", "rename", "set", "becomes") if found.get(key)]
    if not (kinds or found.get("renamed")):
        raise own._Wrong(node, f"an entry needs one of {', '.join(KINDS)} or renamed")
    if len(successors) > 1 or (kinds and "renamed" in found):
        raise own._Wrong(node, f"{' and '.join([*kinds, *successors][-2:])} do not go together")
    if not successors and "cost" not in found:
        raise own._Wrong(node, "cost is missing: say what is lost without this flag or variable")
    if "becomes" in found and "value" not in found:
        raise own._Wrong(node, "value is missing: say which value `becomes` replaces")
    if "switch" in found and "value" in found:
        raise own._Wrong(node, "a switch has no value; list it under `flag`")
    if "rename" in found and {"key", "variable"} & found.keys():
        raise own._Wrong(node, "rename is for flags; write `renamed: {OLD: NEW}`")
    groups = {"value", *re.compile(found.get("value", "")).groupindex}
    for name in PLACEHOLDER.findall(str([found.get("set"), found.get("becomes")])):
        if name not in groups and not name.startswith("--"):
            choices = ", ".join(sorted(groups))
            raise own._Wrong(node, f"{{{name}}} has no value here; choose from {choices}")
    return found


def _word(node: yaml.Node) -> str:
    if not (text := own._text(node)).isprintable():
        raise own._Wrong(node, "a value is one line of printable text")
    return text


def _setting(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return own._many(_word)(node)
    return (node.tag.endswith(":bool") and node.value.lower() == "true") or _word(node)


_FIELDS: dict[str, own.Check] = {
    **dict.fromkeys(("switch", "flag", "list"), own._many(_FLAG)),
    "key": own._many(own._matching(_KEY_FORM, "--compilation-config.level")),
    "variable": own._many(own._matching(_VARIABLE_FORM, "OLD_VARIABLE")),
    "renamed": lambda node: own._mapping(node, _NAME, lambda _: _NAME),
    "versions": own._VERSIONS,
    "value": own._pattern,
    "when": own._many(own._matching(rf"{_FLAG_FORM}(?: \S+)?", "--a-flag` or `--a-flag value")),
    "rename": _FLAG,
    "set": lambda node: own._mapping(node, _NAME, lambda _: _setting),
    "becomes": _word,
    "remove": own._many(_FLAG),
    "cost": own._choice([cost.value for cost in Cost]),
    "note": _word,
    "ignored": own._switch,
}
