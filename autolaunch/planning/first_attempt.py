"""The first attempt, where there are only estimates: they advise, and seldom decide."""

from dataclasses import replace

from autolaunch.core.settings import SETTINGS
from autolaunch.engines import understanding
from autolaunch.planning import refusals
from autolaunch.planning.budget import HIGH, MIDDLE
from autolaunch.planning.evidence import Plan, Refusal
from autolaunch.planning.pool import granted_fraction
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve


def decide(problem: Problem) -> Plan | Refusal:
    engine = problem.engine
    if not problem.request.preflight or engine.arguments.invalid:
        return problem.as_typed()
    if engine.understood and (refusal := refusals.certain(problem)):
        return refusal
    if engine.placement().several_nodes:
        return problem.as_typed()
    request = problem.request
    if engine.pool_follows_context and (request.memory_bytes or request.reserve_bytes):
        # It has no fraction, so only an estimate can keep it within the limit that was asked for.
        problem = Problem(request, replace(engine, guessing=True), ())
    if _exceeds_the_users_limits(problem) or not _may_work(problem):
        return solve(problem) or refusals.explained(problem, (), None)
    # It may work, so every value that the user set stays, and nothing is refused.
    kept = {key for key in SETTINGS if key in engine.typed}
    if not engine.pool_follows_context and not _is_expected_to_fail(problem):
        kept |= set(SETTINGS) - _harmless_additions(problem)
    return solve(problem.keeping(kept)) or problem.as_typed()


def _may_work(problem: Problem) -> bool:
    """On optimistic estimates. llama.cpp is always tried on a GPU, where it fails in seconds."""
    engine = problem.engine
    if not engine.understood:
        return True
    if engine.pool_follows_context:
        return not engine.on_cpu  # where the sizer itself starts from optimistic estimates
    return problem.may_work_as_typed(HIGH)


def _is_expected_to_fail(problem: Problem) -> bool:
    """The central estimate is trusted only for the families that published logs bear out."""
    engine = problem.engine
    is_trusted = engine.understood and understanding.is_exactly_modelled(engine.model)
    return is_trusted and not problem.may_work_as_typed(MIDDLE)


def _harmless_additions(problem: Problem) -> set[str]:
    """The context, if it becomes `auto`; and the share of memory that the host itself needs."""
    engine, device = problem.engine, problem.engine.device
    keys = {"fraction"} if device and (device.is_cpu or device.unified) else set()
    # Without chunked prefill, the batch follows the context and would have to be written too.
    is_alone = problem.typed.chunked_prefill and problem.request.min_concurrency == 1
    if engine.understood and engine.fits_context_itself and is_alone:
        keys.add("context")
    return keys


def _exceeds_the_users_limits(problem: Problem) -> bool:
    """The user who gives --memory, --reserve or --min-concurrency has asked for the change."""
    request, engine, typed = problem.request, problem.engine, problem.typed
    if engine.pool_follows_context:
        unlimited = Problem(replace(request, memory_bytes=None, reserve_bytes=None), engine, ())
        return request.min_concurrency > typed.streams or solve(problem) != solve(unlimited)
    granted, estimate = granted_fraction(problem, typed), engine.estimate(typed)
    if typed.pool_bytes is None or estimate is None:
        return (typed.fraction or 0) > granted
    weights_bytes = estimate.weights_bytes or 0 if engine.understood else 0
    claim_bytes = weights_bytes + estimate.inside_bytes + typed.pool_bytes
    return claim_bytes > estimate.fixed_bytes + granted * estimate.base_bytes
