"""Checks that a weight file is complete, from its header or from its recorded checksum."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from autolaunch.core import blocking
from autolaunch.core.units import MIB

_MAX_HEADER_BYTES = 100_000_000  # the safetensors library's own limit
_NUMBERED = re.compile(r"(.+-)(\d{5})(-of-(\d{5})\.(?:safetensors|gguf|bin))")
_DIGEST = re.compile(r"[0-9a-f]{64}|[0-9a-f]{40}")
_CHUNK_BYTES = 16 * MIB
_STALL_S = 30


def with_siblings(files: Sequence[Path]) -> list[Path]:
    """Adds the other shards that a name such as model-00001-of-00003 implies."""
    if not (files and (match := _NUMBERED.fullmatch(files[0].name))):
        return list(files)
    total = int(match[4])
    if len(files) >= total or match[2] == "00000":
        return list(files)
    named = (files[0].with_name(f"{match[1]}{n:05}{match[3]}") for n in range(1, total + 1))
    return sorted({*files, *named})


def damage(path: Path) -> str | None:
    """Describes the damage in words that follow the file's name, or returns None."""
    with path.open("rb") as file:
        size_bytes, start = os.fstat(file.fileno()).st_size, file.read(24)
        if not start:
            return "is empty"
        if start.startswith(b"version https://git-lfs"):
            return "is a Git LFS pointer, not the weights"
        if path.suffix == ".gguf":
            return None if start.startswith(b"GGUF") else "is not a GGUF file"
        if path.suffix != ".safetensors":
            return None
        header_bytes = int.from_bytes(start[:8], "little")
        if header_bytes > _MAX_HEADER_BYTES:
            return "is not a safetensors file"
        if 8 + header_bytes > size_bytes:
            return f"is truncated within its header, at {size_bytes:,} bytes"
        file.seek(8)
        try:
            header = json.loads(file.read(header_bytes))
            ends = (one["data_offsets"][1] for key, one in header.items() if key != "__metadata__")
            whole_bytes = 8 + header_bytes + max(ends, default=0)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return "has a damaged header"
    if size_bytes < whole_bytes:
        return f"is truncated: it has {size_bytes:,} of {whole_bytes:,} bytes"
    return None


def matches_download(path: Path) -> bool | None:
    """Returns None if no checksum was recorded. It raises TimeoutError if a read stalls."""
    expected = blocking.within(_STALL_S, lambda: _recorded_digest(path))
    if expected is None:
        return None
    # The file is unbuffered, because closing a buffered one would wait for a stuck read.
    with blocking.within(_STALL_S, lambda: path.open("rb", buffering=0)) as file:
        size_bytes = blocking.within(_STALL_S, lambda: os.fstat(file.fileno()).st_size)
        # The hub names a large file by its SHA-256, and a small one as Git does.
        git_header = b"blob %d\0" % size_bytes
        digest = hashlib.sha256() if len(expected) == 64 else hashlib.sha1(git_header)
        while chunk := blocking.within(_STALL_S, lambda: file.read(_CHUNK_BYTES)):
            digest.update(chunk)
    return digest.hexdigest() == expected


def _recorded_digest(path: Path) -> str | None:
    """Reads the checksum from the blob's name, or from what `hf download --local-dir` wrote."""
    with contextlib.suppress(OSError):
        blob = path.readlink()
        if blob.parent.name == "blobs" and _DIGEST.fullmatch(blob.name):
            return blob.name
    with contextlib.suppress(OSError, ValueError):
        note = path.parent / ".cache/huggingface/download" / f"{path.name}.metadata"
        _commit, etag, *_ = note.read_text().split()
        if _DIGEST.fullmatch(etag):
            return etag
    return None
