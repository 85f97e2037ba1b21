"""Whether a server that works is worth stopping for a better one."""

from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core.settings import AUTO, Settings
from autolaunch.planning.budget import LOW
from autolaunch.planning.evidence import Attempt, Plan
from autolaunch.planning.problem import Problem
from autolaunch.planning.reasons import HELD
from autolaunch.planning.solver import CONTEXT_STEP, solve

_COSTLY = {"eager", "kv_dtype", "quantization", "media"}


def better(problem: Problem, evidence: Sequence[Attempt]) -> Plan | None:
    """Takes back, once, what an estimate gave up and the measured pool shows to be needless."""
    last, wanted = evidence[-1], problem.wanted
    if not last.changes or last.context is None or any(a.verified for a in evidence[:-1]):
        return None
    if last.changes.get("context") == AUTO and wanted and last.context > wanted:
        return problem.again(replace(last, changes={**last.changes, "context": wanted}))
    if not problem.budget.measured:
        return None
    solved = solve(problem)
    cheaper = solved and _COSTLY & solved.values.keys() < _COSTLY & last.changes.keys()
    if solved and cheaper and _sure_context(problem, solved.settings) >= last.context:
        return solved
    if last.changes.get("context") == AUTO:
        return None

    def gains(context: int, served: int = last.context) -> bool:
        whole = context == wanted and (problem.context_typed or len(evidence) == 1)
        return context > served and (whole or context >= problem.worth_a_launch() * served)

    # The same settings are sure to give the same pool, where others are only estimated to.
    held = _sure_context(problem, replace(problem.tried[-1].settings, context=AUTO))
    if last.changes.get("context") == last.context and gains(held):
        changes = {**last.changes, "context": held}
        if held == problem.typed.context:
            del changes["context"]
        return problem.again(replace(last, changes=changes), HELD)
    return solved if solved and gains(_sure_context(problem, solved.settings)) else None


def _sure_context(problem: Problem, settings: Settings) -> int:
    """What they serve on pessimistic estimates, up to what is wanted."""
    held = (problem.budget.context(settings, LOW) or 0) // CONTEXT_STEP * CONTEXT_STEP
    lengths = (problem.wanted, settings.context)
    return min([held, *(length for length in lengths if length and length != AUTO)])
