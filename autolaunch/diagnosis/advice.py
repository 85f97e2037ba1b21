"""Words for a failure: its numbers, its evidence and what to do."""

import math
import re
from collections.abc import Iterable

from autolaunch import profiles
from autolaunch.core import text
from autolaunch.core.failure import CAUSES, Failure
from autolaunch.core.units import size

_PLAIN = {
    "fraction": "the memory fraction",
    "context": "the context length",
    "batch_tokens": "the prefill batch",
    "seqs": "the number of sequences",
    "port": "port",
}
_LONGEST_QUOTE = 600


def summary(failure: Failure, engine: str | None) -> str:
    """The cause in words, with the numbers that the engine gave."""
    n, figures = failure.numbers, []
    if failure.cause.startswith("oom_") and "tried_bytes" in n:
        gpu = f"GPU {n['gpu']:.0f}: " if "gpu" in n else ""
        figures.append(f"{gpu}needed {size(n['tried_bytes'])}")
        if "left_bytes" in n:
            figures.append(f"{size(n['left_bytes'])} free")
    for name, words in _FIGURES.get(failure.cause, {}).items():
        if name in n:
            figures.append(words.format(size(n[name]) if "_bytes" in name else f"{n[name]:,.0f}"))
    own = profiles.engine(engine).data.get("summaries", {}) if engine else {}
    cause: str = own.get(failure.cause, CAUSES[failure.cause].summary)
    return cause + (f" ({', '.join(figures)})" if figures else "")


_INFERRED = {"estimated_bytes": "inferred from a crash: about {} needed", "room_bytes": "{} free"}
_FIGURES = {
    "oom_kv_alloc": _INFERRED,
    "oom_graph": _INFERRED,
    "context_exceeds_kv": {
        "failed_context": "{} tokens asked",
        "needed_bytes": "{} needed",
        "pool_bytes": "the pool has {}",
        "fits_context": "{} tokens fit",
    },
    "context_exceeds_model": {"context_limit": "{} tokens"},
    "no_kv_memory": {"weights_bytes": "the weights take {}", "pool_bytes": "{} left"},
    "free_memory_short": {"free_bytes": "{} free", "total_bytes": "{} in all"},
    "seqs_exceed_cache": {"seqs_limit": "room for {}"},
}


def evidence(failure: Failure, secrets: Iterable[str] = ()) -> list[str]:
    quotes = (text.mask(line, secrets).strip("\ufeff \t") for line in failure.lines)
    return [q if len(q) <= _LONGEST_QUOTE else q[:_LONGEST_QUOTE] + " ..." for q in quotes]


def advice(failure: Failure | None, engine: str | None) -> str:
    cause = failure.cause if failure else "none"
    own = profiles.engine(engine).data.get("advice", {}) if engine else {}
    words = (
        (failure and failure.advice) or own.get(cause) or profiles.read("common")["advice"][cause]
    )
    flags = profiles.engine(engine).flags if engine else {}
    targets = _targets(failure) if failure else {}

    def name(match: re.Match[str]) -> str:
        key = match[1]
        label = flags[key].label() if key in flags else _PLAIN.get(key, match[0])
        return f"{label} to {targets.pop(key):.12g}" if key in targets else label

    if "context" in targets:
        words = words.replace("{context} to the model's limit", "{context}")
    return re.sub(r"\{(\w+)\}", name, words)


def _targets(failure: Failure) -> dict[str, float]:
    """The values that the log alone justifies."""
    n = failure.numbers
    match failure.cause:
        case "context_exceeds_kv" if "fits_context" in n:
            return {"context": n["fits_context"]}
        case "context_exceeds_kv" if (
            n.get("needed_bytes") and {"pool_bytes", "failed_context"} <= n.keys()
        ):
            share = 0.99 * n["pool_bytes"] / n["needed_bytes"]
            return {"context": n["failed_context"] * share // 64 * 64}
        case "context_exceeds_model" if "context_limit" in n:
            return {"context": n["context_limit"]}
        case "seqs_exceed_cache" if "seqs_limit" in n:
            return {"seqs": n["seqs_limit"]}
        case "free_memory_short" if "free_bytes" in n and n.get("total_bytes"):
            fraction = math.floor(100 * n["free_bytes"] / n["total_bytes"] - 3) / 100
            return {"fraction": fraction} if fraction > 0 else {}
        case "oom_graph" | "oom_kv_alloc" | "oom_serving" if n.get("fraction", 0) > 0.1:
            return {"fraction": round(n["fraction"] - 0.06, 2)}
    return {}
