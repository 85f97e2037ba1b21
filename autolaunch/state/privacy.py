"""Keeps the state private to its owner, since commands and engines' errors are stored in it."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

FILE_MODE = 0o600
FOLDER_MODE = 0o700
_HISTORY = ("history.jsonl", "history.jsonl.1")
_SUBFOLDERS = ("settings", "running", "logs")


def make_folders(*folders: Path) -> None:
    """A folder that exists keeps its mode."""
    for folder in folders:
        folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)


def opener(path: str, flags: int) -> int:
    """Makes `open()` create a private file."""
    return os.open(path, flags, FILE_MODE)


def tighten(folder: Path) -> None:
    """Removes other users' access, except to a folder that also holds the user's own files."""
    paths = list(_contents(folder))
    with contextlib.suppress(OSError):
        if set(os.listdir(folder)) <= {*_HISTORY, *_SUBFOLDERS, "caches"}:
            paths.append(folder)
    for path in paths:
        with contextlib.suppress(OSError):  # some network file systems have no modes
            found = path.lstat()
            if found.st_uid != os.geteuid() or not found.st_mode & 0o077:
                continue
            if stat.S_ISREG(found.st_mode):
                path.chmod(FILE_MODE)
            # A folder that everyone may write to has been shared on purpose.
            elif stat.S_ISDIR(found.st_mode) and not found.st_mode & stat.S_IWOTH:
                path.chmod(FOLDER_MODE)


def unreadable(folder: Path) -> list[Path]:
    """Lists the paths that this user may not read, which a glob would skip silently."""
    found = []
    for path in (folder, *_contents(folder)):
        try:
            needed = os.R_OK | os.X_OK if stat.S_ISDIR(path.stat().st_mode) else os.R_OK
            if not os.access(path, needed, effective_ids=True):
                found.append(path)
        except PermissionError:
            found.append(path)
        except OSError:
            continue
    return found


def _contents(folder: Path) -> Iterator[Path]:
    yield from (folder / name for name in _HISTORY)
    for name in _SUBFOLDERS:
        yield folder / name
        with contextlib.suppress(OSError):
            inside = sorted((folder / name).iterdir())
            yield from (path for path in inside if path.suffix in (".json", ".corrupt", ".tmp"))
