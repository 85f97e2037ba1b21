"""The one function that decides. The first launch, every retry and every restart call it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core.failure import CAUSES, Exit, Failure
from autolaunch.core.settings import Device
from autolaunch.core.units import MIB
from autolaunch.engines.engine import Engine
from autolaunch.planning import first_attempt, refusals, take_back
from autolaunch.planning.evidence import Attempt, Plan, Refusal, Request
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve

DRIFT_BYTES = 256 * MIB
"""Free GPU memory that differs by less is the same."""
_START_TO_START_SHARE = 0.05
"""Two starts of one command have differed by this much of the KV cache."""
_RETRIES = {"hang": 1, "unsupported": 1}
_OTHER_RETRIES = 2
_REJECTIONS = ("bad_arguments", "unsupported")


def plan(request: Request, engine: Engine, evidence: Sequence[Attempt]) -> Plan | Refusal:
    """`engine` holds the command, the model and the device. After an attempt that was verified,
    the same changes mean that it may stay."""
    problem = _problem(request, engine, evidence)
    if not evidence:
        return first_attempt.decide(problem)
    last = evidence[-1]
    if last.failure is None:
        return take_back.better(problem, evidence) or problem.again(last)
    if engine.placement().several_nodes and not last.verified:
        return refusals.for_every_node(problem, last.failure)
    decision = _repair(problem, evidence, last.failure)
    if isinstance(decision, Plan) or last.failure.cause == "hardware":
        return decision
    if last.verified:
        return problem.again(last)
    if last.failure.family == "environment" and not last.answered:
        return decision
    return _last_that_answered(problem, evidence) or decision


def resume(
    request: Request, engine: Engine, remembered: Sequence[Attempt], same_request: bool
) -> tuple[list[Attempt], Plan | Refusal]:
    """The first launch of a command that was run before, and the evidence that still holds."""
    now = engine.device

    def holds(attempt: Attempt) -> bool:
        """What a neighbour forced is not kept once it has gone."""
        then = attempt.device
        return not (now and then and now.free_bytes > then.free_bytes) or same_room(then, now)

    evidence = list(filter(holds, remembered))
    if _rests_on_a_guess(engine, evidence):
        evidence = []
    problem = Problem(request, engine, evidence)
    last = evidence[-1] if evidence else None
    if last and last.verified and not last.failure and same_request and same_room(last.device, now):
        return evidence, problem.again(last, "as remembered")
    if last and not engine.placement().several_nodes:
        decision = refusals.certain(problem) or solve(problem)
        if isinstance(decision, Plan):
            return evidence, decision
        refusal = decision or refusals.explained(problem, evidence, None)
        if refusal.exit_code == Exit.TRY_AGAIN:
            return evidence, refusal
        if served := next((a for a in reversed(evidence) if a.verified and same_request), None):
            return evidence, problem.again(served, "as remembered")
    # Old failures alone never refuse a launch: whatever caused them may have been mended.
    return [], plan(request, engine, ())


def least_after(served_context: int) -> int:
    """The minimum context of a command that has served this one."""
    return math.ceil(served_context * (1 - _START_TO_START_SHARE))


def is_lasting(attempt: Attempt) -> bool:
    """Whether a later start can learn from it."""
    failure = attempt.failure
    if failure is None or attempt.verified:
        return attempt.verified
    passing = failure.transient or failure.cause == "free_memory_short"
    return not passing and (
        failure.family == "memory" or bool(attempt.changes and failure.cause in _REJECTIONS)
    )


def same_room(then: Device | None, now: Device | None) -> bool:
    if then is None or now is None:
        return True
    # What a host has available is never twice the same.
    drift = 0.1 * now.total_bytes if now.is_cpu or now.unified else DRIFT_BYTES
    return abs(now.free_bytes - then.free_bytes) <= drift


def disturbed(attempt: Attempt, afterwards: Device | None) -> Attempt:
    """A neighbour that came or went during the launch is no evidence against the settings."""
    before, failure = attempt.device, attempt.failure
    if before is None or afterwards is None or same_room(before, afterwards):
        return replace(attempt, device=before or afterwards)
    device = min(before, afterwards, key=lambda one: one.free_bytes)
    if failure and failure.cause in ("context_exceeds_kv", "no_kv_memory"):
        return replace(
            attempt, device=device, measured={}, failure=replace(failure, transient=True)
        )
    return replace(attempt, device=device)


def can_improve(request: Request, engine: Engine, evidence: Sequence[Attempt]) -> bool:
    """On the last attempt, which was verified and still runs."""
    last, logged = evidence[-1], engine.logged_device(evidence[-1].measured)
    if (
        last.device
        and logged
        and logged.free_bytes < 0.9 * last.device.free_bytes
        and not last.device.is_cpu
    ):
        # A neighbour came first, and the fraction was taken of what it left.
        engine = replace(engine, device=replace(last.device, free_bytes=logged.free_bytes))
        evidence = [*evidence[:-1], replace(last, device=engine.device)]
    better = plan(request, engine, evidence)
    return isinstance(better, Plan) and better.values != last.changes


def last_resort(request: Request, engine: Engine, evidence: Sequence[Attempt]) -> Plan | None:
    return _last_that_answered(_problem(request, engine, evidence), evidence)


def wanted_context(request: Request, engine: Engine, evidence: Sequence[Attempt]) -> int | None:
    """The context that would be no concession. The engine's own default outranks our idea of it."""
    return _problem(request, engine, evidence).wanted


def below_floor(request: Request, engine: Engine, evidence: Sequence[Attempt]) -> Failure | None:
    """A green server that rejects its clients is worse than a loud failure."""
    context, measured, needed = evidence[-1].context, evidence[-1].measured, request.min_concurrency
    if context is None:
        return None
    floor = _problem(request, engine, evidence).floor
    held = measured.get("concurrency") or measured.get("pool_tokens", needed * context) / context
    if context < floor:
        line = f"it started with room for {context:,} tokens, below the floor of {floor:,}"
    elif needed > 1 and held < needed:
        line = f"its pool holds {held:.2f} requests of {context:,} tokens, not {needed}"
    else:
        return None
    return Failure("context_exceeds_kv", (line,))


def _problem(request: Request, engine: Engine, evidence: Sequence[Attempt]) -> Problem:
    served = next((a.context for a in reversed(evidence) if a.verified and a.failure), None)
    if served:  # clients rely on it now
        request = replace(request, min_context=max(request.min_context or 0, least_after(served)))
    return Problem(request, engine, evidence)


def _last_that_answered(problem: Problem, evidence: Sequence[Attempt]) -> Plan | None:
    """Never worse than the raw command, which would have served short requests."""
    for at in reversed(range(len(evidence))):
        attempt = evidence[at]
        if attempt.answered and (attempt.context or problem.floor) >= problem.floor:
            failed_since = any(later.changes == attempt.changes for later in evidence[at + 1 :])
            return None if failed_since else replace(problem.again(attempt), last_resort=True)
    return None


def _rests_on_a_guess(engine: Engine, evidence: Sequence[Attempt]) -> bool:
    """Earlier releases cut such commands before they had failed, and remembered the cut."""
    is_tried_first = engine.pool_follows_context or not engine.understood
    was_cut = any(attempt.changes.keys() - {"fraction"} for attempt in evidence)
    return is_tried_first and was_cut and not any(attempt.failure for attempt in evidence)


def _may_be_our_addition(problem: Problem, first: Attempt) -> bool:
    """Whether an unknown failure came after we had added to a command that may work as it is."""
    is_unexplained = first.failure and first.failure.cause == "unknown" and not first.answered
    takes_more = first.changes.get("fraction", 1) >= (problem.typed.fraction or 0)
    is_addition = first.changes and takes_more and "pool_bytes" not in first.changes
    unlaunched = Problem(problem.request, problem.engine, ())
    return bool(is_unexplained and is_addition) and unlaunched.may_work_as_typed()


def _repair(problem: Problem, evidence: Sequence[Attempt], failure: Failure) -> Plan | Refusal:
    last, engine = evidence[-1], problem.engine
    busy = failure.cause == "free_memory_short" and "free_bytes" not in last.measured
    if failure.transient or failure.cause == "hang" or busy:
        since_served = itertools.takewhile(lambda attempt: not attempt.verified, reversed(evidence))
        retries = sum(bool(a.failure and a.failure.cause == failure.cause) for a in since_served)
        if retries <= _RETRIES.get(failure.cause, _OTHER_RETRIES):
            return replace(problem.again(last), retries=retries)
        return Refusal(failure, CAUSES[failure.cause].exit_code, f"it failed {retries} times so")
    earlier = Problem(problem.request, engine, evidence[:-1]).bounds
    ours = (problem.bounds.withdrawn, problem.bounds.least_batch) != (
        earlier.withdrawn,
        earlier.least_batch,
    )
    if len(evidence) == 1 and not ours and _may_be_our_addition(problem, last):
        return problem.as_typed()
    if (failure.family != "memory" and not ours) or engine.placement().several_nodes:
        return Refusal(failure, CAUSES[failure.cause].exit_code)
    return (
        refusals.certain(problem)
        or solve(problem)
        or refusals.explained(problem, evidence, failure)
    )
