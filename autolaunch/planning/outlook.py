"""Foretells what a command will serve on one set of GPUs, from evidence or else from estimates."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from autolaunch.core.measurements import Measurements
from autolaunch.planning import planner
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.forecast import forecast, outcome
from autolaunch.planning.inputs import START_TO_START_SHARE, Inputs
from autolaunch.planning.problem import REMEDIES, Problem

_COSTLY = {"eager", *REMEDIES}
_NOTICEABLE = 1.05


class Outlook(NamedTuple):
    serves: bool = False
    gpu_share: float = 0
    """The share of the layers that are on a GPU. Only llama.cpp leaves any on the CPU."""
    context_share: float = 0
    """The share of the wanted context that each of the wanted requests gets, at most 1."""
    is_unreduced: bool = False
    """It keeps its CUDA graphs, and needs nothing that --allow permits."""
    context: int | None = None
    """The context that is expected, up to the wanted one. None if nothing is known of it."""

    @property
    def holds(self) -> bool:
        return self[:4] == (True, 1, 1, True)

    def beats(self, other: "Outlook") -> bool:
        """A context that is only a little longer is not worth other GPUs."""
        needed = min(other.context_share * _NOTICEABLE, 1)
        is_longer = self.context_share >= needed and self.context_share > other.context_share
        ours = self if is_longer else self._replace(context_share=min(self[2], other[2]))
        return ours[:4] > other[:4]


def outlook(inputs: Inputs, evidence: Sequence[Attempt]) -> Outlook:
    inputs = replace(inputs, limits=inputs.limits._replace(preflight=True))
    evidence = [
        one for one in evidence if one.verified or not one.failure or one.failure.family == "memory"
    ]
    decision = planner.plan(inputs, evidence)
    if isinstance(decision, Refusal):
        return Outlook()
    inputs = replace(inputs, repairs=decision.repairs)
    problem = Problem.of(inputs.limits, inputs.memory, evidence)
    return _measured(problem, decision) if evidence else _estimated(inputs, problem, decision)


def _estimated(inputs: Inputs, problem: Problem, first: Plan) -> Outlook:
    end, workload = outcome(inputs, (), first, 1), inputs.workload
    if (figures := end.forecast) is None:
        weights_bytes = 0 if workload.opaque else workload.model.weights_bytes or 0
        has_room = weights_bytes < sum(card.free_bytes for card in inputs.placement.cards)
        return _of(problem, first, math.inf, Measurements()) if has_room else Outlook()
    held = figures.context * min(figures.full_requests / inputs.limits.min_concurrency, 1)
    return _of(problem, end.plan, held, figures.measured) if figures.fits else Outlook()


def _measured(problem: Problem, plan: Plan) -> Outlook:
    memory, settings, last = problem.memory, plan.settings, problem.tried[-1].attempt
    if last.verified and last.changes == plan.changes:
        # A server that answers is not stopped for what two starts of one command differ by.
        served = last.context or math.inf
        is_near = served >= (1 - START_TO_START_SHARE) * _goal(problem)
        return _of(problem, plan, math.inf if is_near else served, last.measured)
    if memory.cache_follows_context and (figures := forecast(memory, plan, 1)):
        return _of(problem, plan, figures.context, figures.measured)
    lengths = (problem.cache.context(settings), settings.context)
    held = min((one for one in lengths if one and one > 0), default=math.inf)
    return _of(problem, plan, held, Measurements())


def _of(problem: Problem, plan: Plan, context: float, log: Measurements) -> Outlook:
    gpu_share = 1.0
    if "gpu_layers" in plan.changes or problem.memory.own_reductions(plan.settings, log):
        # At its default verbosity, llama.cpp does not say how many layers it has left out.
        gpu_share = (log.gpu_layers or 0) / log.all_layers if log.all_layers else 0.5
    goal, is_unreduced = _goal(problem), not _COSTLY & plan.changes.keys()
    context = min(context + 0.5, goal) if goal else context
    share = context / goal if goal else 1
    is_known = math.isfinite(context) and problem.wanted_context
    return Outlook(True, gpu_share, share, is_unreduced, int(context) if is_known else None)


def _goal(problem: Problem) -> int:
    """Returns the context that the command sets, or else --min-context, or else the model's."""
    if problem.limits.min_context and not problem.context_is_set:
        return problem.min_context
    return problem.wanted_context or 0
