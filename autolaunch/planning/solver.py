"""Solves for the fraction, then for the context, giving up as little as the bounds allow."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autolaunch.core.settings import AUTO, Settings
from autolaunch.planning import evidence as ev
from autolaunch.planning.budget import HIGH, LOW, MIDDLE
from autolaunch.planning.evidence import Change, Plan
from autolaunch.planning.pool import granted_fraction, with_pool
from autolaunch.planning.problem import Problem
from autolaunch.planning.reasons import REMEDIES, reason
from autolaunch.planning.sizing import Sizer
from autolaunch.planning.steps import LEAST, leaner

CONTEXT_STEP = 64
# Of the central estimate. A first guess that serves is mostly kept, so it must not be far short.
_FIRST_CUT = 0.935
_WORTH_A_TRIM = 1.03
_SHORT_REQUEST_TOKENS = _FEWEST_PLACES = 256


def solve(problem: Problem) -> Plan | None:
    if problem.engine.pool_follows_context:
        return Sizer(problem).solve()
    first = _apply(problem, problem.typed, problem.bounds.caps)
    for candidate, goal, relaxed, spread in _candidates(problem, first):
        terms = (goal, relaxed, spread)
        if (plan := _fit(problem, candidate, *terms)) is None:
            continue
        if spread == HIGH and problem.bounds.fell_short:
            return plan
        # The ladder only adds concessions, and its last step may have made the others needless.
        for key in ("seqs", "batch_tokens", "graph_size"):
            restored = _apply(problem, candidate, {key: getattr(first, key)})
            if restored != candidate and (better := _fit(problem, restored, *terms)):
                candidate, plan = restored, better
        return plan
    return None


def _fit(
    problem: Problem, settings: Settings, goal: int, relaxed: bool, spread: float
) -> Plan | None:
    settings = _trimmed(problem, settings, goal, relaxed)
    if not _holds(problem, settings, goal, spread):
        return None
    settings = _with_context(problem, settings, goal)
    plan = _plan(problem, settings) if _is_permitted(problem, settings) else None
    return None if plan is None or problem.bounds.has_failed(plan.values) else plan


def _trimmed(problem: Problem, settings: Settings, goal: int, relaxed: bool) -> Settings:
    """With its pool, and without the places for requests that a short pool could never fill.

    Each costs SGLang a row as wide as the context: 1 GiB in all, at 131,072 tokens. Only a higher
    fraction hands that to the pool, so a command that keeps its fraction is left alone.
    """
    engine, sized = problem.engine, with_pool(problem, settings, goal, relaxed)
    held = problem.budget.context(sized) or 0
    divided = engine.batch_ranks > 1
    if problem.must_fit or divided or "seqs" in engine.typed or held >= (problem.wanted or 0):
        return sized
    seqs = max(_FEWEST_PLACES, 1 << (held // _SHORT_REQUEST_TOKENS).bit_length())
    fewer = _apply(problem, settings, {"seqs": min(seqs, settings.seqs)})
    fewer = with_pool(problem, fewer, goal, relaxed)
    rose = (fewer.fraction or 0) > (sized.fraction or 1)
    return fewer if rose and (problem.budget.context(fewer) or 0) > _WORTH_A_TRIM * held else sized


def _candidates(problem: Problem, first: Settings) -> Iterator[tuple[Settings, int, bool, float]]:
    """Settings, the context that they must hold, whether the step after an OOM may shrink,
    and on which estimate. The order is the order in which things are given up."""
    ladder = list(dict.fromkeys(_ladder(problem, first)))
    curing = [s for s in ladder[1:] if _cures_an_oom(problem, first, s)]
    remedies = list(_remedies(problem))
    # Only what is certain is given up before the engine has been asked.
    doubt, likely = problem.hope(HIGH), problem.hope(HIGH / 2)
    wanted = max(problem.wanted or 0, problem.floor)
    if problem.context_typed and (
        problem.must_fit or problem.bounds.ran_out or problem.request.allowed
    ):
        for remedy in remedies:
            yield _apply(problem, first, remedy), wanted, False, likely
            # Leaner settings get one attempt at it. A server that survives comes before it.
            for settings in curing if problem.bounds.times_too_large < 2 else ():
                yield _apply(problem, settings, remedy), wanted, True, MIDDLE
    elif problem.must_fit:
        yield from ((_apply(problem, first, r), wanted, False, likely) for r in remedies)
    if problem.must_fit:
        # An allowed FP8 cache doubles whatever context is left.
        remedies.sort(key=lambda remedy: "kv_dtype" not in remedy)
    # Where the estimate has been too hopeful, what is sure to do comes before a near thing.
    for settings, remedy in itertools.product(ladder, remedies):
        if problem.bounds.starvations > (settings.eager != first.eager):
            yield _apply(problem, settings, remedy), problem.floor, True, LOW
    for spread, steps in (MIDDLE, ladder), (HIGH, _long_shots(problem, ladder)):
        for remedy in remedies:
            yield _apply(problem, first, remedy), problem.floor, False, max(doubt, spread)
        for settings, remedy in itertools.product([*curing, *steps], remedies):
            yield _apply(problem, settings, remedy), problem.floor, True, spread


def _long_shots(problem: Problem, ladder: list[Settings]) -> list[Settings]:
    """Against a pool that was measured too small, the whole ladder is one launch, and the last."""
    first, caps = ladder[0], problem.bounds.caps
    if not problem.bounds.fell_short:
        return ladder
    if "seqs" in caps or "batch_tokens" in caps:
        return [first, _apply(problem, first, {"eager": True})]
    return [first, ladder[-1]]


def _ladder(problem: Problem, settings: Settings) -> Iterator[Settings]:
    yield settings
    for keys in (
        ["graph_size"],
        ["batch_tokens", "seqs"],
        ["graph_size", "batch_tokens", "seqs"],
        ["eager"],
    ):
        settings = _apply(problem, settings, ev.differences(settings, leaner(settings, *keys)))
        yield settings


def _cures_an_oom(problem: Problem, first: Settings, settings: Settings) -> bool:
    ran_out = problem.bounds.ran_out
    sizes = (settings.batch_tokens, settings.seqs) != (first.batch_tokens, first.seqs)
    return "oom_graph" in ran_out or (
        sizes and not ran_out.isdisjoint(("oom_serving", "oom_profile"))
    )


def _remedies(problem: Problem) -> Iterator[dict[str, Any]]:
    names = [name for name in REMEDIES.values() if name in problem.request.allowed]
    usable = [changes for name in names if (changes := problem.engine.remedy(name))]
    for count in range(len(usable) + 1):
        for chosen in itertools.combinations(usable, count):
            yield {key: value for changes in chosen for key, value in changes.items()}


def _apply(problem: Problem, settings: Settings, changes: dict[str, Any]) -> Settings:
    """With the changes that are ours to make, and within what the engines demand of a batch."""
    new = replace(settings, **{k: v for k, v in changes.items() if k not in problem.fixed})
    ranks = problem.engine.batch_ranks
    for key, least in LEAST.items() if ranks > 1 else ():  # each rank keeps the least of its own
        value: Any = max(getattr(new, key), min(least * ranks, getattr(settings, key)))
        new = replace(new, **{key: value})
    batch = max(new.batch_tokens, problem.bounds.least_batch)
    if not new.chunked_prefill:
        batch = settings.batch_tokens
    if batch != settings.batch_tokens and batch < new.seqs and "seqs" in problem.fixed:
        batch = new.seqs
    batch = min(batch, problem.typed.batch_tokens)
    seqs = (
        new.seqs
        if batch == problem.typed.batch_tokens or "seqs" in problem.fixed
        else min(new.seqs, batch)
    )
    follows = problem.engine.settings({"seqs": seqs}).graph_size
    graph_size = min(new.graph_size, follows)
    if seqs == problem.typed.seqs or "graph_size" in problem.request.pinned:
        graph_size = new.graph_size
    if not problem.engine.can_write("graph_size"):
        graph_size = problem.typed.graph_size if seqs == problem.typed.seqs else follows
    return replace(new, batch_tokens=batch, seqs=seqs, graph_size=graph_size)


def _holds(problem: Problem, settings: Settings, goal: int, spread: float) -> bool:
    context = problem.budget.context(settings, spread)
    return (context is None or context >= goal) and problem.bounds.context_ceiling(settings) >= goal


def _with_context(problem: Problem, settings: Settings, goal: int) -> Settings:
    if "context" in problem.fixed or (
        settings.context == AUTO and problem.request.min_concurrency == 1
    ):
        return settings
    wanted = problem.wanted or math.inf
    if problem.limit and (settings.context or 0) > problem.limit:
        settings = replace(settings, context=problem.limit)
    ceiling = problem.bounds.context_ceiling(settings)
    low, high = (problem.budget.context(settings, spread) for spread in (LOW, HIGH))
    best = min(ceiling, math.inf if high is None else high)
    if not problem.must_fit or min(ceiling, math.inf if low is None else low) >= wanted:
        return settings
    # `auto` knows no ceiling but the model's own, and passing a typed one costs a launch. So that
    # is left to it only if the pool is likely smaller, also after a warm start.
    hoped = problem.budget.context(settings, problem.hope(HIGH))
    likely = min(ceiling, best if hoped is None else hoped)
    if _may_use_auto(problem) and (
        not problem.context_typed or likely < wanted or wanted == problem.limit
    ):
        return replace(settings, context=AUTO)
    central = problem.budget.context(settings) or 0
    if best >= wanted and (problem.may_work_as_typed() or central >= wanted or high is None):
        return settings
    # A cut so deep that it is taken back costs the same launch as one that is too shallow.
    share = problem.worth_a_launch(further=1) ** -0.5 if problem.launched else _FIRST_CUT
    deepest = central * share
    fits = min(ceiling, math.inf if low is None else max(low, deepest))
    if math.isinf(fits):
        return settings
    return replace(settings, context=max(goal, int(fits) // CONTEXT_STEP * CONTEXT_STEP))


def _may_use_auto(problem: Problem) -> bool:
    single = problem.request.min_concurrency == 1
    return problem.engine.fits_context_itself and single and "auto" not in problem.bounds.withdrawn


def _is_permitted(problem: Problem, settings: Settings) -> bool:
    fraction = settings.fraction or 0.9
    over = settings.pool_bytes is None and fraction > granted_fraction(problem, settings) + 1e-9
    estimate = problem.engine.estimate(settings)
    rejected = estimate is not None and fraction > estimate.top_fraction
    empty = settings.fraction is not None and settings.fraction <= 0
    too_long = problem.limit is not None and (settings.context or 0) > problem.limit
    return not (over or rejected or empty or too_long or problem.bounds.repeats_a_failure(settings))


def _plan(problem: Problem, settings: Settings) -> Plan:
    values = ev.differences(problem.typed, settings)
    if not values:
        return problem.as_typed()
    # Write what would drift with the rest, and leave out what follows by itself.
    rest = {key: value for key, value in values.items() if key != "graph_size"}
    if settings.eager or problem.engine.settings(rest).graph_size == settings.graph_size:
        values = rest
    drifted = ev.differences(problem.engine.settings({}), problem.engine.settings(values))
    for key, value in drifted.items():
        if key not in values and value != getattr(settings, key) and problem.engine.can_write(key):
            values[key] = getattr(settings, key)
    changes = tuple(
        Change(key, getattr(problem.typed, key), value, reason(problem, key, settings))
        for key, value in values.items()
        if problem.engine.can_write(key)
    )
    return Plan(settings, changes, problem.floor, problem.wanted)
