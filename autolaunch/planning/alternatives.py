"""What would help when the context is reduced or nothing fits, each with its figure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning import concurrency, context_solver, parallel_sizes
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.inputs import Inputs, Limits
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve

_ALLOWED = {
    "more-memory": "more memory than you set",
    "fp8-kv": "an FP8 KV cache",
    "fp8-weights": "FP8 weights",
    "fewer-media": "one image and no video per prompt",
}
_MOST_GPUS = 16
_NOTICEABLE = 1.05


class _WhatIf(NamedTuple):
    option: str
    meaning: str
    problem: Problem
    needs: frozenset[str] = frozenset()
    """The option is of use only if the plan changes these settings."""


def alternatives(inputs: Inputs, evidence: Sequence[Attempt], served: int | None) -> list[str]:
    """Returns those that beat the context `served`, which is None where nothing fits."""
    limits, memory = inputs.limits, replace(inputs.memory, guessing=True)
    found = [_tried(one, served) for one in _other_options(limits, memory, evidence, served)]
    if not any(found):
        found += (_tried(one, served) for one in _both_in_fp8(limits, memory, evidence, served))
    wider = (_tried(one, served or 0) for one in _more_gpus(limits, memory))
    found.append(next(filter(None, wider), None))
    is_strict = limits.min_context or limits.remembered_context or limits.pinned
    if served is None and (is_strict or limits.min_concurrency > 1):
        lenient = Limits(
            None, 1, frozenset(), limits.allowed, limits.memory_bytes, limits.reserve_bytes
        )
        problem = Problem.of(lenient, memory, evidence)
        found.append(
            _tried(
                _WhatIf(
                    "the same command", "without --min-context, --min-concurrency or --pin", problem
                ),
                None,
            )
        )
    return list(filter(None, found))


def _tried(what_if: _WhatIf, served: int | None) -> str | None:
    problem, wanted = what_if.problem, what_if.problem.wanted_context
    if not ((plan := solve(problem)) and what_if.needs <= plan.changes.keys()):
        return None
    context = problem.cache.context(plan.settings)
    if problem.memory.cache_follows_context:
        context = context_solver.after_own_fit(problem.memory, plan.changes).context
    if context is None:
        return f"{what_if.option} ({what_if.meaning}) may fit" if served is None else None
    context = min(context, wanted or context)
    if context <= _NOTICEABLE * (served or 0) and context != wanted:
        return None
    count = problem.limits.min_concurrency * concurrency.replicas(problem.memory.workload)
    requests = f"{count:,} requests of " if problem.limits.min_concurrency > 1 else ""
    return f"{what_if.option} ({what_if.meaning}) would hold {requests}{context:,} tokens"


def _other_options(
    limits: Limits, memory: MemoryModel, evidence: Sequence[Attempt], served: int | None
) -> Iterator[_WhatIf]:
    flags = memory.workload.flags
    more = _asking_for_more(limits, memory, served)
    for name, meaning in _ALLOWED.items():
        applies = memory.remedy(name) or (
            name == "more-memory" and (flags.fraction or flags.pool_bytes)
        )
        if applies and name not in limits.allowed:
            problem = Problem.of(more._replace(allowed=limits.allowed | {name}), memory, evidence)
            yield _WhatIf(f"--allow {name}", meaning, problem, frozenset(memory.remedy(name)))
    if served and not memory.refuses_long_context and not flags.fraction:
        # A working command is left alone, though its default fraction may waste much of the GPU.
        problem = Problem.of(more._replace(pinned=limits.pinned | {"seqs"}), memory, evidence)
        if (plan := solve(problem)) and plan.changes.keys() == {"fraction"}:
            option = f"{memory.workload.label('fraction')} {plan.settings.fraction}"
            yield _WhatIf(option, "more of the GPU", problem)


def _both_in_fp8(
    limits: Limits, memory: MemoryModel, evidence: Sequence[Attempt], served: int | None
) -> Iterator[_WhatIf]:
    names = ("fp8-kv", "fp8-weights")
    if all(map(memory.remedy, names)) and limits.allowed.isdisjoint(names):
        both = _asking_for_more(limits, memory, served)._replace(
            allowed=limits.allowed.union(names)
        )
        needs = frozenset(key for name in names for key in memory.remedy(name))
        option, meaning = f"--allow {','.join(names)}", "FP8 weights and KV cache"
        yield _WhatIf(option, meaning, Problem.of(both, memory, evidence), needs)


def _asking_for_more(limits: Limits, memory: MemoryModel, served: int | None) -> Limits:
    """Asking for more than is served makes the solver use the option."""
    if not served:
        return limits
    more = int(_NOTICEABLE * served)
    return limits._replace(min_context=min(more, Problem.of(limits, memory).wanted_context or more))


def _more_gpus(limits: Limits, memory: MemoryModel) -> Iterator[_WhatIf]:
    workload, tp = memory.workload, 2 * memory.tp
    shape, gpus_per_rank = workload.model.shape, max(workload.ranks.gpus // memory.tp, memory.pp)
    if (device := memory.device) and not device.is_host_memory:  # the further GPUs are idle ones
        memory = memory.on(replace(device, free_bytes=device.total_bytes))
    while shape and "tp" in workload.profile.flags and not workload.on_cpu and tp <= _MOST_GPUS:
        if parallel_sizes.divides(workload, tp):
            wider = replace(memory, placement=memory.placement._replace(tensor_parallel=tp))
            option, meaning = f"{workload.label('tp')} {tp}", f"{tp * gpus_per_rank} such GPUs"
            yield _WhatIf(option, meaning, Problem.of(limits, wider))
        tp *= 2
