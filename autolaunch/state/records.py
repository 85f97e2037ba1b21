"""Remembered evidence on disk: one file for each command on each kind of setup."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autolaunch import state
from autolaunch.core.failure import CAUSES, Failure
from autolaunch.core.settings import Device, Settings
from autolaunch.engines import command_text
from autolaunch.planning.evidence import Attempt

_MOST_FILES = 500
_SETTING_TYPES = {
    field.name: next(t for t in (bool, int, float, str) if t.__name__ in str(field.type))
    for field in dataclasses.fields(Settings)
}


@dataclass(frozen=True)
class Record:
    command: Sequence[str]
    """With its secrets masked."""
    setup: Mapping[str, Any]
    """Engine version, model revision, GPUs and driver: what the evidence is valid for."""
    attempts: Sequence[Attempt] = ()
    context: int | None = None
    """The last one verified."""
    request: str = ""
    """A digest of the options under which it was verified."""
    engine_version: str | None = None
    time: float = 0
    masking: int = state.MASKING
    """1 if the first release took the digests in `setup`."""


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=sorted).encode()).hexdigest()[
        :16
    ]


def command_id(argv: Sequence[str]) -> str:
    """No secret goes into it, so a changed key keeps what was learnt."""
    return digest(command_text.masked(argv))


def path_of(folder: Path, command_id: str, setup: Mapping[str, Any]) -> Path:
    return folder / "settings" / f"{command_id}-{digest(setup)}.json"


def paths(folder: Path) -> list[Path]:
    return sorted((folder / "settings").glob("*-*.json"))


def paths_of_command(folder: Path, argv: Sequence[str]) -> list[Path]:
    """On every setup, and also under the name that the first release gave it."""
    wanted = command_id(argv)
    return [p for p in paths(folder) if p.name.startswith(wanted) or _present_id(p) == wanted]


def readable(folder: Path) -> Iterator[Record]:
    for path in paths(folder):
        with contextlib.suppress(OSError, ValueError):
            yield load(path)


def _present_id(path: Path) -> str | None:
    """The first release masked less of a command, and so took another digest of it."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        data = state.read(path)
        if "masking" not in data:
            return command_id([_of(str, word) for word in data["command"]])
    return None


def save(path: Path, record: Record) -> None:
    state.write(path, dataclasses.asdict(record))
    others = list(path.parent.glob("*.json"))
    if len(others) > _MOST_FILES:
        with contextlib.suppress(OSError):
            min(others, key=lambda other: other.stat().st_mtime).unlink()


def load(path: Path) -> Record:
    """Passes over keys that this release does not know. Raises OSError or ValueError."""
    data = state.read(path)
    try:
        return Record(
            [_of(str, word) for word in data["command"]],
            _of(dict, data["setup"]),
            [_attempt(attempt) for attempt in data["attempts"]],
            _optional(int, data["context"]),
            _of(str, data["request"]),
            _optional(str, data["engine_version"]),
            _of(float, data["time"]),
            _of(int, data.get("masking", 1)),
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it is damaged ({error!r})") from None


def _attempt(data: Mapping[str, Any]) -> Attempt:
    failure, device = data["failure"], data["device"]
    if failure and failure["cause"] not in CAUSES:
        raise KeyError(failure["cause"])
    return Attempt(
        {k: _of(_SETTING_TYPES[k], v) for k, v in data["changes"].items() if k in _SETTING_TYPES},
        {name: _of(float, value) for name, value in data["measured"].items()},
        device
        and Device(
            _of(str, device["name"]),
            max(_of(int, device["total_bytes"]), 1),
            _of(int, device["free_bytes"]),
            device["capability"]
            and (_of(int, device["capability"][0]), _of(int, device["capability"][1])),
            bool(device["is_cpu"]),
            bool(device["unified"]),
            _optional(int, device["limit_bytes"]),
        ),
        failure
        and Failure(
            failure["cause"],
            tuple(_of(str, line) for line in failure["lines"]),
            _optional(str, failure["phase"]),
            lever=_optional(str, failure["lever"]),
        ),
        verified=bool(data["verified"]),
        context=_optional(int, data["context"]),
    )


def _of(kind: type, value: Any) -> Any:
    fits = isinstance(value, int | float) if kind is float else isinstance(value, kind)
    if not fits or (isinstance(value, int | float) and not abs(value) < 1 << 62):
        raise TypeError(f"{value!r:.40} is no {kind.__name__}")
    return value


def _optional(kind: type, value: Any) -> Any:
    return None if value is None else _of(kind, value)
