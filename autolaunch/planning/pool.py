"""Sizes the pool: its fraction or its bytes, within what is typed, granted, free and safe."""

import math
from dataclasses import replace

from autolaunch.core.settings import Settings
from autolaunch.core.units import MIB
from autolaunch.planning.budget import LOW
from autolaunch.planning.problem import Problem

_MOST_CLAIMED = 0.95


def with_pool(problem: Problem, settings: Settings, goal: int, relaxed: bool) -> Settings:
    if settings.pool_bytes is not None:
        settings = _with_pool_bytes(problem, settings, goal, relaxed)
    if "fraction" in problem.fixed:
        return settings
    current = settings.fraction or 0.9
    limit = min(granted_fraction(problem, settings), _checked_fraction(problem, settings))
    ceiling = min(limit, problem.bounds.fraction_ceiling(settings, relaxed=False))
    if problem.bounds.times_too_large:
        # One failed allocation shows only the first of the things that did not fit.
        ceiling = min(ceiling, problem.budget.safe_fraction(settings) or math.inf)
    if current + 0.009 < problem.bounds.fraction_ceiling(settings, relaxed=True):
        # Only memory that we claimed has failed. The command's own fraction comes next.
        ceiling = max(ceiling, min(limit, current))
    if leaves_nothing(problem, settings):
        ceiling = min(ceiling, problem.budget.safe_fraction(settings) or math.inf)
    fraction = current if current <= ceiling else _round_down(ceiling)
    if settings.pool_bytes is None:
        highest = max(current, _claimable_fraction(problem, settings))
        if _is_short(problem, replace(settings, fraction=fraction), goal):
            target = _target_fraction(problem, settings, highest)
            fraction = max(fraction, _round_down(min(target, highest, ceiling), places=3))
        if relaxed:
            top = min(limit, highest, problem.bounds.fraction_ceiling(settings, relaxed=True))
            if goal > problem.floor:  # only the minimum context is worth the room for a prefill
                top = min(top, problem.budget.safe_fraction(settings) or math.inf)
            needed = problem.budget.fraction_for(settings, goal)
            if needed is None:
                starved = problem.bounds.starved_fraction
                needed = (starved + top) / 2 if fraction <= starved else 0
            fraction = max(fraction, _round_down(min(needed + 0.001, top), places=3))
    return settings if fraction == current else replace(settings, fraction=fraction)


def _with_pool_bytes(problem: Problem, settings: Settings, goal: int, relaxed: bool) -> Settings:
    assert settings.pool_bytes is not None
    pool: float = settings.pool_bytes
    needed = (problem.budget.needed_bytes(settings, goal) or 0) + MIB
    if "more-memory" in problem.request.allowed and not problem.bounds.ran_out:
        pool = max(pool, needed)
    elif relaxed:
        pool = max(pool, min(needed, problem.typed.pool_bytes or 0))
    if estimate := problem.engine.estimate(settings):
        claim = estimate.fixed_bytes + granted_fraction(problem, settings) * estimate.base_bytes
        weights = estimate.weights_bytes or 0 if problem.engine.understood else 0
        pool = min(pool, claim - weights - estimate.inside_bytes)
        device = problem.engine.device
        if device and weights + pool > device.free_bytes:  # certain to fail
            safe = (problem.budget.safe_fraction(settings) or 0) * estimate.base_bytes
            pool = estimate.fixed_bytes + safe - weights - estimate.inside_bytes
    unchanged = pool == settings.pool_bytes or "pool_bytes" in problem.fixed
    return settings if unchanged else replace(settings, pool_bytes=int(pool) // MIB * MIB)


def granted_fraction(problem: Problem, settings: Settings) -> float:
    """What --memory and --reserve leave."""
    estimate, device, request = (
        problem.engine.estimate(settings),
        problem.engine.device,
        problem.request,
    )
    if estimate is None or device is None:
        return math.inf
    total = request.memory_bytes or math.inf
    if request.reserve_bytes is not None:
        total = min(total, device.free_bytes - request.reserve_bytes)
    beside = estimate.runtime_bytes + estimate.outside_bytes + estimate.fixed_bytes
    granted = (total - beside) / estimate.base_bytes
    return granted if granted < estimate.full_fraction or estimate.full_fraction == 1 else math.inf


def _checked_fraction(problem: Problem, settings: Settings) -> float:
    """A fraction that the engine is sure to reject comes down to a safe one."""
    estimate, device = problem.engine.estimate(settings), problem.engine.device
    # So does a default that would leave the operating system too little of its own memory.
    sized = "fraction" in problem.engine.typed or settings.pool_bytes is not None
    shares_host = device and (device.is_cpu or device.unified) and not sized
    if shares_host and (safe := problem.budget.safe_fraction(settings) or 0) > 0:
        return safe
    if estimate and (settings.fraction or 0) > estimate.top_fraction:
        return problem.budget.safe_fraction(settings) or 0
    return math.inf


def leaves_nothing(problem: Problem, settings: Settings) -> bool:
    """A launch that stopped at its length never allocated its pool. Would that have failed next?"""
    engine, tried = problem.engine, problem.tried
    estimate, device = engine.estimate(settings), engine.device
    stopped_early = tried and all(one.cause == "context_exceeds_kv" for one in tried)
    expected = problem.central or (stopped_early and engine.refuses_long_context)
    if not (estimate and device and expected):
        return False
    fraction = problem.budget.claimed_fraction(settings) or 0
    beside = estimate.runtime_bytes + estimate.outside_bytes + estimate.fixed_bytes
    return not device.is_cpu and fraction * estimate.base_bytes + beside > device.free_bytes


def _claimable_fraction(problem: Problem, settings: Settings) -> float:
    if "fraction" in problem.engine.typed and "more-memory" not in problem.request.allowed:
        return 0
    safe = problem.budget.safe_fraction(settings)
    if safe is None:
        return _MOST_CLAIMED if problem.bounds.starved_fraction else 0
    return min(safe, _MOST_CLAIMED)


def _is_short(problem: Problem, settings: Settings, goal: int) -> bool:
    if (
        settings.fraction or 0
    ) <= problem.bounds.starved_fraction and problem.bounds.starved_fraction:
        return True
    context = problem.budget.context(settings, LOW)
    if context is None:
        return problem.bounds.context_ceiling(settings) < goal
    whole = problem.must_fit or not problem.may_work_as_typed()
    return context < (max(problem.wanted or 0, goal) if whole else goal)


def _target_fraction(problem: Problem, settings: Settings, highest: float) -> float:
    """All that is safe; but a typed fraction, or a share of RAM, rises only as needed."""
    device = problem.engine.device
    if "fraction" not in problem.engine.typed and not (device and device.is_cpu):
        return highest
    needed = problem.budget.fraction_for(settings, problem.wanted or problem.floor)
    if needed is None:
        return max(settings.fraction or 0, problem.bounds.starved_fraction) + 0.1
    return needed + 0.02


def _round_down(fraction: float, places: int = 2) -> float:
    places += fraction < 0.2 and places == 2
    return float(math.floor(fraction * 10**places + 1e-6) / 10**places)
