"""A published command, and the cards that it is published for."""

import itertools
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

_ASSIGNMENT = re.compile(r"\w+=")


@dataclass(frozen=True)
class Recipe:
    name: str
    model: str
    argv: tuple[str, ...]
    env: Mapping[str, str]
    card: str
    count: int
    is_beyond_its_node: bool = False
    """The command asks for more cards than its node has. `count` is then what it asks for."""


def split_command(text: str) -> tuple[dict[str, str], tuple[str, ...]]:
    """Returns the variables that stand before a shell command, and its words."""
    words = shlex.split(text.replace("\\\n", " "), comments=True)
    assignments = list(itertools.takewhile(_ASSIGNMENT.match, words))
    return dict(word.split("=", 1) for word in assignments), tuple(words[len(assignments) :])
