"""Lists the changes that cost a server something, each with its flag and both values."""

from collections.abc import Iterator
from typing import Any

from autolaunch.core.edit import Cost, Edit
from autolaunch.core.settings import AUTO
from autolaunch.messages import fixes
from autolaunch.planning.decision import Plan
from autolaunch.planning.inputs import Inputs

_LESS_IS_WORSE = ("fraction", "pool_bytes", "batch_tokens", "seqs", "graph_size", "gpu_layers")
_ALWAYS_COSTLY = ("eager", "kv_dtype", "quantization", "media")


def reduced(
    inputs: Inputs, plan: Plan, context: int | None, wanted: int | None
) -> Iterator[dict[str, Any]]:
    """Where the command leaves a flag out, `from` is the engine's default, if that is known."""
    workload = inputs.workload
    asked = workload.flags.context if workload.flags.context not in (None, 0, AUTO) else wanted
    if context and asked and context < asked and (plan.edits or context < (wanted or 0)):
        yield {"flag": workload.label("context"), "from": asked, "to": context}
    for edit in filter(_is_reduction, plan.edits):
        yield {"flag": workload.label(edit.target), "from": edit.old, "to": edit.new}
    for edit in inputs.edits:
        if edit.cost != Cost.NONE:
            change = fixes.data(edit)
            given = inputs.given.given(edit.target)
            old = change["from"] or (given and fixes.data(Edit.set(edit.target, given))["to"])
            yield {"flag": change["flag"], "from": old, "to": change["to"]}


def _is_reduction(edit: Edit) -> bool:
    if edit.target in _LESS_IS_WORSE:
        return edit.new < edit.old if edit.old and edit.old > 0 else edit.target != "fraction"
    return edit.target in _ALWAYS_COSTLY and edit.new != edit.old
