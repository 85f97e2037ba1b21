"""Plans the first attempt, where there are only estimates. They advise, and seldom decide."""

from dataclasses import replace

from autolaunch.core.settings import SETTINGS
from autolaunch.engines import understanding
from autolaunch.planning import refusals
from autolaunch.planning.cache_size import CENTRAL, OPTIMISTIC
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.fraction_solver import granted_fraction
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve


def decide(problem: Problem) -> Plan | Refusal:
    limits, memory, workload = problem.limits, problem.memory, problem.memory.workload
    if not limits.preflight or workload.arguments.invalid:
        return problem.as_given()
    if memory.understood and (refusal := refusals.certain(problem)):
        return refusal
    if workload.ranks.several_nodes:
        return problem.as_given()
    if memory.cache_follows_context and limits.limits_memory:
        # It has no fraction, so only an estimate can keep it within the limit that was asked for.
        problem = Problem.of(limits, replace(memory, guessing=True))
    if _exceeds_the_users_limits(problem) or not _may_work(problem):
        return solve(problem) or refusals.explained(problem, None)
    # It may work, so every value that the user set stays, and nothing is refused.
    kept = set(workload.flags.settings())
    if not memory.cache_follows_context and not _is_expected_to_fail(problem):
        kept |= set(SETTINGS) - _harmless_additions(problem)
    if _has_too_many_seqs(problem):
        kept.discard("seqs")
    return solve(problem._replace(fixed=problem.fixed | kept)) or problem.as_given()


def _exceeds_the_users_limits(problem: Problem) -> bool:
    """The user who gives --memory, --reserve or --min-concurrency has asked for the change."""
    limits, memory, given = problem.limits, problem.memory, problem.given
    if memory.cache_follows_context:
        unlimited = Problem.of(limits._replace(memory_bytes=None, reserve_bytes=None), memory)
        return limits.min_concurrency > given.streams or solve(problem) != solve(unlimited)
    granted, estimate = granted_fraction(problem, given), memory.estimate(given)
    if given.pool_bytes is None or estimate is None:
        return (given.fraction or 0) > granted
    spent_bytes = estimate.spent_bytes if memory.understood else estimate.inside_bytes
    return spent_bytes + given.pool_bytes > estimate.budget_bytes(granted)


def _may_work(problem: Problem) -> bool:
    """llama.cpp is always tried on a GPU, where it fails in seconds."""
    if not problem.memory.understood:
        return True
    if problem.memory.cache_follows_context:
        return not problem.memory.workload.on_cpu  # there its solver starts from optimism itself
    return problem.may_work_as_given()


def _is_expected_to_fail(problem: Problem) -> bool:
    """The central estimate is trusted only for the families that published logs bear out."""
    is_exact = understanding.is_exactly_modelled(problem.memory.workload.model)
    return problem.memory.understood and is_exact and not problem.may_work_as_given(CENTRAL)


def _has_too_many_seqs(problem: Problem) -> bool:
    """The user's own value is lowered only if even the optimistic estimate has no state for it."""
    outlook = OPTIMISTIC if problem.memory.workload.flags.seqs else CENTRAL
    return problem.memory.understood and problem.cache.refuses_seqs(problem.given, outlook)


def _harmless_additions(problem: Problem) -> set[str]:
    """These are a context of `auto`, and a fraction that leaves the host the memory it needs."""
    memory = problem.memory
    keys = {"fraction"} if memory.device and memory.device.is_host_memory else set()
    # Without chunked prefill, the batch follows the context and would have to be written too.
    is_alone = problem.given.chunked_prefill and problem.limits.min_concurrency == 1
    if memory.understood and memory.fits_context_itself and is_alone:
        keys.add("context")
    return keys
