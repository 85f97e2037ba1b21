"""Reads a little-endian GGUF header of version 2 or 3. It keeps only the length of a long array.

The gguf package builds a numpy view of every token, which takes 5 s and 230 MiB for 152,000.
"""

import math
import os
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

_SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MAX_KEPT_LENGTH = 4096
_MAX_ENTRIES = 1 << 16
_MAX_STRINGS = 1 << 22
_MAX_DIMENSIONS = 4
_MAX_HEADER_MIB = 128


class BadHeader(ValueError):
    pass


class Header(NamedTuple):
    metadata: dict[str, Any]
    """An array of strings, or of over 4,096 numbers, is replaced by its length."""
    tensor_bytes: dict[str, int]
    cut_short: bool


def read(path: Path) -> Header:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise BadHeader("is not a GGUF file")
        reader = _Reader(file)
        if (version := reader.number("I")) not in (2, 3):
            raise BadHeader(f"has GGUF version {version}, and autolaunch reads only 2 and 3")
        tensors, keys = reader.count(_MAX_ENTRIES), reader.count(_MAX_ENTRIES)
        metadata = {reader.string(): reader.value(reader.number("I")) for _ in range(keys)}
        listed = sorted(reader.tensor() for _ in range(tensors))
        ends = [*(tensor.start for tensor in listed[1:]), reader.size - file.tell()]
    sizes = {t.name: end - t.start for t, end in zip(listed, ends, strict=False)}
    # Other tensors of the same type show how large the last one should be, without a type table.
    alike = [t for t in listed[:-1] if t.kind == listed[-1].kind and t.elements]
    alignment = metadata.get("general.alignment")
    padding = alignment if isinstance(alignment, int) else 32
    element_bytes = max(((sizes[t.name] - padding) / t.elements for t in alike), default=0)
    cut_short = any(sizes[t.name] < max(t.elements * element_bytes, 0) for t in listed[-1:])
    return Header(metadata, sizes, cut_short)


class _Tensor(NamedTuple):
    start: int
    name: str
    kind: int
    elements: int


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size

    def number(self, code: str) -> Any:
        return self._unpack(f"<{code}")[0]

    def count(self, limit: int) -> int:
        if (count := int(self.number("Q"))) > limit:
            raise BadHeader("has a header that is damaged or truncated")
        return count

    def string(self) -> str:
        if self._file.tell() > _MAX_HEADER_MIB << 20:
            raise BadHeader(f"has a header larger than {_MAX_HEADER_MIB} MiB")
        length = self.count(self.size)
        kept = self._file.read(min(length, _MAX_KEPT_LENGTH))
        self._file.seek(length - len(kept), os.SEEK_CUR)
        return kept.decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            return self.number(_code(kind))
        if (kind := self.number("I")) == _STRING:
            for _ in range(count := self.count(_MAX_STRINGS)):
                self._file.seek(self.count(self.size), os.SEEK_CUR)
            return count
        layout = f"<{(count := self.count(self.size))}{_code(kind)}"
        if count <= _MAX_KEPT_LENGTH:
            return list(self._unpack(layout))
        self._file.seek(struct.calcsize(layout), os.SEEK_CUR)
        return count

    def tensor(self) -> _Tensor:
        name = self.string()
        if (dimensions := self.number("I")) > _MAX_DIMENSIONS:
            raise BadHeader("has a damaged list of tensors")
        *sides, kind, start = self._unpack(f"<{dimensions}QIQ")
        return _Tensor(start, name, kind, math.prod(sides))

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        try:
            return struct.unpack(layout, self._file.read(struct.calcsize(layout)))
        except struct.error:
            raise BadHeader("has a header that is damaged or truncated") from None


def _code(kind: int) -> str:
    if kind not in _SCALARS:
        raise BadHeader(f"holds a value of the unknown type {kind}")
    return _SCALARS[kind]
