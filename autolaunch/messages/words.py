"""Puts edits, reductions and figures into words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from autolaunch.core import text
from autolaunch.core.edit import Edit
from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import AUTO, Changes
from autolaunch.core.units import MIB, size
from autolaunch.engines import editing
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.messages import fixes
from autolaunch.planning.decision import Plan
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.problem import REMEDIES

_MOST_CLAUSES = 20
_REDUCTIONS = {
    "batch_tokens": "prefill batch: {new:,} of {old:,} tokens",
    "seqs": "concurrent sequences: {new:,} of {old:,}",
    "graph_size": "CUDA graphs for batches above {new}",
    "eager": "CUDA graphs, so decoding is slower",
    "kv_dtype": "KV cache precision: {new}",
    "quantization": "weight precision: {new}",
    "gpu_layers": "GPU layers: {new}, so the rest run slowly on the CPU",
    "media": "media per prompt: {new}",
}


def command_line(workload: Workload) -> str:
    in_config = text.printable(listed(workload.config_changes))
    return f"{workload.command.text}  # {in_config}" if in_config else workload.command.text


def planned_command_line(inputs: Inputs, plan: Plan) -> str:
    return command_line(replace(inputs, repairs=plan.repairs).workload.edited(plan.edits))


def changes_data(inputs: Inputs, plan: Plan) -> list[dict[str, Any]]:
    """Returns the field `changes`: first the migrations and fixes, then the memory settings."""
    return [*map(fixes.data, inputs.edits), *(_data(inputs.workload, edit) for edit in plan.edits)]


def edit_line(workload: Workload, edit: Edit, previous: Changes) -> str:
    key, reason = edit.target, _reason(workload, edit)
    if edit.new is True:
        words = workload.profile.flags[key].words(workload.version) or [workload.label(key), "off"]
        return f"{' '.join(words)}: {reason}"
    old = previous.get(key, workload.arguments.values.get(key) or edit.old)
    before = "" if old in (None, edit.new) else f"{_value(key, old)} -> "
    return f"{workload.label(key)} {before}{_value(key, edit.new)}, {reason}"


def _data(workload: Workload, edit: Edit) -> dict[str, Any]:
    key, given = edit.target, workload.arguments.values.get(edit.target)
    new, old = ("auto" if key == "context" and v == AUTO else v for v in (edit.new, given))
    return {"flag": workload.label(key), "from": old, "to": new, "reason": _reason(workload, edit)}


def remembered(context: int | None, attempts: int) -> str:
    served = f"; it served a context of {context:,} tokens" if context else ""
    return f"remembered: {count(attempts, 'attempt')} of this command on this setup{served}"


def how_to_ignore(check: str) -> str:
    return f"if this check is wrong here, --ignore {check} makes it a warning"


def not_understood(clauses: Sequence[str]) -> str:
    named, more = clauses[:_MOST_CLAUSES], len(clauses) - _MOST_CLAUSES
    return (
        f"not understood: {listed(named)}{f'; and {more} more' if more > 0 else ''}. "
        "The command therefore starts as given, and is changed only if it fails"
    )


def reductions(
    memory: MemoryModel, plan: Plan, context: int | None, wanted: int | None, log: Measurements
) -> list[str]:
    """Returns what the served settings lack, against the command as it was given."""
    found, asked = [], memory.workload.flags.context or 0
    if context and wanted and context < wanted:
        whole = max(wanted, asked)
        found.append(f"context: {context:,} of {whole:,} tokens, as the KV cache allows")
    elif context and context < asked:
        found.append(f"context: {context:,} of {asked:,} tokens, which is the model's limit")
    for edit in plan.edits:
        key, new, old = edit.target, edit.new, edit.old
        if key in _REDUCTIONS and new != old and not (key == "seqs" and new > old):
            found.append(_REDUCTIONS[key].format(new=new, old=old))
        elif key in ("fraction", "pool_bytes") and old and new < old:
            label = memory.workload.label(key)
            found.append(f"KV cache memory, since {label} is lowered to {_value(key, new)}")
    return [*found, *memory.own_reductions(plan.settings, log)]


def capacity(context: int | None, log: Measurements) -> str:
    parts = [f"a context of {context:,} tokens"] if context else []
    if tokens := log.pool_tokens:
        requests = log.concurrency or (context and tokens / context)
        held = f" ({requests:.2f} full-length requests)" if requests else ""
        parts.append(f"a KV cache of {tokens:,.0f} tokens{held}")
    return f", with {' and '.join(parts)}" if parts else ""


def start_time(stages_s: Mapping[str, float], read_ahead_bytes: int) -> str:
    parts = [f"{_stage(name)} {_seconds(s)}" for name, s in stages_s.items() if s >= 0.05]
    ahead = f"; {size(read_ahead_bytes)} of weights were read ahead" * (read_ahead_bytes >= MIB)
    named = f": {', '.join(parts)}" if parts else ""
    return f"the start took {_seconds(sum(stages_s.values()))}{named}{ahead}"


def stage_so_far(stage: str, spent_s: float, last_time_s: float | None) -> str:
    before = f", against {last_time_s:.0f} s last time" if last_time_s else ""
    return f"{_stage(stage)}: {spent_s:.0f} s so far{before}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[object]) -> str:
    return "; ".join(map(str, items))


def _reason(workload: Workload, edit: Edit) -> str:
    """Adds the option that would forbid the edit, unless an option has allowed it."""
    flag = workload.profile.flags[edit.target]
    if edit.target in REMEDIES or not (flag.names or flag.variable):
        return edit.reason
    forbids = f"--pin {workload.label(edit.target).lstrip('-')} forbids this"
    if edit.target == "context" and workload.flags.context:
        forbids += ", and --min-context N limits it"
    return f"{edit.reason} ({forbids})"


def _value(key: str, value: Any) -> str:
    return size(value) if key == "pool_bytes" else editing.spell(key, value)


def _stage(name: str) -> str:
    return name.replace("_", "-")


def _seconds(seconds: float) -> str:
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"
