"""The steps by which sizes come down."""

from dataclasses import replace
from typing import Any

from autolaunch.core.settings import Settings

SMALLER_GRAPHS = (64, 8)
LEAST = {"batch_tokens": 256, "seqs": 4}
SIZES = ("batch_tokens", "seqs", "graph_size", "compile_jobs", "pool_bytes", "context")


def leaner(settings: Settings, *keys: str, divisor: int = 4) -> Settings:
    """One step down on each of these. Steps are large: a launch costs more than a small batch."""
    changes: dict[str, Any] = {}
    for key in keys:
        value = getattr(settings, key)
        if key == "eager":
            changes[key] = True
        elif key == "graph_size":
            changes[key] = next((size for size in SMALLER_GRAPHS if 2 * size <= value), value)
        elif key == "batch_tokens" and not settings.chunked_prefill:
            changes |= {"chunked_prefill": True, key: min(value, 2048)}
        else:
            # A power of two divides by every page size.
            smaller = 1 << max(value // divisor, 1).bit_length() - 1
            changes[key] = min(value, max(smaller, LEAST[key]))
    return replace(settings, **changes)


def is_leaner(key: str, new: Settings, old: Settings) -> bool:
    before, after = getattr(old, key), getattr(new, key)
    if key in SIZES:
        return after is not None and (before is None or after < before)
    return bool(after) and after != before
