"""Hands a problem to the solver for its kind of engine."""

from autolaunch.planning import context_solver, fraction_solver
from autolaunch.planning.decision import Plan
from autolaunch.planning.problem import Problem


def solve(problem: Problem) -> Plan | None:
    """Returns None if no permitted settings hold the minimum context."""
    if problem.memory.cache_follows_context:
        return context_solver.ContextSolver(problem).solve()
    return fraction_solver.solve(problem)
