"""The files of remembered evidence. There is one for each command on each kind of setup."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from autolaunch import state
from autolaunch.engines import command_text
from autolaunch.state import schema
from autolaunch.state.schema import Record

_MOST_FILES = 500


def command_id(argv: Sequence[str]) -> str:
    """No secret goes into it, so a changed key keeps what was learnt."""
    return schema.digest(command_text.masked(argv))


def path_of(folder: Path, argv: Sequence[str], setup: Mapping[str, Any]) -> Path:
    """Under --choose-gpus, one file holds the attempts on every placement."""
    named = {**setup, "devices": None} if "chosen_among" in setup else setup
    return folder / "settings" / f"{command_id(argv)}-{schema.digest(named)}.json"


def paths(folder: Path) -> list[Path]:
    return sorted((folder / "settings").glob("*-*.json"))


def paths_of_command(folder: Path, argv: Sequence[str]) -> list[Path]:
    """Returns its files on every setup, also under the name that the first release gave them."""
    wanted = command_id(argv)
    return [p for p in paths(folder) if p.name.startswith(wanted) or _present_id(p) == wanted]


def readable(folder: Path) -> Iterator[Record]:
    for path in paths(folder):
        with contextlib.suppress(OSError, ValueError):
            yield load(path)


def save(path: Path, record: Record) -> None:
    state.write(path, schema.to_json(record))
    others = list(path.parent.glob("*.json"))
    if len(others) > _MOST_FILES:
        with contextlib.suppress(OSError):
            min(others, key=lambda other: other.stat().st_mtime).unlink()


def load(path: Path) -> Record:
    """Raises OSError or ValueError."""
    return schema.from_json(state.read(path))


def _present_id(path: Path) -> str | None:
    """The first release masked less of a command, and so took another digest of it."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        data = state.read(path)
        if "masking" not in data:
            return command_id(data["command"])
    return None
