"""Puts a failure into words: its figures, its evidence and what to do."""

import re
from collections.abc import Iterable

from autolaunch import profiles
from autolaunch.core import text
from autolaunch.core.causes import CAUSES
from autolaunch.core.failure import Failure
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
    """Returns the cause in words, with the numbers that the engine gave."""
    n, figures = failure.numbers.as_dict(), []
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
        "pool_bytes": "the KV cache has {}",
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


def advice(
    failure: Failure | None,
    engine: str | None,
    with_values: bool = True,
    size_key: str = "fraction",
) -> str:
    """Returns what to do. `size_key` is the setting by which the command sizes its KV cache."""
    cause = failure.cause if failure else "none"
    own = profiles.engine(engine).data.get("advice", {}) if engine else {}
    words = (
        (failure and failure.advice) or own.get(cause) or profiles.read("common")["advice"][cause]
    )
    flags = profiles.engine(engine).flags if engine else {}
    values = dict(CAUSES[cause].logged_limits(failure.numbers)) if failure and with_values else {}

    def name(match: re.Match[str]) -> str:
        key = size_key if match[1] == "fraction" else match[1]
        label = flags[key].label() if key in flags else _PLAIN.get(key, match[0])
        return f"{label} to {values.pop(key):.12g}" if key in values else label

    if "context" in values:
        words = words.replace("{context} to the model's limit", "{context}")
    return re.sub(r"\{(\w+)\}", name, words)
