"""Reads a user's YAML file, with limits on its size and depth that keep parsing fast."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import yaml

from autolaunch.core import blocking
from autolaunch.core.failure import InputError

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
T = TypeVar("T")
_TIMEOUT_S = 10
_MAX_VALUES = 20_000
_CHARACTERS_PER_VALUE = 100
_MAX_DEPTH = 50


class Wrong(Exception):
    """A mistake in the file. The message is appended to the file's name."""


def read(path: Path, largest_kib: int, parse: Callable[[bytes], T], error: type[InputError]) -> T:
    def content() -> bytes:
        with path.open("rb") as file:
            return file.read((largest_kib << 10) + 1)

    try:
        if len(data := blocking.within(_TIMEOUT_S, content)) > largest_kib << 10:
            raise Wrong(f" is larger than {largest_kib:,} KiB")
        _check_limits(data)
        return parse(data)
    except OSError as failure:
        problem = f" cannot be read: {failure.strerror or 'reading it timed out'}"
    except yaml.MarkedYAMLError as failure:
        # PyYAML's own message quotes the line, which may contain an API key.
        line = failure.problem_mark.line + 1 if failure.problem_mark else 1
        problem = f", line {line}: not valid YAML: {failure.problem}"
    except yaml.reader.ReaderError as failure:
        problem = f" is not UTF-8 text: {failure.reason}"
    except Wrong as failure:
        problem = str(failure)
    raise error(f"{path}{problem}")


def _check_limits(data: bytes) -> None:
    """A few lines of aliases can expand to gigabytes, or nest deeply enough to crash a parser."""
    values = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # each anchor's value count and depth
    anchors: list[tuple[str | None, int]] = []  # each open collection, and the count at its start
    depths = [0]
    for event in yaml.parse(data, Loader):
        depth = 0
        if isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = (0, _MAX_DEPTH + 1)  # an alias inside it is a cycle
            anchors.append((event.anchor, values))
            depths.append(0)
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = anchors.pop(), depths.pop() + 1
            anchored[anchor] = (values - before, depth)
        elif isinstance(event, yaml.AliasEvent):
            held, depth = anchored.get(event.anchor, (0, 0))
            values += held
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = (1 + len(event.value) // _CHARACTERS_PER_VALUE, 0)
            values += anchored[event.anchor][0]
        depths[-1] = max(depths[-1], depth)
        if len(anchors) + depth > _MAX_DEPTH:
            raise Wrong(f" is nested too deeply: the limit is {_MAX_DEPTH} levels")
        if values > _MAX_VALUES:
            raise Wrong(f" has more than {_MAX_VALUES:,} values once its aliases are expanded")
