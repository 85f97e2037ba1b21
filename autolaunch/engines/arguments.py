"""Reads an engine's arguments as its own parser would."""

import functools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autolaunch.core import versions
from autolaunch.core.settings import AUTO
from autolaunch.core.versions import Version
from autolaunch.engines import config_file
from autolaunch.engines.recognise import Command
from autolaunch.profiles import Flag, Profile

_DEEPEST_KEY = 100
_NEGATIVE_NUMBER = re.compile(r"-\d+(?:\.\d*)?|-\.\d+")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])|([KMGT])(i?))")


@dataclass
class Arguments:
    values: dict[str, Any] = field(default_factory=dict)
    """What was typed, on the command line or in its config file, by the key of the flag."""
    places: dict[str, int] = field(default_factory=dict)
    """Where in the command line the winning value stands."""
    others: dict[str, list[str]] = field(default_factory=dict)
    """The flags that have no key in the profile, each with the words that follow it."""
    invalid: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@functools.lru_cache(maxsize=8)
def parse(command: Command, version: Version | None) -> Arguments:
    known = command.profile
    typed = _read(command.argv[command.start :], known, version, command.start)
    for key, flag in known.flags.items():
        if flag.variable and flag.variable in command.env and key not in typed.values:
            _store(typed, flag, [command.env[flag.variable]], known)
    path = typed.values.get("config")
    if path is None or not known.data["syntax"].get("config_holds_flags"):
        return typed
    if "--config" not in command.argv[command.start :]:
        typed.notes.append(
            f"{known.title} ignores this config file: write `--config FILE`, in two words"
        )
        return typed
    config = config_file.read(Path(command.cwd, path))
    filed = _read(list(config_file.as_flags(config)), known, version, 0)
    typed.values, typed.others = filed.values | typed.values, filed.others | typed.others
    typed.invalid += [key for key in filed.invalid if key not in typed.values]
    return typed


def resolve(word: str, known: Profile, version: Version | None) -> tuple[Flag, bool] | None:
    """The flag that a word names, and False if it is the negated form."""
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
    """With hyphens, where the engine takes underscores for them."""
    is_alike = known.data["syntax"].get("underscores") and word.startswith("--")
    return word.replace("_", "-") if is_alike else word


@functools.lru_cache(maxsize=8)
def _forms(known: Profile, version: Version | None) -> dict[str, tuple[Flag, bool, bool]]:
    """By spelling: the flag, False if it is negated, and whether this version has it."""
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
    """A JSON argument, or nothing if it is not one."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _read(words: Sequence[str], known: Profile, version: Version | None, offset: int) -> Arguments:
    found = Arguments()
    dotted: dict[str, dict[str, Any]] = {}
    dotted_others: dict[str, dict[str, Any]] = {}
    loose: list[str] = []
    at = 0
    while at < len(words):
        word, at = words[at], at + 1
        if not _is_flag(word):
            loose.append(word)
            continue
        name, equals, inline = word.partition("=")
        name, *path = name.split(".") if known.data["syntax"].get("dotted") else [name]
        flag, on = resolve(name, known, version) or (None, True)
        if flag and equals and known.data["syntax"].get("two_words"):
            found.invalid.append(flag.key)
            found.notes.append(f"{known.title} rejects `{name}=VALUE`: write it in two words")
            continue
        following = 0
        while at + following < len(words) and not _is_flag(words[at + following]):
            following += 1
        if flag is None:
            # Its arity is unknown. Only the very last word can still be the model.
            last_word = at + following == len(words) and following > (0 if equals else 1)
            maybe_model = at + following == len(words) and following and "/" in words[-1]
            count = following - bool(last_word or maybe_model) if word != "--" else 0
            given = [inline] if equals else list(words[at : at + count])
            at += count
            if path and given:
                _nest(dotted_others.setdefault(_usual(name, known), {}), path, given[0])
            elif word != "--":
                found.others[_usual(name, known)] = given
        elif flag.type == "switch":
            found.values[flag.key] = on
        else:
            count = 0 if equals else following if flag.type == "list" else min(following, 1)
            given = [inline] if equals else list(words[at : at + count])
            at += count
            if flag.type == "optional" and not given:
                found.values[flag.key] = "" if flag.secret else "on"
                continue
            if path and flag.type != "text":
                found.invalid.append(flag.key)
            elif path and given:
                _nest(dotted.setdefault(flag.key, {}), path, given[0])
            elif _store(found, flag, given, known):
                found.places[flag.key] = offset + at - 1
    for key, value in dotted.items():
        found.values[key] = json.dumps(value)
        found.places.pop(key, None)
    found.others |= {name: [json.dumps(value)] for name, value in dotted_others.items()}
    if loose[:1] == [known.data["syntax"].get("subcommand")]:  # which may be left out
        del loose[0]
    if loose and known.data["syntax"].get("positional_model"):
        found.values.setdefault("model", loose[0])
    return found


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


def _store(found: Arguments, flag: Flag, given: list[str], known: Profile) -> bool:
    try:
        found.values[flag.key] = given if flag.type == "list" else _convert(flag, given[0], known)
    except (ValueError, IndexError, OverflowError):
        found.values.pop(flag.key, None)
        found.invalid.append(flag.key)
        return False
    cuts = (
        flag.type == "size" and known.data["syntax"].get("leading_digits") and "," not in given[0]
    )
    if cuts and (number := str(found.values[flag.key])) != given[0].strip():
        found.notes.append(f"{known.title} reads {flag.label()} {given[0]} as {number}")
    return True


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
