"""Checks a profile of the user's own. It works on YAML's nodes, so that errors name their line."""

import difflib
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from autolaunch.core import blocking, folders, versions, yaml_file
from autolaunch.core.causes import CAUSES
from autolaunch.core.edit import Cost
from autolaunch.core.failure import PHASES, UsageError
from autolaunch.core.fix import PLACEHOLDER, SUPPLIED
from autolaunch.core.yaml_file import Loader
from autolaunch.profiles import pattern_trial

FORMAT = 1
_LARGEST_KIB = 256
_LONGEST_PATTERN = 500
_TRIAL_TIMEOUT_S = 60
_LISTS = (
    "launches",
    "crashes",
    "wrappers",
    "harmless",
    "caught",
    "recoveries",
    "quotes",
    "repeats",
    "shutdowns",
)

Check = Callable[[yaml.Node], Any]


class _Wrong(yaml_file.Wrong):
    def __init__(self, node: yaml.Node, problem: str) -> None:
        super().__init__(f", line {node.start_mark.line + 1}: {problem}")


def load(
    path: Path, engines: Collection[str], shipped: Callable[[str], Mapping[str, Any]]
) -> dict[str, Any]:
    parts = {name: _engine(shipped(f"engines/{name}")) for name in engines}
    others = {"common": _fields(_MESSAGES), "cards": _each(_CARD), "families": _FAMILIES}
    others["configs"] = _each(_CONFIG)
    top = _fields({**parts, **others, "format": _format})

    def parse(data: bytes) -> dict[str, Any]:
        root = yaml.compose(data, Loader)
        return dict(top(root)) if root and root.value else {}

    return yaml_file.read(path, _LARGEST_KIB, parse, UsageError)


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
        raise _Wrong(
            node, "text is wanted here; put it in quotes if it holds `: ` or starts with `[`"
        )
    return str(node.value)


def _literal(node: yaml.Node) -> str:
    text = _text(node).strip("\n").replace("\xa0", " ")  # as is done to a log's lines
    if "\n" in text or len(text) < 4:
        raise _Wrong(node, "a message is part of one line, and at least 4 characters long")
    return text


def _pattern(node: yaml.Node) -> str:
    if len(pattern := _text(node)) > _LONGEST_PATTERN:
        raise _Wrong(node, f"a regular expression may have {_LONGEST_PATTERN} characters")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise _Wrong(node, f"not a regular expression: {error}") from None
    if _is_too_slow(pattern):
        raise _Wrong(
            node,
            "this regular expression could take hours on one line. Limit its repeats, as in "
            "`.{0,200}` for `.*`, and do not repeat a group that can match one text in two ways",
        )
    return pattern


def _is_too_slow(pattern: str) -> bool:
    """A single repeat of one character, as in `a.*b`, is quadratic at worst and needs no trial."""
    if len(re.findall(r"[*+{]", pattern)) < 2 and not re.search(r"\)[*+{]", pattern):
        return False
    trial = [sys.executable, "-I", "-S", pattern_trial.__file__]
    return blocking.program(trial, os.environ, _TRIAL_TIMEOUT_S, json.dumps(pattern)) is True


def _choice(names: Collection[str]) -> Check:
    def check(node: yaml.Node) -> str:
        if (name := _text(node)) not in names:
            near = difflib.get_close_matches(name, names, 1)
            hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(names)}"
            raise _Wrong(node, f"{name[:60]} is not known here; {hint}")
        return name

    return check


def _switch(node: yaml.Node) -> bool:
    if (word := _text(node).lower()) not in yaml.SafeLoader.bool_values:
        raise _Wrong(node, "true or false is wanted here")
    return bool(yaml.SafeLoader.bool_values[word])


def _number(most: float = 1 << 40) -> Check:
    def check(node: yaml.Node) -> float:
        text = _text(node)
        if not re.fullmatch(r"[0-9]{0,15}\.?[0-9]{1,15}", text) or not 0 < float(text) <= most:
            raise _Wrong(node, f"a plain number above 0 is wanted here, {most:,} at most")
        return float(text) if "." in text else int(text)

    return check


def _matching(pattern: str, example: str) -> Check:
    def check(node: yaml.Node) -> str:
        if not re.fullmatch(pattern, _text(node)):
            raise _Wrong(node, f"something like `{example}` is wanted here")
        return _text(node)

    return check


def _format(node: yaml.Node) -> int:
    if _text(node) != str(FORMAT):
        raise _Wrong(node, f"this autolaunch reads format {FORMAT} only")
    return FORMAT


def _many(check: Check) -> Check:
    """A list; one item may stand alone."""
    return lambda node: [
        check(item) for item in (node.value if isinstance(node, yaml.SequenceNode) else [node])
    ]


def _mapping(node: yaml.Node, key: Check, check: Callable[[str], Check]) -> dict[str, Any]:
    if not isinstance(node, yaml.MappingNode):
        raise _Wrong(node, "`name: value` lines are wanted here")
    found = {}
    for key_node, value in node.value:
        if (name := key(key_node)) in found:
            raise _Wrong(key_node, f"{name} is given twice")
        found[name] = check(name)(value)
    return found


def _each(check: Check, names: Collection[str] | None = None) -> Check:
    return lambda node: _mapping(node, _text if names is None else _choice(names), lambda _: check)


def _fields(checks: Mapping[str, Check], *required: str) -> Check:
    def check(node: yaml.Node) -> dict[str, Any]:
        found = _mapping(node, _choice(checks), checks.__getitem__)
        if missing := [name for name in required if name not in found]:
            raise _Wrong(node, f"{missing[0]} is missing")
        return found

    return check


def _message(node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode) and not any(key.value in _RULE for key, _ in node.value):
        raise _Wrong(node, "a message that holds `: ` must be in quotes")
    return _fields(_RULE, "text")(node) if isinstance(node, yaml.MappingNode) else _literal(node)


def _cause(node: yaml.Node) -> Any:
    """A message that may also have fixes, which may use the named groups of its `match`."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    if not any(key.value == "fixes" for key, _ in pairs):
        return _message(node)
    patterns = (_pattern(value) for key, value in pairs if key.value == "match")
    groups = re.compile(pattern := next(patterns, "")).groupindex
    checks = {**_RULE, "match": lambda _: pattern, "fixes": _fixes(SUPPLIED | groups.keys())}
    return _fields(checks, "text")(node)


def _fixes(placeholders: Collection[str]) -> Check:
    def template(node: yaml.Node) -> str:
        if isinstance(node, yaml.MappingNode):
            raise _Wrong(node, "a value that starts with `{` must be in quotes")
        if not (text := _text(node)).isprintable():
            raise _Wrong(node, "a value is one line of printable text")
        if unknown := [name for name in PLACEHOLDER.findall(text) if name not in placeholders]:
            known = ", ".join(sorted(placeholders))
            raise _Wrong(node, f"{{{unknown[0]}}} has no value here; choose from {known}")
        return text

    def setting(name: str) -> Check:
        def check(node: yaml.Node) -> str | bool:
            if name.isupper() or node.tag != "tag:yaml.org,2002:bool":
                return template(node)
            if node.value.lower() == "false":
                raise _Wrong(node, "to turn a switch off, list it under `remove`")
            return node.value.lower() == "true" or template(node)  # `on` and `off` are values

        return check

    fields = _fields(
        {
            "set": lambda node: _mapping(node, _TARGET, setting),
            "remove": _many(_TARGET),
            "append": lambda node: _mapping(node, _VARIABLE, lambda _: template),
            "rename": lambda node: _mapping(node, _TARGET, lambda _: _TARGET),
            "cost": _choice([cost.value for cost in Cost]),
            "why": _text,
            "allow": _matching(r"[a-z][a-z0-9-]{0,40}", "float16"),
            "engines": _many(_choice(folders.engine_names())),
            "versions": _VERSIONS,
            "when": _many(_TARGET),
            "unless": _many(_TARGET),
            "min_gpus": lambda node: int(_matching("[0-9]{1,4}", "2")(node)),
        },
        "cost",
        "why",
    )

    def fix(node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [fix(one) for one in node.value]
        found = fields(node)
        if not any(map(found.get, ("set", "remove", "append", "rename"))):
            raise _Wrong(node, "a fix needs set, remove, append or rename")
        if "allow" in found and found["cost"] != Cost.ANSWERS:
            raise _Wrong(node, "allow goes only with `cost: answers`")
        return found

    return _many(fix)


def _engine(shipped: Mapping[str, Any]) -> Check:
    from autolaunch.profiles import own_migrations  # which is built from the checks above

    conditions = {"versions": _VERSIONS, "card": _text, "min_gib": _number(), "min_tp": _number()}
    rows = {
        key: _many(_fields({**conditions, "value": _like(key, known[-1]["value"])}, "value"))
        for key, known in shipped.get("defaults", {}).items()
    }
    return _fields(
        {
            **_MESSAGES,
            "flags": _each(_fields({"names": _many(_SPELLING)}, "names"), shipped["flags"]),
            "defaults": _fields(rows),
            "features": _each(_VERSIONS, shipped.get("features", {})),
            "understood": _UNDERSTOOD,
            "migrations": _many(own_migrations.entry),
        }
    )


def _like(key: str, ours: object) -> Check:
    if isinstance(ours, bool | str):
        return _switch if isinstance(ours, bool) else _text
    whole = _matching("[0-9]+", "256")
    return _number(1) if key == "fraction" else lambda node: whole(node) and _number()(node)


_CONDITION = versions.CONDITION.pattern.replace(r"\d+", r"\d{1,9}")
_VERSIONS = _matching(rf"{_CONDITION}(?: {_CONDITION})?", ">=0.36 <0.40")
_SPELLING = _matching(rf"--?[\w-]+(?: {_CONDITION}){{0,2}}", "--new-name >=0.36")
_TARGET = _matching(r"-{0,2}[A-Za-z_][A-Za-z0-9_.-]{0,200}", "--a-flag` or `A_VARIABLE")
_VARIABLE = _matching(r"[A-Za-z_][A-Za-z0-9_]{0,200}", "no_proxy")
_RULE: dict[str, Check] = {
    "text": _many(_literal),
    "match": _pattern,
    "unless": _pattern,
    "advice": _text,
    "lever": _choice(("batch_tokens", "seqs", "graph_size", "compile_jobs")),
    **dict.fromkeys(("raised", "echo", "warning", "transient"), _switch),
}
_MESSAGES: dict[str, Check] = {
    **dict.fromkeys(_LISTS, _many(_message)),
    "causes": _each(_many(_cause), ["oom", *CAUSES]),
    "hangs": _each(_fixes(SUPPLIED), PHASES),
    "phases": _each(_many(_message), PHASES),
    "frames": _each(_many(_message), PHASES),
    "measurements": _many(_fields({"text": _many(_literal), "match": _pattern}, "text", "match")),
    "advice": _each(_text, CAUSES),
}
_UNDERSTOOD = _fields(
    {
        "flags": _many(_matching(r"--?\w[\w-]{0,200}", "--new-flag")),
        "variables": _many(_matching(r"[\w*]{1,200}", "VLLM_NEW_VARIABLE")),
    }
)
_FAMILIES = _many(_matching(r"[\w.-]{1,200}", "qwen3_moe"))
_CONFIG = _fields(
    {
        "defaults": _each(_number()),
        "keys": _each(_text),
        "layers": _each(
            _choice(("full_attention", "sliding_attention", "linear_attention", "mlp"))
        ),
    }
)
_CARD = _fields(
    {
        "gib": _number(100_000),
        "gb": _number(100_000),
        "capability": _matching(r"[0-9]{1,2}\.[0-9]", "8.9"),
        "aliases": _many(_text),
        "unified": _switch,
        "bandwidth_gb_s": _number(1_000_000),
        "per_machine": _number(1000),
    },
    "gib",
)
