"""Splits a command's text into words as a shell would, but expands and runs nothing.

`shlex` keeps the line break after a backslash, and takes a `#` inside a word for a comment.
"""

import itertools
import re

from autolaunch.core.failure import UsageError

_PIECE = re.compile(r"""(?as)'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|([^\s'"\\]+)""")
# Between words, blanks or a comment after a line's backslash do no harm, though a shell's would.
_BETWEEN = re.compile(r"(?a)\s+|#[^\n]*|\\(?:[ \t]+#[^\n]*|[ \t]*)(?:\n|\Z)")
_OPERATOR = re.compile(r"[|&;<]+|[\d&]?>.*")
_QUOTED = r"""(?s)\\.|'[^']{0,65536}'|"(?:\\.|[^"\\]){0,65536}"|"""
_SPACE = re.compile(_QUOTED + "( )")
_END_OF_COMMAND = re.compile(_QUOTED + r"([;&|\n<]|\d?>)")


def split(command: str) -> list[str]:
    """Leading `NAME=value` words get `env` before them, which gives them their effect."""
    command, words, at = command.replace("\r\n", "\n"), list[str](), 0
    while (start := at) < len(command):
        if gap := _BETWEEN.match(command, at):
            at = gap.end()
            continue
        words.append("")
        while piece := _PIECE.match(command, at):
            words[-1], at = words[-1] + _unquoted(piece), piece.end()
        if at == start:  # The text is not quoted here, since it may hold a key.
            lines = command[: at + 1].split("\n")
            where = f"line {len(lines)}, column {len(lines[-1])}"
            raise UsageError(f"the command's quote {command[at]} at {where} is never closed")
        if _OPERATOR.fullmatch(command[start:at]):
            raise UsageError(f"the command is run without a shell, so it cannot use {words[-1]}")
    return ["env", *words] if words and re.match(r"[A-Za-z_]\w*=", words[0]) else words


def as_written(command: str) -> list[str]:
    """Returns the words with their quotes."""
    spaces = [-1, *(found.start() for found in _SPACE.finditer(command) if found[1]), len(command)]
    return [command[start + 1 : end] for start, end in itertools.pairwise(spaces)]


def first_command(script: str) -> str:
    ends = (found.start() for found in _END_OF_COMMAND.finditer(script) if found[1])
    return script[: next(ends, None)].rstrip()


def _unquoted(found: re.Match[str]) -> str:
    single, double, escaped, plain = found.groups("")
    return plain or single or re.sub(r'\\(?:\n|([$`"\\]))', r"\1", double) or escaped.strip("\n")
