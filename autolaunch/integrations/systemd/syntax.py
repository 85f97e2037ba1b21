"""Quotes values for a systemd unit file. Each kind of setting has its own rules."""

import os
import re
from collections.abc import Sequence

from autolaunch.core import text
from autolaunch.core.failure import UsageError

Word = Sequence[tuple[str, str | None]]
"""Each part of a word is some text, and the variable that replaces it, if there is one."""


def argument(word: str | Word) -> str:
    """Quotes one argument of a command line."""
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
        raise UsageError(f"systemd cannot use the folder {path}: run this from another folder")
    # This setting cannot be quoted: a final space would be stripped, a final backslash join lines.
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
