"""The state folder: remembered evidence, a bounded history, and a note of what runs.

Nothing here may stop a launch: a folder that is corrupt, full, read-only or hung costs a warning.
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
"""It is stored in each record. A record without it is the first release's, which masked less."""
TIMEOUT_S = 5
_LARGEST_FILE_BYTES = 4 << 20


class NewerFormat(ValueError):
    pass


def write(path: Path, document: dict[str, Any]) -> None:
    """A reader sees the old file or the new one, also after a crash or beside another writer."""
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
    """Raises ValueError."""
    try:
        document = json.loads(data)
        json.dumps(document, allow_nan=False)  # or `status --json` would pass a NaN on
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return document


def read(path: Path) -> dict[str, Any]:
    """Raises OSError, or ValueError for what is not a file of ours."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE_BYTES + 1)
    if len(data) > _LARGEST_FILE_BYTES:
        raise ValueError(f"it is larger than {_LARGEST_FILE_BYTES >> 20} MiB")
    document = parse(data)
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise ValueError("it states no format")
    if document["format"] > FORMAT:
        raise NewerFormat(f"it has format {document['format']}, from a newer autolaunch")
    return document
