"""Values as a unit file spells them. Each kind of setting has rules of its own."""

import os
import re
from collections.abc import Sequence

from autolaunch.core import text
from autolaunch.core.failure import UsageError

Word = Sequence[tuple[str, str | None]]
"""Its parts: each some text, and the variable that is written in its place, if any."""


def argument(word: str | Word) -> str:
    """One word of a command line, after the program."""
    parts = [(word, None)] if isinstance(word, str) else word
    return _quoted(
        "".join(f"${{{name}}}" if name else part.replace("$", "$$") for part, name in parts)
    )


def program(path: str) -> str:
    if text.printable(path) != path or re.search(r"""["'\\]|\$[${]""", path):
        raise UsageError(f"systemd cannot run a program at {path}: install autolaunch elsewhere")
    return _quoted(path)


def assignment(name: str, value: str) -> str:
    if re.search("[\ud800-\udfff]", value):
        raise UsageError(f"{name} is not UTF-8, so systemd would drop it: unset or correct it")
    return _quoted(f"{name}={value}")


def folder(path: str) -> str:
    if text.printable(path) != path:
        raise UsageError(f"a unit cannot name the folder {path}: run this from another one")
    # There are no quotes here, so a last space would be stripped and a backslash join two lines.
    return path.replace("%", "%%") + "/" * path.endswith((" ", "\\"))


def _quoted(word: str) -> str:
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w/.,:=+@%${}-]+", word, re.ASCII):
        return word
    quote = "'" if '"' in word and "'" not in word else '"'
    return quote + "".join(_escaped(character, quote) for character in word) + quote


def _escaped(character: str, quote: str) -> str:
    if character in (quote, "\\"):
        return "\\" + character
    if character.isprintable():
        return character
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))
