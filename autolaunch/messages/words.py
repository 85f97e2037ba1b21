"""Changes, concessions and refusals in words. Pure."""

from collections.abc import Mapping, Sequence
from typing import Any

from autolaunch.core import text
from autolaunch.core.settings import Values
from autolaunch.core.units import size
from autolaunch.engines import command_text, editing
from autolaunch.engines.engine import Engine
from autolaunch.planning.evidence import Change, Plan
from autolaunch.planning.reasons import REMEDIES

_MOST_CLAUSES = 20
_COSTS = {
    "batch_tokens": "prefill batch: {new:,} of {old:,} tokens",
    "seqs": "concurrent sequences: {new:,} of {old:,}",
    "graph_size": "CUDA graphs for batches above {new}",
    "eager": "CUDA graphs, so decoding is slower",
    "kv_dtype": "cache precision: {new}",
    "quantization": "weight precision: {new}",
    "gpu_layers": "GPU layers: {new}, so the rest run slowly on the CPU",
    "media": "media per prompt: {new}",
}


def command_line(engine: Engine, values: Values) -> str:
    line, edits = command_text.pasteable(*engine.write(values)), engine.config_edits(values)
    return f"{line}  # {text.printable(edits)}" if edits else line


def change_line(engine: Engine, change: Change, previous: Values) -> str:
    key = change.key
    old = previous.get(key, engine.arguments.values.get(key) or change.old)
    if change.new is True:
        spelled = engine.profile.flags[key].words(engine.version) or [engine.label(key), "off"]
        return f"{' '.join(spelled)}: {_reason(engine, change)}"
    move = _value(key, change.new)
    if old not in (None, change.new):
        move = f"{_value(key, old)} -> {move}"
    return f"{engine.label(key)} {move}, {_reason(engine, change)}"


def change_data(engine: Engine, change: Change) -> dict[str, Any]:
    typed = engine.arguments.values.get(change.key)
    new, old = (("auto" if change.key == "context" and v == -1 else v) for v in (change.new, typed))
    reason = _reason(engine, change)
    return {"flag": engine.label(change.key), "from": old, "to": new, "reason": reason}


def remembered(context: int | None, attempts: int) -> str:
    served = f"; it served {context:,} tokens" if context else ""
    return f"remembered: {count(attempts, 'attempt')} of this command here{served}"


def how_to_ignore(check: str) -> str:
    return f"if this check is wrong here, --ignore {check} makes it a warning"


def not_understood(clauses: Sequence[str]) -> str:
    named, more = clauses[:_MOST_CLAUSES], len(clauses) - _MOST_CLAUSES
    return (
        f"not understood: {listed(named)}{f'; and {more} more' if more > 0 else ''}. "
        "Estimates are therefore not acted on, and only a failure changes this command"
    )


def concessions(
    engine: Engine,
    plan: Plan,
    context: int | None,
    wanted: int | None,
    measured: Mapping[str, float] | None = None,
) -> list[str]:
    """What the served settings lack against the command as typed."""
    given_up = []
    asked = engine.typed.get("context") or 0
    if context and wanted and context < wanted:
        given_up.append(
            f"context: {context:,} of {max(wanted, asked):,} tokens, as the pool allows"
        )
    elif context and context < asked:
        given_up.append(f"context: {context:,} of {asked:,} tokens, which is the model's limit")
    for change in plan.changes:
        more_slots = change.key == "seqs" and change.new > change.old
        if change.key in _COSTS and change.new != change.old and not more_slots:
            given_up.append(_COSTS[change.key].format(new=change.new, old=change.old))
        elif change.key in ("fraction", "pool_bytes") and change.old and change.new < change.old:
            moved = f"{_value(change.key, change.old)} -> {_value(change.key, change.new)}"
            given_up.append(f"pool memory: {engine.label(change.key)} {moved}")
    return [*given_up, *engine.concessions(plan.settings, measured or {})]


def capacity(context: int | None, measured: Mapping[str, float]) -> list[str]:
    parts = [f"context {context:,} tokens"] if context else []
    if pool := measured.get("pool_tokens"):
        requests = measured.get("concurrency") or (context and pool / context)
        parts.append(
            f"pool {pool:,.0f} tokens"
            + (f" ({requests:.2f} full-length requests)" if requests else "")
        )
    return parts


def count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number} {noun}{'' if number == 1 else plural}"


def listed(items: Sequence[object]) -> str:
    return "; ".join(map(str, items))


def _reason(engine: Engine, change: Change) -> str:
    """With the option that would forbid the change, unless an option has allowed it."""
    flag = engine.profile.flags[change.key]
    if change.key in REMEDIES or not (flag.names or flag.variable):
        return change.reason
    forbids = f"--pin {engine.label(change.key).lstrip('-')} forbids this"
    if change.key == "context" and "context" in engine.typed:
        forbids += ", and --min-context N limits it"
    return f"{change.reason} ({forbids})"


def _value(key: str, value: Any) -> str:
    return size(value) if key == "pool_bytes" else editing.spell(key, value)
