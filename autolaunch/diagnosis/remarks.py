"""Chooses, from the profile's `remarks`, what to say about a log that shows no failure."""

import math
import re
from collections.abc import Mapping

from autolaunch import profiles
from autolaunch.core.units import size


def remarks(engine: str | None, measured: Mapping[str, float]) -> list[str]:
    """Return each remark for which the log gave its `when` figure and every figure in its text."""
    figures = {name: _formatted(name, value) for name, value in _with_derived(measured).items()}
    found = []
    for remark in profiles.engine(engine).data.get("remarks", ()) if engine else ():
        names = {remark["when"], *re.findall(r"\{(\w+)\}", remark["say"])}
        if names <= figures.keys():
            found.append(re.sub(r"\{(\w+)\}", lambda match: figures[match[1]], remark["say"]))
    return found


def _with_derived(measured: Mapping[str, float]) -> dict[str, float]:
    n = dict(measured)
    if "peak_bytes" in n and n.get("total_bytes"):
        if n.get("outside_bytes", 0) > 0.2 * n["total_bytes"]:
            n["crowded"] = 1
        elif "outside_bytes" not in n and n["peak_bytes"] > 0.8 * n["total_bytes"]:
            n["high_peak"] = 1
    if n.get("pool_tokens", 0) > 2 * n.get("shrunk_context", math.inf):
        del n["shrunk_context"]  # It came from the trial KV cache of a slow rank.
    return n


def _formatted(name: str, value: float) -> str:
    if name.endswith("_bytes"):
        return size(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}"
