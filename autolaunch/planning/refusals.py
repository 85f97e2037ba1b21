"""Says why no attempt is made, with the figures and the exit code."""

import bisect
from dataclasses import replace

from autolaunch.core.causes import CONTEXT_STEP, Exit
from autolaunch.core.edit import Cost
from autolaunch.core.failure import Failure
from autolaunch.core.fix import Fix
from autolaunch.core.settings import AUTO, Settings
from autolaunch.core.units import size
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning import concurrency
from autolaunch.planning.cache_size import OPTIMISTIC
from autolaunch.planning.decision import Refusal
from autolaunch.planning.inputs import Inputs, Limits
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve


def missing_gpus(inputs: Inputs) -> Refusal | None:
    """This is certain only for a GPU build of a known version that starts every rank here."""
    workload, found = inputs.workload, len(inputs.placement.cards)
    is_sure = inputs.machine.cards is not None and workload.version and not workload.on_cpu
    if not is_sure or found >= workload.ranks.gpus:
        return None
    if not workload.adapter.needs_local_gpus(workload, found):
        return None
    reason = f"the command needs {workload.ranks.gpus}, and {found} can be used"
    for name, value in workload.command.env.items():
        if name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
            reason += f" ({name}={value!r})"
    return Refusal.after(Failure("no_device"), reason)


def certain(problem: Problem) -> Refusal | None:
    """Returns a refusal that holds whatever the memory is."""
    workload, ranks = problem.memory.workload, problem.memory.head_ranks
    if (shape := workload.model.shape) and shape.heads % ranks and problem.memory.understood:
        reason = f"the model's {shape.heads} attention heads cannot be divided among {ranks} ranks"
        divisors = ", ".join(str(n) for n in range(1, 17) if shape.heads % n == 0)
        advice = f"Set {workload.label('tp')} to one of {divisors}."
        sizes = ((workload.label("tp"), "{dividing_tp}"), (workload.label("pp"), "{remaining_pp}"))
        fix = Fix(Cost.SPEED, f"since {reason}, the GPUs form a pipeline", set=sizes)
        fixes = (
            (fix,)
            if ranks == problem.memory.tp and shape.layers >= ranks * problem.memory.pp
            else ()
        )
        return Refusal.after(Failure("bad_arguments", advice=advice, fixes=fixes), reason)
    longest = problem.wanted_context if problem.context_is_set or problem.model_limit else None
    if longest and problem.min_context > longest:
        is_models = longest == problem.model_limit
        source = "the model's limit" if is_models else f"your {workload.label('context')}"
        reason = f"the minimum context of {problem.min_context:,} is above {source}, {longest:,}"
        advice = "Lower --min-context, or the context that is pinned."
        failure = Failure("context_exceeds_model", advice=advice)
        return Refusal.after(failure, reason + _source_of_minimum(problem))
    return _with_more_slots(problem)


def explained(problem: Problem, failure: Failure | None) -> Refusal:
    """Returns the refusal for a problem that the solver has found no settings for."""
    memory, device, workload = problem.memory, problem.memory.device, problem.memory.workload
    estimate, cause = memory.estimate(problem.given), failure.cause if failure else None
    weights = (estimate and estimate.weights_bytes) or 0
    if device and not device.is_cpu and device.free_bytes < 0.98 * device.total_bytes:
        alone = memory.on(replace(device, free_bytes=device.total_bytes))
        is_too_heavy = cause == "oom_weights" and weights > 0.9 * device.total_bytes
        evidence = [tried.attempt for tried in problem.tried]
        if not is_too_heavy and solve(Problem.of(problem.limits, alone, evidence)):
            held = size(device.total_bytes - device.free_bytes)
            reason = f"it would fit, but other processes hold {held} of the GPU"
            failure = failure or Failure("free_memory_short")
            return Refusal(failure, Exit.TRY_AGAIN, reason + _source_of_minimum(problem))
    if device and memory.understood and weights > device.total_bytes:
        total = size(device.total_bytes)
        reason = f"the weights take {size(weights)} per GPU, and the GPU has {total}"
        failure = failure or Failure("oom_weights")
    elif failure and cause in ("oom_weights", "host_oom"):
        return Refusal.after(failure)
    elif cause in (None, "context_exceeds_kv", "no_kv_memory"):
        reason = shortfall(problem) + _source_of_minimum(problem)
    else:
        reason = "every setting that may be changed has been tried" + _source_of_minimum(problem)
    if failure is None:
        is_empty = (problem.cache.size_bytes(problem.given, OPTIMISTIC) or 0) <= 0
        failure = Failure("no_kv_memory" if is_empty else "context_exceeds_kv")
    is_demanding = problem.limits.min_context or problem.limits.min_concurrency > 1
    if is_demanding and failure.cause == "context_exceeds_kv":
        advice = "Lower --min-context or --min-concurrency, or give the engine more memory."
        failure = replace(failure, advice=advice)
    if pinned := sorted(problem.limits.pinned | workload.adapter.pinned(workload)):
        reason += f", with {', '.join(map(workload.label, pinned))} pinned"
    return Refusal.after(failure, reason)


def for_every_node(problem: Problem, failure: Failure) -> Refusal:
    """Ranks on several nodes must never differ, so the repair is left to the operator."""
    repair = solve(problem) if failure.family == "memory" and not failure.transient else None
    if not (repair and repair.edits):
        return Refusal(failure, Exit.TRY_AGAIN if failure.transient else failure.exit_code)
    changes, label = repair.changes, problem.memory.workload.label
    if changes.get("context") == AUTO:  # it could come out differently on each node
        fits = min(problem.cache.context(repair.settings) or 0, problem.wanted_context or 1 << 30)
        changes["context"] = max(fits // CONTEXT_STEP * CONTEXT_STEP, problem.min_context)
    flags = (label(key) + ("" if value is True else f" {value}") for key, value in changes.items())
    advice = f"Set this on every node, and start them all again: {', '.join(flags)}"
    reason = "the ranks are on several nodes and must all agree, so the command is not changed"
    return Refusal(replace(failure, advice=advice), Exit.CANNOT, reason)


def too_few_slots(limits: Limits, memory: MemoryModel, settings: Settings) -> str | None:
    """Returns a reason if the cap on sequences keeps the wanted requests from running at once."""
    wanted, slots = limits.min_concurrency, concurrency.slots(memory, settings)
    if slots >= wanted:
        return None
    return (
        f"{wanted:,} requests must run at once{_on_each_replica(memory)}, and "
        f"{memory.workload.label('seqs')} {settings.seqs} lets only {slots:,} run"
    )


def shortfall(problem: Problem) -> str:
    """Says what the minimum needs, what there is, and how much of the minimum that holds."""
    memory, tokens, count = problem.memory, problem.min_context, problem.limits.min_concurrency
    load = f"{count:,} requests" if count > 1 else "the minimum context"
    load += f" of {tokens:,} tokens{_on_each_replica(memory) if count > 1 else ''}"
    needed, there = problem.cache.needed_bytes(problem.given, tokens), _cache_bytes(problem)
    if not needed or there is None or there >= needed:
        return f"no settings that may be changed make room for {load}"
    need = f"{load} need{'' if count > 1 else 's'} {size(needed)} of KV cache"
    if there <= 0:
        return (
            f"{need}; the weights and the overhead leave none, and lack {size(-there)} themselves"
        )
    held = f"{int(count * there / needed):,}"
    if count == 1:
        longest = bisect.bisect(range(1, tokens), there, key=lambda n: _bytes_of(problem, n))
        held = f"{longest:,} tokens"
    each = " on each GPU" * (memory.tp * memory.pp > 1)
    return f"{need}{each}; this command leaves {size(there)}, enough for {held}"


def _bytes_of(problem: Problem, tokens: int) -> float:
    return problem.cache.needed_bytes(problem.given, tokens) or 0


def _cache_bytes(problem: Problem) -> float | None:
    if not problem.memory.cache_follows_context:
        return problem.cache.size_bytes(problem.given)
    if (estimate := problem.memory.estimate(problem.given)) is None:
        return None
    return estimate.base_bytes - estimate.runtime_bytes - estimate.spent_bytes


def _on_each_replica(memory: MemoryModel) -> str:
    replicas = concurrency.replicas(memory.workload)
    return f" on each of {replicas} replicas" if replicas > 1 else ""


def _with_more_slots(problem: Problem) -> Refusal | None:
    """llama.cpp's solver sets its slots itself, since they divide its KV cache."""
    memory, label = problem.memory, problem.memory.workload.label
    reason = too_few_slots(problem.limits, memory, problem.given)
    if not (reason and memory.understood) or memory.cache_follows_context:
        return None
    seqs = problem.limits.min_concurrency * memory.batch_ranks
    raised = [(label("seqs"), str(seqs))]
    if 0 < problem.given.batch_tokens < seqs:  # each sequence decodes one token of the batch
        raised.append((label("batch_tokens"), str(seqs)))
    fix = Fix(Cost.NONE, "so that the requests of --min-concurrency run at once", set=tuple(raised))
    advice = f"Raise {label('seqs')} to {seqs}, or lower --min-concurrency."
    return Refusal.after(Failure("bad_arguments", advice=advice, fixes=(fix,)), reason)


def _source_of_minimum(problem: Problem) -> str:
    if problem.limits.min_context or not problem.limits.remembered_context:
        return ""
    return (
        f" (the minimum context of {problem.min_context:,} tokens is 95% of what was served "
        "before; --min-context or `autolaunch forget` lifts it)"
    )
