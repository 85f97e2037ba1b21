"""The errors that a Python file can raise, and whether a rule covers them."""

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from autolaunch.diagnosis import rules, search
from drift.release import HOLE, PLACEHOLDER, File, _template

_FEWEST_WORDS = 3


@dataclass(frozen=True)
class Raised:
    line: int
    text: str
    """The exception's name and its message, with a hole for each value."""

    @property
    def shown(self) -> str:
        return " ".join(self.text.replace(HOLE, "{}").split())


def raised_in(file: File) -> list[Raised]:
    """A message that is built elsewhere, or that has hardly any words, is left out."""
    found = {}
    for line, name, message in _statements(file):
        if isinstance(message, ast.Call) and isinstance(message.func, ast.Attribute):
            message = message.func.value  # "...".format(...)
        elif isinstance(message, ast.BinOp) and isinstance(message.op, ast.Mod):
            message = message.left
        words = PLACEHOLDER.sub(HOLE, _template(message))
        if len(words.replace(HOLE, "").split()) >= _FEWEST_WORDS:
            found[f"{name}: {words}"] = line
    return sorted((Raised(line, text) for text, line in found.items()), key=lambda one: one.line)


def _statements(file: File) -> Iterator[tuple[int, str, ast.expr]]:
    for node in file.nodes:
        if isinstance(node, ast.Assert) and node.msg:
            yield node.lineno, "AssertionError", node.msg
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call) and node.exc.args:
            yield node.lineno, ast.unparse(node.exc.func), node.exc.args[0]


@functools.cache
def _search(engine: str) -> search.Search:
    return search.Search(rules.index(engine))


def coverage(error: Raised, engine: str) -> Literal["own", "broad", "none"]:
    """A broad rule is one with `echo`. A digit stands for each value in the message."""
    printed = error.text.replace(HOLE, "8").encode(errors="replace") + b"\n"
    found = [
        rule
        for line in _search(engine).matching(printed)
        for section in ("causes", "harmless", "crashes", "wrappers")
        for rule in line.sections.get(section, ())
    ]
    return "none" if not found else "broad" if all(rule.echo for rule in found) else "own"
