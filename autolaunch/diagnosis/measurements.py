"""Reads numbers from a line. A group's name gives its unit: `pool_gib` becomes `pool_bytes`."""

import math
import re

from autolaunch.core.units import GIB, KIB, MIB, TIB

_UNITS = {"bytes": 1, "KiB": KIB, "MiB": MIB, "GiB": GIB, "TiB": TIB}
_SUFFIXES = {"gib": GIB, "mib": MIB}
# Every rank reports these, and the rank with the least room sets the limit.
_KEEP_SMALLEST = {
    "pool_bytes",
    "pool_tokens",
    "base_bytes",
    "loaded_free_bytes",
    "free_bytes",
    "fits_context",
}
_KEEP_LARGEST = {"weights_bytes"}
# A draft model logs a context of its own, and errors that follow the first log their own sizes.
_KEEP_FIRST = {"context", "tried_bytes", "left_bytes", "gpu"}


def read(pattern: str, line: str) -> dict[str, float]:
    match = re.search(pattern, line)
    numbers = {}
    for name, text in match.groupdict().items() if match else ():
        stem, _, suffix = name.rpartition("_")
        if text is None or name == "version":
            continue
        number, _, unit = text.replace(",", "").partition(" ")
        try:
            value = float(number.rstrip(".") or 1)  # An empty group means yes, stored as 1.
        except ValueError:
            continue
        if suffix in _SUFFIXES or suffix == "size":
            name, value = f"{stem}_bytes", value * _SUFFIXES.get(suffix, _UNITS.get(unit, 1))
        if math.isfinite(value):
            numbers[name] = value
    return numbers


def merge(known: dict[str, float], new: dict[str, float]) -> None:
    for name, value in new.items():
        if name.startswith("sized_"):
            # Some engines first build a trial KV cache, and log it with the same message.
            # The last line wins, since a slow rank may still be logging its trial.
            if "pool_bytes" in known:
                known[name.removeprefix("sized_")] = value
            continue
        old = known.get(name, value)
        if name in _KEEP_SMALLEST:
            value = min(old, value)
        elif name in _KEEP_LARGEST:
            value = max(old, value)
        known[name] = old if name in _KEEP_FIRST else value
