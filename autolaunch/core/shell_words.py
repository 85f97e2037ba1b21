"""Splits a command's text into words as a shell would, but expands and runs nothing.

`shlex` keeps the line break after a backslash, and takes a `#` inside a word for a comment.
"""

import re

from autolaunch.core.failure import UsageError

_QUOTED = r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)"""
# Between words, blanks or a comment after a line's backslash do no harm, though a shell's would.
_BETWEEN = r"\s+|#[^\n]*|\\(?:[ \t]+#[^\n]*|[ \t]*)(?:\n|\Z)"
_NEXT = re.compile(rf"""(?as){_BETWEEN}|(?P<word>(?:{_QUOTED}|[^\s'"\\])+)|(?P<unclosed>.)""")
_OPERATOR = re.compile(r"[|&;<]+|[\d&]?>.*")


def split(command: str) -> list[str]:
    """Leading `NAME=value` words get `env` before them, which gives them their effect."""
    command, words = command.replace("\r\n", "\n"), []
    for found in _NEXT.finditer(command):
        if found["unclosed"]:  # The text is not quoted here, since it may hold a key.
            lines = command[: found.end()].split("\n")
            where = f"line {len(lines)}, column {len(lines[-1])}"
            raise UsageError(f"the command's quote {found[0]} at {where} is never closed")
        if found["word"] and _OPERATOR.fullmatch(found[0]):
            raise UsageError(f"the command is run without a shell, so it cannot use {found[0]}")
        if found["word"]:
            words.append(re.sub(f"(?s){_QUOTED}", _unquoted, found[0]))
    return ["env", *words] if words and re.match(r"[A-Za-z_]\w*=", words[0]) else words


def _unquoted(found: re.Match[str]) -> str:
    single, double, escaped = found.groups("")
    return single or re.sub(r'\\(?:\n|([$`"\\]))', r"\1", double) or escaped.strip("\n")
