"""What the user asks of autolaunch itself, from flags, variables or Python's keyword arguments."""

import contextlib
import difflib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from autolaunch.core import folders, units, versions
from autolaunch.core.failure import UsageError

REMEDIES = ("more-memory", "fp8-kv", "fp8-weights", "fewer-media", "float16")
PROBES = ("full", "prefill", "request", "health")
CHECKS = (
    *("engine", "command", "driver", "devices", "health", "xid", "topology", "cuda", "capability"),
    *("shm", "nccl", "model", "tokenizer", "checksums", "disk", "space", "port"),
)

Reader = Callable[[Any], Any]
"""It takes text or a Python value. For a wrong one, it raises ValueError with what it wants."""


def _number(parse: Callable[[str], float], least: float, wanted: str) -> Reader:
    def read(given: Any) -> Any:
        with contextlib.suppress(ValueError):
            number = parse(given) if isinstance(given, str) else given
            if isinstance(number, int | float) and least <= number < 1 << 63:
                return number
        raise ValueError(wanted)

    return read


def _parse_tokens(text: str) -> int:
    digits, unit = re.findall(r"(?s)^(.*?)(k|Ki?|)$", text.strip().replace(",", ""))[0]
    return int(digits.replace("_", "")) * {"": 1, "k": 1000}.get(unit, 1024)


def _switch(given: Any) -> bool:
    on, off = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
    if isinstance(given, str) and given.lower() not in on + off:
        raise ValueError("1 or 0")
    return given.lower() in on if isinstance(given, str) else bool(given)


def _one_of(choices: Sequence[str]) -> Reader:
    def read(given: Any) -> Any:
        if given not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return given

    return read


def _several(read: Reader) -> Reader:
    def read_each(given: Any) -> list[str]:
        text = given if isinstance(given, str) else " ".join(given)
        return [read(word) for word in re.findall(r"[^\s,]+", text)]

    return read_each


def _version(given: Any) -> str:
    if not versions.parse(str(given)):
        raise ValueError("a version such as 0.32.0")
    return str(given)


tokens_or_0 = _number(_parse_tokens, 0, "a number of tokens, such as 8192 or 32K")
_tokens = _number(_parse_tokens, 1, "a number of tokens above 0, such as 8192 or 32K")
_size = _number(units.parse, 1, "a size above 0 with its unit, such as 20GiB or 500MB")
size_or_0 = _number(units.parse, 0, "a size with its unit, such as 20GiB or 500MB")
_count = _number(int, 1, "a whole number, 1 or more")
_count_or_0 = _number(int, 0, "a whole number, 0 or more")
_seconds = _number(float, 0.1, "a number of seconds, 0.1 or more")
_seconds_or_0 = _number(float, 0, "a number of seconds, 0 or more")


def _option(default: Any, read: Reader) -> Any:
    return field(default=default, metadata={"read": read})


@dataclass(frozen=True, kw_only=True)
class Options:
    """cli/parser.py says what each one means."""

    min_context: int | None = _option(None, _tokens)
    min_concurrency: int = _option(1, _count)
    pin: Sequence[str] = _option((), _several(str))
    memory: int | None = _option(None, _size)
    reserve: int | None = _option(None, size_or_0)
    allow: Sequence[str] = _option((), _several(_one_of(REMEDIES)))
    max_attempts: int = _option(6, _count)
    max_restarts: int = _option(5, _count_or_0)
    no_preflight: bool = _option(False, _switch)
    stall_timeout: float = _option(600, _seconds)
    stop_timeout: float | None = _option(None, _seconds_or_0)
    wait_for_gpu: float = _option(0, _seconds_or_0)
    status_port: str | None = _option(None, str)
    probe: str | None = _option(None, _one_of(PROBES))
    once: bool = _option(False, _switch)
    engine: str | None = _option(None, _one_of(folders.engine_names()))
    engine_version: str | None = _option(None, _version)
    events: str | None = _option(None, os.fsdecode)
    state_dir: str | None = _option(None, os.fsdecode)
    termination_log: str | None = _option(None, os.fsdecode)
    observe: bool = _option(False, _switch)
    ignore: Sequence[str] = _option((), _several(_one_of(CHECKS)))
    choose_gpus: bool = _option(False, _switch)
    start_timeout: float | None = _option(None, _seconds)
    hang_timeout: float | None = _option(None, _seconds)
    check_answer: bool = _option(False, _switch)
    no_read_ahead: bool = _option(False, _switch)
    on_event: str | None = _option(None, os.fsdecode)

    def __post_init__(self) -> None:
        for one in fields(self):
            value = read(one.name, getattr(self, one.name), READERS[one.name])
            object.__setattr__(self, one.name, one.default if value is None else value)
        if self.observe and self.probe is None:  # A long prefill could end the server.
            object.__setattr__(self, "probe", "request")

    @property
    def ignored(self) -> frozenset[str]:
        """The checks whose faults are only warnings."""
        return frozenset(self.ignore)


READERS: dict[str, Reader] = {one.name: one.metadata["read"] for one in fields(Options)}


class UnknownOption(UsageError, TypeError):
    """It is also a TypeError, as for any other unknown keyword argument."""


def from_keywords(keywords: Mapping[str, Any]) -> Options:
    for name in keywords.keys() - READERS.keys():
        near = difflib.get_close_matches(name, [*READERS, "profile"], 1, 0.8)
        advice = f"Did you mean {near[0]}?" if near else "The engine's flags go in the command."
        raise UnknownOption(f"{name} is not an option of this function. {advice}")
    return Options(**keywords)


def read(source: str, given: Any, reader: Reader) -> Any:
    """`source` is the flag, variable or keyword that gave the value. None stays None."""
    try:
        return None if given is None else reader(given)
    except ValueError as error:
        raise UsageError(f"{source} wants {error}, not {given!r}") from None
    except TypeError:
        raise UsageError(f"{source} cannot be {given!r}") from None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
