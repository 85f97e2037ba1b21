"""Why nothing is launched, and which exit code says so."""

from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core.failure import CAUSES, Exit, Failure
from autolaunch.core.settings import AUTO
from autolaunch.core.units import size
from autolaunch.planning.budget import HIGH
from autolaunch.planning.evidence import Attempt, Refusal
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import CONTEXT_STEP, solve


def for_every_node(problem: Problem, failure: Failure) -> Refusal:
    exit_code = Exit.TRY_AGAIN if failure.transient else CAUSES[failure.cause].exit_code
    repair = solve(problem) if failure.family == "memory" and not failure.transient else None
    if not (repair and repair.changes):
        return Refusal(failure, exit_code)
    # `auto` could come out differently on each node.
    values = repair.values
    if values.get("context") == AUTO:
        fits = min(problem.budget.context(repair.settings) or 0, problem.wanted or 1 << 30)
        values["context"] = max(fits // CONTEXT_STEP * CONTEXT_STEP, problem.floor)
    flags = ", ".join(
        problem.engine.label(key) + ("" if value is True else f" {value}")
        for key, value in values.items()
    )
    advice = f"Set this on every node, and start them all again: {flags}"
    reason = "the ranks are on several nodes and must all agree, so the command is not changed"
    return Refusal(replace(failure, advice=advice), Exit.CANNOT, reason)


def certain(problem: Problem) -> Refusal | None:
    engine, shape = problem.engine, problem.engine.model.shape
    if shape and shape.heads % engine.head_ranks and engine.understood:
        reason = (
            f"its {shape.heads} attention heads cannot be divided among {engine.head_ranks} ranks"
        )
        divisors = ", ".join(str(n) for n in range(1, 17) if shape.heads % n == 0)
        advice = f"Set {engine.label('tp')} to one of {divisors}."
        return Refusal(Failure("bad_arguments", advice=advice), Exit.CANNOT, reason)
    typed = engine.typed.get("context", AUTO) != AUTO
    longest = problem.wanted if typed or problem.limit else None
    if longest and problem.floor > longest:
        source = (
            "the model's limit"
            if longest == problem.limit
            else f"the typed {engine.label('context')}"
        )
        reason = f"the floor of {problem.floor:,} tokens is above {source}, {longest:,}"
        advice = "Lower --min-context, or the context that is pinned."
        return Refusal(Failure("context_exceeds_model", advice=advice), Exit.CANNOT, reason)
    return None


def explained(problem: Problem, evidence: Sequence[Attempt], failure: Failure | None) -> Refusal:
    engine, device, budget = problem.engine, problem.engine.device, problem.budget
    estimate = engine.estimate(problem.typed)
    weights = estimate and estimate.weights_bytes
    if device and not device.is_cpu and device.free_bytes < 0.98 * device.total_bytes:
        alone = replace(engine, device=replace(device, free_bytes=device.total_bytes))
        heavy = (
            failure and failure.cause == "oom_weights" and (weights or 0) > 0.9 * device.total_bytes
        )
        if not heavy and solve(Problem(problem.request, alone, evidence)):
            held = size(device.total_bytes - device.free_bytes)
            reason = f"it would fit, but other processes hold {held} of the GPU"
            return Refusal(failure or Failure("free_memory_short"), Exit.TRY_AGAIN, reason)
    reason = f"no permitted settings hold the floor of {problem.floor:,} tokens"
    if device and weights and engine.understood and weights > device.total_bytes:
        reason = (
            f"the weights take {size(weights)} per GPU, and the GPU has {size(device.total_bytes)}"
        )
        failure = failure or Failure("oom_weights")
    elif failure and failure.cause in ("oom_weights", "host_oom"):
        return Refusal(failure, CAUSES[failure.cause].exit_code)
    elif failure and failure.cause not in ("context_exceeds_kv", "no_kv_memory"):
        reason = "no permitted setting is left to change"
    if failure is None:
        starved = (budget.pool_bytes(problem.typed, HIGH) or 0) <= 0
        failure = Failure("no_kv_memory" if starved else "context_exceeds_kv")
    if pinned := sorted(problem.request.pinned | engine.pins()):
        reason += f", with {', '.join(map(engine.label, pinned))} pinned"
    return Refusal(failure, CAUSES[failure.cause].exit_code, reason)
