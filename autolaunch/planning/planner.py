"""Decides on the first attempt, on every retry and on every restart.

`plan` first settles what is done to the command itself (fixing.py), and then its memory settings.
For those it gathers a `Problem`, and asks first_attempt.py before any attempt, take_back.py after
one that serves, and `_repair` after one that failed. These call the solver, and refusals.py
explains why, when the solver finds nothing.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core.causes import CAUSES, Exit
from autolaunch.core.failure import Failure
from autolaunch.planning import crashes, first_attempt, fixing, refusals, take_back
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt, same_free_memory
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve


def plan(inputs: Inputs, evidence: Sequence[Attempt]) -> Plan | Refusal:
    if not evidence:
        return _first(inputs)
    evidence = crashes.without_futile_cuts(evidence)
    last, failure = evidence[-1], evidence[-1].failure
    if failure and failure.family != "memory" and not _rejects_our_change(inputs, evidence):
        step = fixing.next_step(inputs, evidence, failure)
        has_fix_failed, inputs = (
            step.repairs != inputs.repairs,
            replace(inputs, repairs=step.repairs),
        )
        if step.is_new or (has_fix_failed and last.verified):
            return _with_other_repairs(inputs, evidence)
        if has_fix_failed:
            reason = "no fix has cured it"
            return last_that_answered(inputs, evidence) or Refusal.after(step.failure, reason)
    return _with_repairs(inputs, _for_memory(inputs, [*_on_memory(inputs, evidence[:-1]), last]))


def _first(inputs: Inputs) -> Plan | Refusal:
    """A command that is certain to fail gets its fix without an attempt."""
    decision = first_attempt.decide(Problem.of(inputs.limits, inputs.memory))
    if isinstance(decision, Refusal) and not inputs.workload.ranks.several_nodes:
        for fix in fixing.candidates(inputs, decision.failure):
            if fixing.is_permitted(inputs, fix):
                repairs = inputs.repairs._replace(fixes=(*inputs.repairs.fixes, fix))
                return _first(replace(inputs, repairs=repairs))
    return _with_repairs(inputs, decision)


def _with_other_repairs(inputs: Inputs, evidence: Sequence[Attempt]) -> Plan | Refusal:
    """The memory settings stay as they were, unless the repairs have a bearing on them."""
    if not (kept := _on_memory(inputs, evidence)):
        return _first(inputs)
    return _with_repairs(inputs, Problem.of(inputs.limits, inputs.memory, kept).again(evidence[-1]))


def _with_repairs(inputs: Inputs, decision: Plan | Refusal) -> Plan | Refusal:
    return replace(decision, repairs=inputs.repairs) if isinstance(decision, Plan) else decision


def _on_memory(inputs: Inputs, evidence: Sequence[Attempt]) -> list[Attempt]:
    """Returns the attempts that tell of the memory which the command needs with these repairs."""

    def tells(attempt: Attempt) -> bool:
        if attempt.repairs == inputs.repairs:
            return True
        is_alike = replace(inputs, repairs=attempt.repairs).workload.flags == inputs.workload.flags
        is_on_memory = attempt.failure is None or attempt.failure.family == "memory"
        return is_alike and (attempt.verified or is_on_memory)

    return list(filter(tells, evidence))


def _rejects_our_change(inputs: Inputs, evidence: Sequence[Attempt]) -> bool:
    if not evidence[-1].changes:
        return False
    earlier = _on_memory(inputs, evidence[:-1])
    before, now = (
        Problem.of(inputs.limits, inputs.memory, some).bounds
        for some in (earlier, [*earlier, evidence[-1]])
    )
    return (now.withdrawn, now.least_batch) != (before.withdrawn, before.least_batch)


def _for_memory(inputs: Inputs, evidence: Sequence[Attempt]) -> Plan | Refusal:
    problem, last = Problem.of(inputs.limits, inputs.memory, evidence), evidence[-1]
    if last.failure is None:
        return take_back.better(problem) or problem.again(last)
    if inputs.workload.ranks.several_nodes and not last.verified:
        return refusals.for_every_node(problem, last.failure)
    decision = _repair(problem, evidence, last.failure, _rejects_our_change(inputs, evidence))
    if isinstance(decision, Plan) or last.failure.cause == "hardware":
        return decision
    if last.verified:
        return problem.again(last)
    if last.failure.family == "environment" and not last.answered:
        return decision
    return last_that_answered(inputs, evidence) or decision


def _repair(
    problem: Problem, evidence: Sequence[Attempt], failure: Failure, was_our_change: bool
) -> Plan | Refusal:
    last, memory = evidence[-1], problem.memory
    is_busy = failure.cause == "free_memory_short" and last.measured.free_bytes is None
    if failure.transient or failure.cause == "hang" or is_busy:
        since_served = itertools.takewhile(lambda attempt: not attempt.verified, reversed(evidence))
        times = sum(attempt.cause == failure.cause for attempt in since_served)
        if times <= CAUSES[failure.cause].retries:
            return replace(problem.again(last), retries=times)
        return Refusal.after(failure, f"{times} attempts in a row ended in this way")
    if len(evidence) == 1 and not was_our_change and _may_be_our_addition(problem, last):
        return problem.as_given()
    if (failure.family != "memory" and not was_our_change) or memory.workload.ranks.several_nodes:
        return Refusal.after(failure)
    return refusals.certain(problem) or solve(problem) or refusals.explained(problem, failure)


def _may_be_our_addition(problem: Problem, first: Attempt) -> bool:
    """Returns whether an unknown failure came after we added to a command that may work."""
    takes_more = first.changes.get("fraction", 1) >= (problem.given.fraction or 0)
    is_addition = first.changes and takes_more and "pool_bytes" not in first.changes
    is_unexplained = first.cause == "unknown" and not first.answered
    untried = Problem.of(problem.limits, problem.memory)
    return bool(is_unexplained and is_addition) and untried.may_work_as_given()


def last_that_answered(inputs: Inputs, evidence: Sequence[Attempt]) -> Plan | None:
    """The raw command would have served short requests, and so do these settings."""
    problem = Problem.of(inputs.limits, inputs.memory, _on_memory(inputs, evidence))
    for at, attempt in reversed(list(enumerate(evidence))):
        if any(attempt.repeats(one) and one.answered for one in evidence[:at]):
            continue  # its cut was for nothing
        if attempt.answered and (attempt.context or problem.min_context) >= problem.min_context:
            failed_since = any(
                (one.changes, one.repairs) == (attempt.changes, attempt.repairs)
                for one in evidence[at + 1 :]
            )
            again = replace(problem.again(attempt), is_last_resort=True, repairs=attempt.repairs)
            return None if failed_since else again
    return None


def resume(
    inputs: Inputs, remembered: Sequence[Attempt], same_limits: bool
) -> tuple[list[Attempt], Plan | Refusal]:
    """Plans the first attempt of a command that has run before, on the evidence that holds."""
    repairs = remembered[-1].repairs if remembered else inputs.repairs
    fixes = tuple(fix for fix in repairs.fixes if fix.is_permitted(inputs.limits.allowed))
    inputs = replace(inputs, repairs=repairs._replace(fixes=fixes))
    evidence, decision = _resume(inputs, _on_memory(inputs, remembered), same_limits)
    return (evidence, _with_repairs(inputs, decision)) if decision else ([], _first(inputs))


def _resume(
    inputs: Inputs, remembered: Sequence[Attempt], same_limits: bool
) -> tuple[list[Attempt], Plan | Refusal | None]:
    memory, now = inputs.memory, inputs.memory.device
    # What was reduced because another process held memory is restored once that memory is free.
    evidence = [
        one
        for one in remembered
        if same_free_memory(one.device, now)
        or (now and one.device and now.free_bytes < one.device.free_bytes)
    ]
    # The first release cut such commands before they had failed, and remembered the cut.
    is_tried_first = memory.cache_follows_context or not memory.understood
    was_cut = any(one.changes.keys() - {"fraction"} for one in evidence)
    if not evidence or (is_tried_first and was_cut and not any(one.failure for one in evidence)):
        return [], None
    counting = crashes.without_futile_cuts(evidence)
    problem, last = Problem.of(inputs.limits, memory, counting), counting[-1]
    if last.verified and not last.failure and same_limits and same_free_memory(last.device, now):
        return evidence, problem.again(last, "as remembered")
    if not inputs.workload.ranks.several_nodes:
        decision = refusals.certain(problem) or solve(problem) or refusals.explained(problem, None)
        if isinstance(decision, Plan) or decision.exit_code == Exit.TRY_AGAIN:
            return evidence, decision
        if served := next(
            (one for one in reversed(counting) if one.verified and same_limits), None
        ):
            return evidence, problem.again(served, "as remembered")
    # Old failures alone never refuse an attempt: whatever caused them may have been mended.
    return [], None


def can_improve(inputs: Inputs, evidence: Sequence[Attempt]) -> bool:
    """Returns whether the last attempt, which was verified and still runs, is worth stopping."""
    evidence, memory = _on_memory(inputs, evidence), inputs.memory
    last = evidence[-1]
    device, logged = last.device, memory.logged_device(last.measured)
    if device and logged and not device.is_cpu and logged.free_bytes < 0.9 * device.free_bytes:
        # Another process came first, and the fraction was taken of what it left.
        memory = memory.on(replace(device, free_bytes=logged.free_bytes))
        evidence = [*evidence[:-1], replace(last, device=memory.device)]
    better = take_back.better(Problem.of(inputs.limits, memory, evidence))
    return better is not None and better.changes != last.changes


def below_minimum(inputs: Inputs, evidence: Sequence[Attempt]) -> Failure | None:
    """A server that looks healthy and rejects its clients is worse than a loud failure."""
    context, log, needed = (
        evidence[-1].context,
        evidence[-1].measured,
        inputs.limits.min_concurrency,
    )
    if context is None:
        return None
    minimum = Problem.of(inputs.limits, inputs.memory, _on_memory(inputs, evidence)).min_context
    held = log.concurrency or (log.pool_tokens or needed * context) / context
    if context < minimum:
        line = f"it started with a context of {context:,} tokens, and the minimum is {minimum:,}"
    elif needed > 1 and held < needed:
        line = f"its KV cache holds {held:.2f} requests of {context:,} tokens, and not {needed}"
    else:
        return None
    return Failure("context_exceeds_kv", (line,))
