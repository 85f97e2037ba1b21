"""The steps by which settings are reduced. They are large, since each attempt costs minutes."""

from dataclasses import replace
from typing import Any

from autolaunch.core.settings import Settings

SMALLEST = {"batch_tokens": 256, "seqs": 4, "compile_jobs": 1}
SIZES = ("batch_tokens", "seqs", "graph_size", "compile_jobs", "pool_bytes", "context")
HAS_STEPS = (*SMALLEST, "graph_size", "eager")
_GRAPH_SIZES = (64, 8)
_USUAL_COMPILE_JOBS = 8


def leaner(settings: Settings, *keys: str, divisor: int = 4) -> Settings:
    """Returns the settings with each of these one step lower."""
    changes: dict[str, Any] = {}
    for key in keys:
        value = getattr(settings, key) or _USUAL_COMPILE_JOBS
        if key == "eager":
            changes[key] = True
        elif key == "graph_size":
            changes[key] = next((size for size in _GRAPH_SIZES if 2 * size <= value), value)
        elif key == "batch_tokens" and not settings.chunked_prefill:
            changes |= {"chunked_prefill": True, key: min(value, 2048)}
        else:
            # A power of two divides by every page size.
            smaller = 1 << max(value // divisor, 1).bit_length() - 1
            changes[key] = min(value, max(smaller, SMALLEST[key]))
    return replace(settings, **changes)


def is_leaner(key: str, new: Settings, old: Settings) -> bool:
    before, after = getattr(old, key), getattr(new, key)
    if key in SIZES:
        return after is not None and (before is None or after < before)
    return bool(after) and after != before
