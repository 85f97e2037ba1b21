"""Chooses the settings of an engine whose KV cache is sized by a fraction of the memory.

The passes of `PASSES` are tried in order. Each proposes candidates, and each candidate goes through
the five steps of `_complete`. The first one that comes through is the plan.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from autolaunch.core.causes import CAUSES, CONTEXT_STEP, round_fraction_down
from autolaunch.core.settings import AUTO, Changes, Settings
from autolaunch.core.units import MIB, size
from autolaunch.planning.cache_size import CENTRAL, OPTIMISTIC, PESSIMISTIC
from autolaunch.planning.decision import Plan
from autolaunch.planning.problem import REMEDIES, Problem
from autolaunch.planning.steps import SMALLEST, is_leaner, leaner

WHAT_THE_CACHE_HOLDS = "so that it fits the KV cache"
_HIGHEST_FRACTION = 0.95
_STEPS = (("graph_size",), ("batch_tokens", "seqs"), ("graph_size", "batch_tokens", "seqs"))
# A first cut that serves is mostly kept, so it must not be far below the central estimate.
_DEEPEST_CUT = 0.935
_WORTH_FEWER_SLOTS = 1.03


@dataclass(frozen=True)
class _Candidate:
    settings: Settings
    reasons: dict[str, str] = field(default_factory=dict)

    def changed(self, reason: str, **changes: Any) -> "_Candidate":
        new = {k: v for k, v in changes.items() if v != getattr(self.settings, k)}
        return _Candidate(replace(self.settings, **new), self.reasons | dict.fromkeys(new, reason))


class _Limit(NamedTuple):
    fraction: float
    reason: str


def _unreduced(problem: Problem, ladder: list[_Candidate]) -> list[_Candidate]:
    return ladder[:1]


def _curing_the_oom(problem: Problem, ladder: list[_Candidate]) -> list[_Candidate]:
    """These get one attempt. After that, a server that survives comes before its context."""
    if not problem.context_is_set or len(problem.bounds.overruns) > 1:
        return []
    return _curing(problem, ladder)


def _curing(problem: Problem, ladder: list[_Candidate]) -> list[_Candidate]:
    cures = {key for cause in problem.bounds.ran_out for key in CAUSES[cause].cured_by}
    first = ladder[0].settings
    return [one for one in ladder if any(is_leaner(key, one.settings, first) for key in cures)]


def _every_step(problem: Problem, ladder: list[_Candidate]) -> list[_Candidate]:
    return [*_curing(problem, ladder), *ladder]


def _first_and_leanest(problem: Problem, ladder: list[_Candidate]) -> list[_Candidate]:
    """The leanest settings get one attempt. After it, the caps already hold `eager`."""
    return ladder[:1] if problem.bounds.caps.get("eager") else [ladder[0], ladder[-1]]


class _Pass(NamedTuple):
    candidates: Callable[[Problem, list[_Candidate]], list[_Candidate]]
    keeps_wanted_context: bool
    """If not, a candidate has to hold only the minimum context."""
    outlook: int | None
    """None is optimistic for as long as the command may work as given, and central after that."""
    full_margin: bool
    """After an out-of-memory error, the whole step is freed, and not just the least that may do."""


PASSES = (
    _Pass(_unreduced, keeps_wanted_context=True, outlook=None, full_margin=True),
    _Pass(_curing_the_oom, keeps_wanted_context=True, outlook=CENTRAL, full_margin=False),
    _Pass(_unreduced, keeps_wanted_context=False, outlook=None, full_margin=True),
    _Pass(_every_step, keeps_wanted_context=False, outlook=CENTRAL, full_margin=False),
    _Pass(_first_and_leanest, keeps_wanted_context=False, outlook=OPTIMISTIC, full_margin=False),
)


def solve(problem: Problem) -> Plan | None:
    ladder, remedies = _ladder(problem), _remedies(problem)
    may_reduce_for_it = problem.context_is_set and (
        problem.bounds.ran_out or problem.limits.allowed
    )
    for one in PASSES:
        goal, order = problem.min_context, remedies
        if one.keeps_wanted_context:
            if not (problem.context_must_fit or may_reduce_for_it):
                continue
            goal = max(goal, problem.wanted_context or 0)
        elif problem.context_must_fit:  # an allowed FP8 cache doubles whatever context is left
            order = sorted(remedies, key=lambda remedy: "kv_dtype" not in remedy)
        for candidate, remedy in itertools.product(one.candidates(problem, ladder), order):
            for key, value in remedy.items():
                reason = f"as --allow {REMEDIES[key]} permits"
                candidate = _reduced(problem, candidate, {key: value}, reason)
            if plan := _complete(problem, candidate, goal, one):
                return plan
    return None


def _ladder(problem: Problem) -> list[_Candidate]:
    """Returns the command within what failures have ruled out, and then each leaner step."""
    first = _Candidate(problem.given)
    for key, value in sorted(
        problem.bounds.caps.items(), key=lambda cap: cap[0] != "chunked_prefill"
    ):
        first = _reduced(problem, first, {key: value}, problem.bounds.reasons[key])
    ladder, purpose = [first], CAUSES["no_kv_memory"].purpose
    for keys in _STEPS:
        changes = leaner(ladder[-1].settings, *keys).changed_from(ladder[-1].settings)
        if (step := _reduced(problem, ladder[-1], changes, purpose)) != ladder[-1]:
            ladder.append(step)
    # For the default minimum, so little is left by now that a small step would waste an attempt.
    bases = [first, ladder[-1]] if problem.limits.min_context else ladder[-1:]
    eager = [_reduced(problem, one, {"eager": True}, purpose) for one in bases]
    return [*ladder, *(one for one in eager if one not in ladder)]


def _remedies(problem: Problem) -> list[Changes]:
    """Returns every combination of the remedies that --allow permits, the smallest first."""
    allowed = [problem.memory.remedy(n) for n in REMEDIES.values() if n in problem.limits.allowed]
    pairs = [pair for remedy in allowed for pair in remedy.items()]
    return [dict(some) for n in range(len(pairs) + 1) for some in itertools.combinations(pairs, n)]


def _reduced(problem: Problem, old: _Candidate, changes: Changes, reason: str) -> _Candidate:
    """Makes the changes that are ours to make, within what the engines demand of a batch."""
    before, given, fixed, memory = old.settings, problem.given, problem.fixed, problem.memory
    new = replace(before, **{key: value for key, value in changes.items() if key not in fixed})
    batch, seqs = (  # each rank keeps at least the smallest size for itself
        max(getattr(new, key), min(SMALLEST[key] * memory.batch_ranks, getattr(before, key)))
        if memory.batch_ranks > 1
        else getattr(new, key)
        for key in ("batch_tokens", "seqs")
    )
    users = problem.limits.min_concurrency * memory.batch_ranks  # they all run at once
    batch, seqs = max(batch, min(users, before.batch_tokens)), max(seqs, min(users, before.seqs))
    batch = max(batch, problem.bounds.least_batch) if new.chunked_prefill else before.batch_tokens
    if batch != before.batch_tokens and "seqs" in fixed:
        batch = max(batch, seqs)
    batch = min(batch, given.batch_tokens)
    if batch != given.batch_tokens and "seqs" not in fixed:
        seqs = min(seqs, batch)
    graph_size = new.graph_size
    if seqs != given.seqs and "graph_size" not in problem.limits.pinned:
        follows = memory.settings({"seqs": seqs}).graph_size
        can_write = memory.workload.can_write("graph_size")
        graph_size = min(graph_size, follows) if can_write else follows
    new = replace(new, batch_tokens=batch, seqs=seqs, graph_size=graph_size)
    return old.changed(reason, **new.changed_from(before))


def _complete(problem: Problem, candidate: _Candidate, goal: int, one: _Pass) -> Plan | None:
    outlook = _outlook(problem) if one.outlook is None else one.outlook
    # Step 1: size the KV cache.
    sized = _with_cache(problem, candidate, goal, one.full_margin)
    # Step 2: give the KV cache the memory of request slots that it could never fill, and ask for
    # no more sequences than a hybrid model has state for.
    if not problem.context_must_fit:
        sized = _without_idle_slots(problem, candidate, goal, one.full_margin, sized)
    sized = _within_the_state_blocks(problem, sized)
    # Step 3: the KV cache has to hold the goal.
    if _held(problem, sized.settings, outlook) < goal:
        return None
    # Step 4: shorten the context, if the engine refuses one that does not fit.
    complete = _with_context(problem, sized, goal)
    # Step 5: the result has to be within every limit, and must not repeat a failure.
    plan = _as_plan(problem, complete) if _is_permitted(problem, complete.settings) else None
    return None if plan is None or problem.bounds.has_failed(plan.changes) else plan


def _outlook(problem: Problem) -> int:
    return OPTIMISTIC if not problem.tried and problem.may_work_as_given() else CENTRAL


def _with_cache(
    problem: Problem, candidate: _Candidate, goal: int, full_margin: bool
) -> _Candidate:
    """The fraction is the least of the one that is wanted and every limit on it."""
    if candidate.settings.pool_bytes is not None and "pool_bytes" not in problem.fixed:
        candidate = _with_cache_bytes(problem, candidate, goal, full_margin)
    settings, cache = candidate.settings, problem.cache
    if "fraction" in problem.fixed:
        return candidate
    current, ceiling = settings.fraction or 0.9, min(_limits(problem, settings, full_margin=True))
    fraction = current if current <= ceiling.fraction else round_fraction_down(ceiling.fraction)
    if settings.pool_bytes is None:
        highest = max(current, _highest_allowed(problem, settings))
        if _is_short(problem, replace(settings, fraction=fraction), goal):
            wanted = min(_wanted_fraction(problem, settings), highest, ceiling.fraction)
            fraction = max(fraction, round_fraction_down(wanted, places=3))
        if not full_margin:
            top = min(highest, min(_limits(problem, settings, full_margin=False)).fraction)
            if goal > problem.min_context:  # only the minimum is worth the room for a prefill
                top = min(top, cache.safe_fraction(settings) or math.inf)
            empty = problem.bounds.empty_cache_fraction
            needed = cache.fraction_for(settings, goal) or (empty + top) / 2 * (fraction <= empty)
            fraction = max(fraction, round_fraction_down(min(needed + 0.001, top), places=3))
    if fraction == current:
        return candidate
    reason = ceiling.reason if fraction < current else "for a larger KV cache{of_size}"
    return candidate.changed(_filled_in(problem, reason, settings, fraction), fraction=fraction)


def _limits(problem: Problem, settings: Settings, full_margin: bool) -> Iterator[_Limit]:
    """Yields each limit on the fraction, with the reason that is printed if it is the lowest."""
    bounds, device, estimate = (
        problem.bounds,
        problem.memory.device,
        problem.memory.estimate(settings),
    )
    safe = problem.cache.safe_fraction(settings) or math.inf
    after_oom = "leaving {left} for graphs and activations"
    if device and device.is_cpu:
        after_oom = "for a smaller KV cache{of_size}"
    yield _Limit(granted_fraction(problem, settings), "to stay within --memory and --reserve")
    yield _Limit(bounds.fraction_ceiling(settings, full_margin), after_oom)
    yield _Limit(bounds.free_fraction, "since other processes hold part of the memory")
    if not (device and estimate):
        return
    is_sized_by_user = problem.memory.workload.flags.fraction or settings.pool_bytes is not None
    if device.is_host_memory and not is_sized_by_user and safe > 0:
        room = size(min(device.free_bytes, device.limit_bytes or math.inf))
        yield _Limit(safe, f"for a KV cache{{of_size}} that leaves the system part of its {room}")
    elif (settings.fraction or 0) > estimate.highest_fraction:
        yield _Limit(safe, f"since {size(device.free_bytes)} of {size(device.total_bytes)} is free")
    # One failed allocation shows only the first of the things that did not fit.
    if full_margin and (bounds.overruns or _is_expected_to_overrun(problem, settings)):
        yield _Limit(safe, after_oom)


def granted_fraction(problem: Problem, settings: Settings) -> float:
    """Returns the highest fraction that stays within --memory and --reserve."""
    limits, device, estimate = (
        problem.limits,
        problem.memory.device,
        problem.memory.estimate(settings),
    )
    if estimate is None or device is None:
        return math.inf
    total = limits.memory_bytes or math.inf
    if limits.reserve_bytes is not None:
        total = min(total, device.free_bytes - limits.reserve_bytes)
    granted = estimate.fraction_of(total - estimate.runtime_bytes - estimate.outside_bytes)
    return granted if granted < estimate.full_fraction or estimate.full_fraction == 1 else math.inf


def _is_expected_to_overrun(problem: Problem, settings: Settings) -> bool:
    """An attempt that stopped at its context never showed whether its KV cache leaves room."""
    device, estimate = problem.memory.device, problem.memory.estimate(settings)
    causes = {one.attempt.cause for one in problem.tried}
    never_allocated = causes == {"context_exceeds_kv"} and problem.memory.refuses_long_context
    if not (device and estimate and (problem.trusts_estimate or never_allocated)) or device.is_cpu:
        return False
    budget_bytes = estimate.budget_bytes(problem.cache.used_fraction(settings) or 0)
    return budget_bytes + estimate.runtime_bytes + estimate.outside_bytes > device.free_bytes


def _highest_allowed(problem: Problem, settings: Settings) -> float:
    if problem.memory.workload.flags.fraction and "more-memory" not in problem.limits.allowed:
        return 0
    if (safe := problem.cache.safe_fraction(settings)) is None:
        return _HIGHEST_FRACTION if problem.bounds.empty_cache_fraction else 0
    return min(safe, _HIGHEST_FRACTION)


def _is_short(problem: Problem, settings: Settings, goal: int) -> bool:
    if 0 < (settings.fraction or 0) <= problem.bounds.empty_cache_fraction:
        return True
    if (context := problem.cache.context(settings, PESSIMISTIC)) is None:
        return problem.bounds.context_ceiling(settings) < goal
    wants_all = problem.context_must_fit or not problem.may_work_as_given()
    return context < (max(problem.wanted_context or 0, goal) if wants_all else goal)


def _wanted_fraction(problem: Problem, settings: Settings) -> float:
    """A default rises as far as is safe. The user's value, or a share of RAM, rises as needed."""
    device = problem.memory.device
    if not (problem.memory.workload.flags.fraction or (device and device.is_cpu)):
        return math.inf
    needed = problem.cache.fraction_for(settings, problem.wanted_context or problem.min_context)
    if needed is None:
        return max(settings.fraction or 0, problem.bounds.empty_cache_fraction) + 0.1
    return needed + 0.02


def _filled_in(problem: Problem, reason: str, settings: Settings, fraction: float) -> str:
    device, estimate = problem.memory.device, problem.memory.estimate(settings)
    cache_bytes, left = problem.cache.size_bytes(replace(settings, fraction=fraction)) or 0, "more"
    if device and estimate:
        left = size(device.free_bytes - estimate.runtime_bytes - estimate.budget_bytes(fraction))
    return reason.format(left=left, of_size=f" of about {size(cache_bytes)}" * (cache_bytes > 0))


def _with_cache_bytes(
    problem: Problem, old: _Candidate, goal: int, full_margin: bool
) -> _Candidate:
    settings, device = old.settings, problem.memory.device
    given = size_bytes = float(settings.pool_bytes or 0)
    needed = (problem.cache.needed_bytes(settings, goal) or 0) + MIB
    if "more-memory" in problem.limits.allowed and not problem.bounds.ran_out:
        size_bytes = max(size_bytes, needed)
    elif not full_margin:
        size_bytes = max(size_bytes, min(needed, problem.given.pool_bytes or 0))
    if device and (estimate := problem.memory.estimate(settings)):
        weights = estimate.weights_bytes or 0 if problem.memory.understood else 0
        spent = weights + estimate.inside_bytes
        size_bytes = min(
            size_bytes, estimate.budget_bytes(granted_fraction(problem, settings)) - spent
        )
        if weights + size_bytes > device.free_bytes:  # this is certain to fail
            size_bytes = estimate.budget_bytes(problem.cache.safe_fraction(settings) or 0) - spent
    if size_bytes == given:
        return old
    is_larger = size_bytes > (problem.given.pool_bytes or 0)
    reason = "as --allow more-memory permits" if is_larger else "for a KV cache that fits"
    return old.changed(reason, pool_bytes=int(size_bytes) // MIB * MIB)


def _without_idle_slots(
    problem: Problem, candidate: _Candidate, goal: int, full_margin: bool, sized: _Candidate
) -> _Candidate:
    """Only a higher fraction hands that memory to the KV cache, so otherwise the slots stay."""
    held = problem.cache.context(sized.settings) or 0
    seqs = problem.memory.useful_seqs(candidate.settings, held)
    if held >= (problem.wanted_context or 0) or seqs == candidate.settings.seqs:
        return sized
    fewer = _reduced(problem, candidate, {"seqs": seqs}, CAUSES["no_kv_memory"].purpose)
    fewer = _with_cache(problem, fewer, goal, full_margin)
    has_risen = (fewer.settings.fraction or 0) > (sized.settings.fraction or 1)
    gains = (problem.cache.context(fewer.settings) or 0) > _WORTH_FEWER_SLOTS * held
    return fewer if has_risen and gains else sized


def _within_the_state_blocks(problem: Problem, candidate: _Candidate) -> _Candidate:
    """A request takes at least two blocks, so half as many sequences as blocks lose nothing."""
    settings, cache, memory = candidate.settings, problem.cache, problem.memory
    is_set = memory.workload.flags.seqs is not None
    if not cache.refuses_seqs(settings, CENTRAL if is_set else PESSIMISTIC):
        return candidate
    low, central = (
        memory.seqs_limit(settings, cache.size_bytes(settings, outlook) or 0) or 0
        for outlook in (PESSIMISTIC, CENTRAL)
    )
    reason = f"since the KV cache has recurrent state for about {central:,} sequences"
    seqs = min(max(low, central // 2, 1), settings.seqs)
    return _reduced(problem, candidate, {"seqs": seqs}, reason)


def _held(problem: Problem, settings: Settings, outlook: int) -> float:
    """Returns the longest context that these settings hold, or infinity if nothing is known."""
    context = problem.cache.context(settings, outlook)
    return min(problem.bounds.context_ceiling(settings), math.inf if context is None else context)


def _with_context(problem: Problem, candidate: _Candidate, goal: int) -> _Candidate:
    settings, limit, wanted = (
        candidate.settings,
        problem.model_limit,
        problem.wanted_context or math.inf,
    )
    is_alone = problem.limits.min_concurrency == 1
    if "context" in problem.fixed or (settings.context == AUTO and is_alone):
        return candidate
    if limit and (settings.context or 0) > limit:
        candidate = candidate.changed("which is the model's limit", context=limit)
    low, central, high = (
        _held(problem, candidate.settings, o) for o in (PESSIMISTIC, CENTRAL, OPTIMISTIC)
    )
    if not problem.context_must_fit or low >= wanted:
        return candidate
    # `auto` knows no ceiling but the model's own, and passing the user's costs an attempt. So it
    # replaces the user's context only if the KV cache is likely to be smaller than that.
    is_likely_short = (high if _outlook(problem) == OPTIMISTIC else central) < wanted
    can_use_auto = problem.memory.fits_context_itself and "auto" not in problem.bounds.withdrawn
    if (
        can_use_auto
        and is_alone
        and (is_likely_short or wanted == limit or not problem.context_is_set)
    ):
        reason = "in case the KV cache is too small for the full length"
        if central < wanted and problem.cache.context(candidate.settings) is not None:
            reason = f"since the KV cache holds about {central:,.0f} tokens"
        return candidate.changed(reason, context=AUTO)
    if central >= wanted or (high >= wanted and problem.may_work_as_given()):
        return candidate
    context = max(goal, int(max(low, central * _DEEPEST_CUT)) // CONTEXT_STEP * CONTEXT_STEP)
    return candidate.changed(WHAT_THE_CACHE_HOLDS, context=context)


def _is_permitted(problem: Problem, settings: Settings) -> bool:
    fraction, estimate = (
        0.9 if settings.fraction is None else settings.fraction,
        problem.memory.estimate(settings),
    )
    granted = granted_fraction(problem, settings) + 1e-9 if settings.pool_bytes is None else 1
    return (
        0 < fraction <= min(granted, estimate.highest_fraction if estimate else 1)
        and (settings.context or 0) <= (problem.model_limit or math.inf)
        and not problem.bounds.repeats_a_failure(settings)
    )


def _as_plan(problem: Problem, candidate: _Candidate) -> Plan:
    settings, memory, reasons = candidate.settings, problem.memory, dict(candidate.reasons)
    changes = settings.changed_from(problem.given)
    rest = {key: value for key, value in changes.items() if key != "graph_size"}
    if settings.eager or memory.settings(rest).graph_size == settings.graph_size:
        changes = rest  # the graphs follow by themselves
    for key, value in memory.settings(changes).changed_from(memory.settings({})).items():
        is_unused = key == "graph_size" and settings.eager
        if key not in changes and value != getattr(settings, key) and not is_unused:
            changes[key] = getattr(settings, key)
            reasons[key] = "written out, or the other changes would move it"
    writable = {key: value for key, value in changes.items() if memory.workload.can_write(key)}
    return problem.plan(settings, writable, reasons)
