"""The state folder holds what earlier attempts showed, a history, and a list of running servers.

It must never prevent a start. A folder that is corrupt, full, read-only or hung causes a warning.
"""

import contextlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from autolaunch.state import privacy

FORMAT = 1
MASKING = 2
"""Each record stores this version of secret masking. The first release stored none."""
TIMEOUT_S = 5
_MAX_FILE_BYTES = 4 << 20


class NewerFormat(ValueError):
    pass


def write(path: Path, document: dict[str, Any]) -> None:
    """Replaces the file atomically, so that a crash or another writer cannot leave half of it."""
    privacy.make_folders(path.parent.parent, path.parent)
    fd, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    try:
        with open(fd, "w") as file:
            json.dump({"format": FORMAT, **document}, file, indent=1)
            file.flush()
            os.fsync(fd)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def parse(data: bytes) -> Any:
    """Parses strict JSON, and raises ValueError for anything else."""
    try:
        document = json.loads(data)
        json.dumps(document, allow_nan=False)  # `status --json` must not print a NaN
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return document


def read(path: Path) -> dict[str, Any]:
    """Raises OSError, or ValueError if autolaunch did not write the file."""
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {_MAX_FILE_BYTES >> 20} MiB")
    document = parse(data)
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise ValueError("it has no format number")
    if document["format"] > FORMAT:
        raise NewerFormat(f"it has format {document['format']}, from a newer autolaunch")
    return document
