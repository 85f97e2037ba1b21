"""A command as text that a shell takes back unchanged, with a variable in place of each secret."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from autolaunch import profiles
from autolaunch.core import secret_names, secret_search, text
from autolaunch.core.secret_search import QUOTED

# A shorter value of a variable is a setting, and masking it would garble our messages.
_SHORTEST_IN_VARIABLE = 6
_SEVERAL = "API_KEY"  # vLLM takes a list of keys
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def secrets(argv: Sequence[str]) -> dict[str, str]:
    """Each secret in the command, and a name for the variable that stands for it."""
    found: dict[str, str] = {}
    taken = Counter[str]()
    for name, value in _named_secrets(argv):
        name = re.sub(r"(?a)\W|^(?=\d)", "_", name.lstrip("-")).upper()
        if value and value not in found:
            taken[name] += 1
            found[value] = f"{name}_{taken[name]}" if taken[name] > 1 else name
    return found


def secrets_in_variables(env: Mapping[str, str]) -> list[str]:
    """The values of variables that are named as secrets, and the secrets inside other values."""
    found = []
    for name, value in env.items():
        is_secret = secret_names.is_secret(name, value)
        found += [value] if is_secret else [secret for _, secret in _inside(value)]
    return [secret for secret in found if len(secret) >= _SHORTEST_IN_VARIABLE]


def masked(argv: Sequence[str]) -> list[str]:
    hidden = secrets(argv)
    return ["".join(text.MASK if name else part for part, name in split(w, hidden)) for w in argv]


def scrubbed(value: Any, known: Sequence[str] = ()) -> Any:
    """Masks JSON before it is encoded: escapes would hide a secret from the search."""
    if isinstance(value, dict):
        return {
            text.mask(str(k), known): _scrubbed_field(str(k), v, known) for k, v in value.items()
        }
    if isinstance(value, list | tuple):
        return [scrubbed(inner, known) for inner in value]
    return text.mask(value, known) if isinstance(value, str) else value


def _scrubbed_field(name: str, value: Any, known: Sequence[str]) -> Any:
    if name == "command" and isinstance(value, list):
        return scrubbed(masked([str(word) for word in value]), known)
    if isinstance(value, int | float):
        is_secret = secret_names.is_secret_number(name, str(value))
    elif isinstance(value, str):
        is_secret = secret_names.is_secret(name, value)
    else:
        is_secret = bool(value) and secret_names.ends_as_secret(name)
    return text.MASK if is_secret else scrubbed(value, known)


def pasteable(argv: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    hidden = secrets(argv)
    words = [
        f'{name}="${name}"' if secrets_in_variables({name: value}) else f"{name}={_quote(value)}"
        for name, value in (env or {}).items()
    ]
    for word in argv:
        parts = split(word, hidden)
        words.append(
            "".join(f'"${name}"' if name else _quote(part) for part, name in parts) or "''"
        )
    return " ".join(words)


def _quote(word: str) -> str:
    if text.printable(word) == word:
        return shlex.quote(word)
    escaped = (
        chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\x{b:02x}" for b in os.fsencode(word)
    )
    return f"$'{''.join(escaped)}'"


def split(word: str, hidden: Mapping[str, str]) -> list[tuple[str, str | None]]:
    if not (inside := [secret for secret in hidden if secret in word]):
        return [(word, None)] if word else []
    options = "|".join(map(re.escape, sorted(inside, key=len, reverse=True)))
    # Only a whole value is the secret: a key "vllm" must not take the program's name with it.
    parts = re.split(rf"""(?:^|(?<=[="'\s/:]))({options})(?=$|["'\s@;&|,#)}}\\])""", word)
    return [(part, hidden[part] if i % 2 else None) for i, part in enumerate(parts) if part]


def _named_secrets(argv: Sequence[str]) -> Iterator[tuple[str, str]]:
    name, engines = None, profiles.likely_engines(argv)
    for at, word in enumerate(argv):
        key, equals, value = word.partition("=")
        if word.startswith("-") and " " not in key:
            name = _secret_flag(key, value if equals else "".join(argv[at + 1 : at + 2]), engines)
            if name and equals:
                yield name, value
                name = None
                continue
        elif name:
            yield name, word
            name = name if name == _SEVERAL else None
            continue
        elif ASSIGNMENT.match(word) and secret_names.is_secret(key, value):
            yield key, value
            continue
        elif " " in word and not word.startswith("{"):  # a shell's script
            for part in re.findall(rf"""(?:{QUOTED}|[^;&|\n"'])+""", word):
                words = re.findall(rf"""(?:{QUOTED}|[^\s"'])+""", part)
                if words != [word]:
                    yield from _named_secrets([re.sub("[\"']", "", one) for one in words])
        yield from _inside(word)


def _secret_flag(flag: str, value: str, engines: Sequence[str]) -> str | None:
    """Also in any abbreviation that an engine could accept."""
    flag = flag.replace("_", "-")
    near = []
    for known in (f for name in engines for f in profiles.engine(name).flags.values()):
        if flag in known.spellings:
            return known.secret
        if known.secret and len(flag) > 4 and any(s.startswith(flag) for s in known.spellings):
            near.append(known.secret)
    if near:
        return near[0]
    is_secret = secret_names.ends_as_secret(flag) or secret_names.is_secret(flag, value)
    return flag if is_secret else None


def _inside(word: str) -> Iterator[tuple[str, str]]:
    return ((found.name, word[found.start : found.end]) for found in secret_search.in_word(word))
