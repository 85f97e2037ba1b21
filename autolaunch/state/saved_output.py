"""Keeps the end of each failed attempt's output, which a journal may have rotated away."""

import contextlib
import datetime
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from autolaunch import state
from autolaunch.core import blocking, text
from autolaunch.state import privacy

KEPT_BYTES = 128 << 10
"""A failure of vLLM on eight ranks prints about half of this."""
_KEPT_FILES = 50


def save(folder: Path, output: bytes, cause: str, secrets: Sequence[str]) -> str | None:
    """Returns the file's path, or None if the state folder cannot be written."""
    if len(output) >= KEPT_BYTES:
        # The first line is cut, and may have lost the words that mark a secret as one.
        output = b"".join(output[-KEPT_BYTES:].splitlines(keepends=True)[1:])
    lines = output.decode(errors="replace").splitlines()
    with contextlib.suppress(OSError):
        return blocking.within(state.TIMEOUT_S, lambda: _write(folder, lines, cause, secrets))
    return None


def _write(folder: Path, lines: Sequence[str], cause: str, secrets: Sequence[str]) -> str:
    logs = folder.absolute() / "logs"
    privacy.make_folders(folder, logs)
    now = datetime.datetime.now(datetime.timezone.utc)
    fd, path = tempfile.mkstemp(".log", f"{now:%Y%m%dT%H%M%S.%f}Z-{cause}-", logs)
    with open(fd, "w", encoding="utf-8") as file:
        file.writelines(f"{text.mask(line, secrets)}\n" for line in lines)
    for old in sorted(logs.glob("*T*Z-*.log"))[:-_KEPT_FILES]:
        with contextlib.suppress(OSError):  # another server may have removed it first
            os.unlink(old)
    return path
