"""Decides whether a server that works is worth stopping for a better one."""

from dataclasses import replace

from autolaunch.core.causes import CONTEXT_STEP
from autolaunch.core.settings import AUTO, Settings
from autolaunch.planning.cache_size import PESSIMISTIC
from autolaunch.planning.decision import Plan
from autolaunch.planning.fraction_solver import WHAT_THE_CACHE_HOLDS
from autolaunch.planning.problem import REMEDIES, Problem
from autolaunch.planning.solver import solve

_COSTLY = {"eager", *REMEDIES}
_WORTH_AN_ATTEMPT = 1.25
"""The context has to grow by this factor, and by the same again for each attempt already made."""


def better(problem: Problem) -> Plan | None:
    """Takes back, once, a reduction that the measured KV cache shows to be needless."""
    *earlier, last = (tried.attempt for tried in problem.tried)
    wanted, context, served = problem.wanted_context, last.changes.get("context"), last.context
    if not last.changes or served is None or any(attempt.verified for attempt in earlier):
        return None
    if context == AUTO and wanted and served > wanted:
        limited = replace(last, changes={**last.changes, "context": wanted})
        return problem.again(limited, "to keep the context that you set")
    if not problem.cache.is_measured:
        return None
    solved = solve(problem)
    is_cheaper = solved and _COSTLY & solved.changes.keys() < _COSTLY & last.changes.keys()
    if solved and is_cheaper and _sure_context(problem, solved.settings) >= served:
        return solved
    if context == AUTO:
        return None
    worthwhile = served * _WORTH_AN_ATTEMPT ** len(problem.tried)
    if wanted and wanted > served and (problem.context_is_set or not earlier):
        worthwhile = min(worthwhile, wanted)
    # The same settings are sure to give the same KV cache, where others are only estimated to.
    held = _sure_context(problem, replace(problem.tried[-1].settings, context=AUTO))
    if context == served and held >= worthwhile:
        changes = {**last.changes, "context": held}
        if held == problem.given.context:
            del changes["context"]
        return problem.again(replace(last, changes=changes), WHAT_THE_CACHE_HOLDS)
    return solved if solved and _sure_context(problem, solved.settings) >= worthwhile else None


def _sure_context(problem: Problem, settings: Settings) -> int:
    """Returns what these settings serve on pessimistic estimates, up to what is wanted."""
    held = (problem.cache.context(settings, PESSIMISTIC) or 0) // CONTEXT_STEP * CONTEXT_STEP
    lengths = (problem.wanted_context, settings.context)
    return min([held, *(length for length in lengths if length and length != AUTO)])
