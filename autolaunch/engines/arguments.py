"""Reads an engine's arguments as its own parser would."""

import functools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from autolaunch.core import versions
from autolaunch.core.settings import AUTO
from autolaunch.core.versions import Version
from autolaunch.engines.recognise import Command
from autolaunch.profiles import Flag, Profile

_DEEPEST_KEY = 100
_NEGATIVE_NUMBER = re.compile(r"-\d+(?:\.\d*)?|-\.\d+")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])|([KMGT])(i?))")


@dataclass
class Arguments:
    values: dict[str, Any] = field(default_factory=dict)
    """What the user set, on the command line or in its config file, by the key of the flag."""
    words: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The words after each flag, by its key or, if the profile does not have it, by its name."""
    spans: dict[str, list[slice]] = field(default_factory=dict)
    """Each place where a flag stands in the command line, under the same keys and names."""
    invalid: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ignores_config: bool = False


def parse(command: Command, version: Version | None, config: Mapping[Any, Any]) -> Arguments:
    known = command.profile
    found = _read(command.argv[command.start :], known, version, command.start)
    for key, flag in known.flags.items():
        if flag.variable and flag.variable in command.env and key not in found.values:
            _store(found, flag, [command.env[flag.variable]], known)
    if "config" not in found.values or not known.data["syntax"].get("config_holds_flags"):
        return found
    if "--config" not in command.argv[command.start :]:
        found.ignores_config = True
        found.notes.append(
            f"{known.title} ignores this config file: write `--config FILE`, in two words"
        )
        return found
    filed = _read(list(_as_flags(config)), known, version, 0)
    found.values, found.words = filed.values | found.values, filed.words | found.words
    found.invalid += [key for key in filed.invalid if key not in found.values]
    return found


def identify(word: str, known: Profile, version: Version | None) -> str:
    """Returns the key or the name under which `Arguments` holds this flag."""
    found = resolve(word, known, version)
    return found[0].key if found else _usual(word, known)


def _as_flags(config: Mapping[Any, Any]) -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, bool):
            yield f"--{key}" if value else f"--no-{key}"
        elif isinstance(value, list):
            yield from (f"--{key}", *(str(v) for v in value if not isinstance(v, list | dict)))
        elif isinstance(value, dict):
            yield from (f"--{key}", json.dumps(value, default=str, skipkeys=True))
        else:
            yield from (f"--{key}", str(value))


def resolve(word: str, known: Profile, version: Version | None) -> tuple[Flag, bool] | None:
    """Returns the flag that a word names, and False if the word is its negated form."""
    syntax, forms = known.data["syntax"], _forms(known, version)
    word = _usual(word, known)
    if word in forms:
        return forms[word][:2]
    if not (syntax.get("abbreviations") and word.startswith("--")):
        return None
    near: dict[str, tuple[Flag, bool]] = {}
    for spelling, (flag, on, current) in forms.items():
        if current and spelling.startswith(word):
            near.setdefault(flag.key, (flag, on))
    return next(iter(near.values())) if len(near) == 1 else None


def _usual(word: str, known: Profile) -> str:
    """Replaces underscores by hyphens, where the engine treats them alike."""
    is_alike = known.data["syntax"].get("underscores") and word.startswith("--")
    return word.replace("_", "-") if is_alike else word


@functools.lru_cache(maxsize=8)
def _forms(known: Profile, version: Version | None) -> dict[str, tuple[Flag, bool, bool]]:
    """Maps each spelling to its flag, False if it negates, and whether this version has it."""
    forms: dict[str, tuple[Flag, bool, bool]] = {}
    for flag in known.flags.values():
        for name, spelling in zip(flag.names, flag.spellings, strict=True):
            current = version is None or versions.within(version, name)
            forms.setdefault(spelling, (flag, True, current))
            negates = flag.type == "switch" and known.data["syntax"].get("negations")
            if negates and spelling.startswith("--"):
                for negated in (
                    "--no-" + spelling[2:],
                    spelling.replace("--enable-", "--disable-"),
                ):
                    forms.setdefault(negated, (flag, False, current))
    return forms


def as_object(value: object) -> dict[str, Any]:
    """Parses a JSON argument. Anything that is no JSON object gives an empty one."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _read(words: Sequence[str], known: Profile, version: Version | None, offset: int) -> Arguments:
    found, syntax = Arguments(), known.data["syntax"]
    dotted: dict[str, dict[str, Any]] = {}
    loose: list[str] = []
    at = 0
    while at < len(words):
        word, first, at = words[at], at, at + 1
        if word == "--" or not _is_flag(word):
            loose += [word] * (word != "--")
            continue
        name, equals, inline = word.partition("=")
        name, *path = name.split(".") if syntax.get("dotted") else [name]
        flag, on = resolve(name, known, version) or (None, True)
        if flag and equals and syntax.get("two_words"):
            found.invalid.append(flag.key)
            found.notes.append(f"{known.title} rejects `{name}=VALUE`: write it in two words")
            continue
        count = _count_values(flag, words, at, bool(equals))
        given, at = [inline] if equals else list(words[at : at + count]), at + count
        identity = flag.key if flag else _usual(name, known)
        found.words[identity] = tuple(given)
        found.spans.setdefault(identity, []).append(slice(offset + first, offset + at))
        if flag and flag.type == "switch":
            found.values[flag.key] = on
        elif flag and flag.type == "optional" and not given:
            found.values[flag.key] = "" if flag.secret else "on"
        elif flag and path and flag.type != "text":
            found.invalid.append(flag.key)
        elif path and given:
            _nest(dotted.setdefault(identity, {}), path, given[0])
        elif flag:
            _store(found, flag, given, known)
    for identity, value in dotted.items():
        found.words[identity] = (json.dumps(value),)
        if identity in known.flags:
            found.values[identity] = json.dumps(value)
    if loose[:1] == [syntax.get("subcommand")]:  # which may be left out
        del loose[0]
    if loose and syntax.get("positional_model"):
        found.values.setdefault("model", loose[0])
    return found


def _count_values(flag: Flag | None, words: Sequence[str], at: int, has_inline_value: bool) -> int:
    """Returns how many of the words from `at` on belong to the flag before them."""
    following = 0
    while at + following < len(words) and not _is_flag(words[at + following]):
        following += 1
    if flag is None:
        # We do not know how many values it takes. Only the very last word can still be the model.
        is_last = following and at + following == len(words)
        return following - bool(is_last and (has_inline_value or following > 1 or "/" in words[-1]))
    if has_inline_value or flag.type == "switch":
        return 0
    return following if flag.type == "list" else min(following, 1)


def _is_flag(word: str) -> bool:
    spaced = " " in word.partition("=")[0]
    return (
        word.startswith("-") and word != "-" and not spaced and not _NEGATIVE_NUMBER.fullmatch(word)
    )


def _nest(into: dict[str, Any], path: Sequence[str], text: str) -> None:
    for key in path[:-1][:_DEEPEST_KEY]:
        if not isinstance(into.get(key), dict):
            into[key] = {}
        into = into[key]
    shallow = text.count("[") + text.count("{") < _DEEPEST_KEY
    into[path[-1]] = as_object(f'{{"value": {text}}}').get("value", text) if shallow else text


def _store(found: Arguments, flag: Flag, given: list[str], known: Profile) -> None:
    try:
        found.values[flag.key] = given if flag.type == "list" else _convert(flag, given[0], known)
    except (ValueError, IndexError, OverflowError):
        found.values.pop(flag.key, None)
        found.invalid.append(flag.key)
        return
    cuts = (
        flag.type == "size" and known.data["syntax"].get("leading_digits") and "," not in given[0]
    )
    if cuts and (number := str(found.values[flag.key])) != given[0].strip():
        found.notes.append(f"{known.title} reads {flag.label()} {given[0]} as {number}")


def _convert(flag: Flag, text: str, known: Profile) -> Any:
    if flag.type in ("text", "optional"):
        return text
    if flag.type == "switch":  # from a variable
        return text.lower() in ("1", "true", "on", "enabled")
    if flag.type == "size" and known.data["syntax"].get("leading_digits"):
        text = re.sub(r"(?s)(?<=\d)\D.*", "", text) if text != "auto" else ""
    if flag.type == "float":
        number = float(text)
        if not math.isfinite(number) or (flag.key == "fraction" and not 0 < number <= 1):
            raise ValueError(text)
        return number
    if flag.key == "context" and text.strip().lower() == "auto":
        return AUTO
    if match := _SIZE.fullmatch(text.strip()):
        # vLLM's 32K is 32,768; SGLang writes that 32Ki, and its 1M is a million.
        binary = match[3] and (match[4] or known.data["syntax"].get("capitals_are_binary"))
        power = "kmgt".index((match[2] or match[3]).lower()) + 1
        whole = int(float(match[1]) * (1024 if binary else 1000) ** power)
    else:
        whole = int(text)
    if not flag.least <= whole < 1 << 62 and not (flag.key == "context" and whole == AUTO):
        raise ValueError(text)
    return whole
