"""Numbers read from a line. A group's name gives its unit: `pool_gib` is stored as `pool_bytes`."""

import math
import re

from autolaunch.core.units import GIB, KIB, MIB, TIB

_UNITS = {"bytes": 1, "KiB": KIB, "MiB": MIB, "GiB": GIB, "TiB": TIB}
_SUFFIXES = {"gib": GIB, "mib": MIB}
# Every rank reports these, and the tightest rank decides.
_LEAST = {
    "pool_bytes",
    "pool_tokens",
    "base_bytes",
    "loaded_free_bytes",
    "free_bytes",
    "fits_context",
}
_MOST = {"weights_bytes"}
# A draft model repeats the first, and later errors the others.
_FIRST = {"context", "tried_bytes", "left_bytes", "gpu"}


def read(pattern: str, line: str) -> dict[str, float]:
    match = re.search(pattern, line)
    numbers = {}
    for name, text in match.groupdict().items() if match else ():
        stem, _, suffix = name.rpartition("_")
        if text is None or name == "version":
            continue
        number, _, unit = text.replace(",", "").partition(" ")
        try:
            value = float(number.rstrip(".") or 1)  # an empty group marks a fact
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
            # Some engines build a trial pool first, and speak of it in the same words.
            # The last line wins, since a slow rank may still be telling of its trial.
            if "pool_bytes" in known:
                known[name.removeprefix("sized_")] = value
            continue
        old = known.get(name, value)
        if name in _LEAST:
            value = min(old, value)
        elif name in _MOST:
            value = max(old, value)
        known[name] = old if name in _FIRST else value
