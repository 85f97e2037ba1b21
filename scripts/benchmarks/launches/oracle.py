"""The longest context that any number of launches could find, under autolaunch's own rules."""

import bisect

from .fleet import FLAGS, FLOOR, GIB
from .rivals import SPARE_TOKENS

_MOST_CLAIMED = 0.95
_CONTEXT_STEP = 64
_FEWEST_SEQS = 256  # the planner may shrink SGLang's request table so far
_NO_GRAPHS = {
    "vllm": {"enforce_eager": True},
    "sglang": {"disable_cuda_graph": True, "disable_piecewise_cuda_graph": True},
}


def longest_context(rollout):
    """None if nothing serves. Sizes come further down, and then graphs go, only for the floor."""
    machine = rollout.machine()
    default = machine.launch(**_values(rollout, context=FLOOR)).facts["fraction"]
    ceiling = rollout.typed.get("fraction") or max(default, _MOST_CLAIMED)
    fewer = [_values(rollout, seqs=_FEWEST_SEQS)] if rollout.engine == "sglang" else []
    lean = _values(rollout, batch_tokens=256, seqs=16)
    for choices in ([{}, *fewer], [lean], [lean | _NO_GRAPHS[rollout.engine]]):

        def fails(context, choices=choices):
            return not any(_serves(rollout, machine, one, context, ceiling) for one in choices)

        if not fails(rollout.wanted):
            return rollout.wanted
        if not fails(FLOOR):
            contexts = range(FLOOR, rollout.wanted, _CONTEXT_STEP)
            return contexts[bisect.bisect_left(contexts, True, key=fails) - 1]
    return None


def _serves(rollout, machine, sizes, context, ceiling):
    """Bisects the fraction, in thousandths: a larger one gives more pool and less headroom."""
    low, high = 1, round(1000 * ceiling)
    while low <= high:
        middle = (low + high) // 2
        values = _values(rollout, fraction=middle / 1000, context=context)
        launch = machine.launch(**values, **sizes)
        if launch.cause in ("no_kv_memory", "context_exceeds_kv") or (
            launch.cause is None and launch.facts["pool_tokens"] < context
        ):
            low = middle + 1
        elif launch.answers(context - SPARE_TOKENS) and _has_headroom(launch, context):
            return True
        else:
            high = middle - 1
    return False


def _has_headroom(launch, context):
    peak, headroom = launch.peak_and_headroom(context - SPARE_TOKENS)
    return headroom >= max(GIB, 0.75 * peak)


def _values(rollout, **settings):
    return {FLAGS[rollout.engine][k][2:].replace("-", "_"): v for k, v in settings.items()}
