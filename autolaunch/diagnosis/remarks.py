"""What is worth saying of a log that shows no failure. The words are the profile's `remarks`."""

import math
import re
from collections.abc import Mapping

from autolaunch import profiles
from autolaunch.core.units import size


def remarks(engine: str | None, measured: Mapping[str, float]) -> list[str]:
    """A remark is made if the log gave every figure that it names, and its `when` too."""
    figures = {name: _spelled(name, value) for name, value in _with_facts(measured).items()}
    found = []
    for remark in profiles.engine(engine).data.get("remarks", ()) if engine else ():
        names = {remark["when"], *re.findall(r"\{(\w+)\}", remark["say"])}
        if names <= figures.keys():
            found.append(re.sub(r"\{(\w+)\}", lambda match: figures[match[1]], remark["say"]))
    return found


def _with_facts(measured: Mapping[str, float]) -> dict[str, float]:
    n = dict(measured)
    if "peak_bytes" in n and n.get("total_bytes"):
        if n.get("outside_bytes", 0) > 0.2 * n["total_bytes"]:
            n["crowded"] = 1
        elif "outside_bytes" not in n and n["peak_bytes"] > 0.8 * n["total_bytes"]:
            n["high_peak"] = 1
    if n.get("pool_tokens", 0) > 2 * n.get("shrunk_context", math.inf):
        del n["shrunk_context"]  # a slow rank's trial pool
    return n


def _spelled(name: str, value: float) -> str:
    if name.endswith("_bytes"):
        return size(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}"
