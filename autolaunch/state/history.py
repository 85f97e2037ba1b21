"""What happened and what runs now, written from the supervisor's events."""

import contextlib
import fcntl
import json
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from autolaunch import state
from autolaunch.core import blocking
from autolaunch.core.events import Event, Phase, Start
from autolaunch.host import namespaces
from autolaunch.state import privacy

_FILE_BYTES = 1 << 20
_MOST_FOREIGN_NOTES = 200
_INTERNAL = ("format", "started", "pids_of")
_SHOWN = ("command", "engine", "attempt", "url", "context", "pool_tokens", "concessions")


class History:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._note = folder / "running" / f"{os.getpid()}-{os.urandom(4).hex()}.json"
        self._facts: dict[str, Any] = {
            "pid": os.getpid(),
            "started": psutil.Process().create_time(),
            "pids_of": _pids_of(),
        }

    def __call__(self, event: Event) -> None:
        if event.is_recorded and not isinstance(event, Phase):
            blocking.within(state.TIMEOUT_S, lambda: self._write(event))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            blocking.within(state.TIMEOUT_S, self._note.unlink)

    def _write(self, event: Event) -> None:
        fields = event.as_json()
        if isinstance(event, Start):
            privacy.tighten(self._folder)
            _remove_stale_notes(self._folder)
        if event.state:
            self._facts |= {key: fields[key] for key in _SHOWN if key in fields}
            self._facts |= {"state": event.state.in_status, "since": event.time}
            state.write(self._note, self._facts)
        privacy.make_folders(self._folder)
        writer = {"supervisor": os.getpid(), "host": socket.gethostname()}
        line = json.dumps({**fields, **writer}).encode() + b"\n"
        path = self._folder / "history.jsonl"
        with open(path, "ab", buffering=0, opener=privacy.opener) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(line)
            # Another writer may have rotated the file while we waited for it.
            if file.tell() > _FILE_BYTES and os.path.samestat(os.fstat(file.fileno()), path.stat()):
                path.replace(f"{path}.1")


def events(folder: Path) -> Iterator[dict[str, Any]]:
    """Yields the oldest first, passing over a line that was cut short and another user's file."""
    for name in ("history.jsonl.1", "history.jsonl"):
        with (
            contextlib.suppress(FileNotFoundError, PermissionError),
            (folder / name).open("rb") as file,
        ):
            while line := file.readline(_FILE_BYTES):
                with contextlib.suppress(ValueError):
                    event = state.parse(line)
                    if isinstance(event, dict) and {"time", "event"} <= event.keys():
                        yield event


def running(folder: Path) -> list[dict[str, Any]]:
    """Returns the supervisors whose processes can be seen from here."""
    alive = (note for _, note, is_alive in _notes(folder) if is_alive)
    return [{key: note[key] for key in note if key not in _INTERNAL} for note in alive]


def _remove_stale_notes(folder: Path) -> None:
    """A container that was killed leaves a note that nobody can check. The oldest of those go."""
    notes = list(_notes(folder))
    unknown = sorted((str(note.get("since")), path) for path, note, alive in notes if alive is None)
    dead = [path for path, _, alive in notes if alive is False]
    for path in [*dead, *(path for _, path in unknown[:-_MOST_FOREIGN_NOTES])]:
        with contextlib.suppress(FileNotFoundError, PermissionError):  # it may be another user's
            path.unlink()


def _notes(folder: Path) -> Iterator[tuple[Path, dict[str, Any], bool | None]]:
    """Also yields whether each supervisor lives, or None on another node or in a container."""
    here = _pids_of()
    for path in sorted((folder / "running").glob("*.json")):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            note = state.read(path)
            visible = note.get("pids_of", here) == here
            yield path, note, _is_alive(note["pid"], note["started"]) if visible else None


def _pids_of() -> str:
    return f"{socket.gethostname()} {namespaces.pid_namespace()}"


def _is_alive(pid: int, started: float) -> bool:
    try:
        # The start time is computed from the boot time, which moves when the clock is adjusted.
        return abs(psutil.Process(pid).create_time() - started) < 5
    except (psutil.Error, OverflowError):
        return False
