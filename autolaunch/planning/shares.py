"""Divides one GPU's memory among several servers.

1. Each server needs its weights, its overhead and a KV cache for its context, on pessimistic
   estimates, since `--memory` is a limit that no repair may pass.
2. If that is too much, those that generate keep only half of that margin.
3. If that is still too much, the contexts that the user left out are cut to one common length. The
   margin goes altogether only if even the minimum context needs that.
4. What is left goes in equal parts to the servers that generate, as far as they can use it.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from autolaunch.core.causes import LEAST_HEADROOM_BYTES
from autolaunch.core.settings import Changes
from autolaunch.core.units import GIB
from autolaunch.planning.footprint import footprint_bytes
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.problem import Problem

STEP_BYTES = GIB / 10
"""Every share is a whole number of these, which is how it is printed."""
_CONTEXT_STEP = 1024
_POOLING = ("embeddings", "rerank")
# The error of an estimate that has no bound of its own: a fixed part, and a share of the weights.
_GUESS_BYTES, _GUESS_SHARE = GIB, 0.1


class Share(NamedTuple):
    steps: int
    context: int
    changes: Changes
    """These shorten the context, and are empty where the server keeps all of it."""
    margin: float
    """How much of the estimate's error it allows for, from 0 to 1."""


class Server:
    def __init__(self, inputs: Inputs) -> None:
        self.memory = replace(inputs.memory, guessing=True)
        self._problem = Problem.of(inputs.limits, self.memory, trusts_estimate=True)
        self.wanted_context = self._problem.wanted_context or self._problem.given.context or 0
        self.generates = inputs.workload.endpoint.interface not in _POOLING

    @property
    def has_estimate(self) -> bool:
        settings = self._problem.given
        estimate = self.memory.estimate(settings)
        is_sized = estimate and estimate.weights_bytes and self.memory.token_bytes(settings)
        return bool(
            is_sized and self.wanted_context > 0 and not self.memory.workload.arguments.invalid
        )

    def least(self, longest_context: int, margin: float) -> Share:
        """Returns the smallest share, with a context that is cut to this length if it may be."""
        problem, memory, context = self._problem, self.memory, self.wanted_context
        if not (problem.context_is_set or "context" in problem.fixed):
            context = min(context, max(longest_context, problem.min_context))
        streams = problem.given.streams if memory.cache_follows_context else 1
        changes = {"context": context * streams} if context < self.wanted_context else {}
        margin = margin if self.generates else 1  # The others have little context to give up.
        steps = self._steps(self._needed_bytes(changes, context, margin))
        # A fraction that the user set is never raised, so more than it gives would lie idle.
        steps = min(steps, self.most_steps) if memory.workload.flags.fraction else steps
        return Share(steps, context, changes, margin)

    @property
    def most_steps(self) -> int:
        """The engine takes no more than this, however much it is allowed."""
        return self._steps(footprint_bytes(self.memory, self._problem.given) or 0)

    def _needed_bytes(self, changes: Changes, context: int, margin: float) -> float:
        settings = self.memory.settings(changes)
        estimate = self.memory.estimate(settings)
        assert estimate and estimate.weights_bytes
        error = estimate.error_bytes
        if math.isinf(error):
            error = _GUESS_BYTES + _GUESS_SHARE * estimate.weights_bytes
        error *= margin
        if self.memory.cache_follows_context or settings.pool_bytes is not None:
            return (footprint_bytes(self.memory, settings) or 0) + error
        cache_bytes = self._problem.cache.needed_bytes(settings, context) or 0
        budget = estimate.spent_bytes + (cache_bytes + error) / estimate.cache_share
        # `run` rounds the fraction down to two places, or to three where it is below 0.2.
        rounding = min(0.01 * estimate.base_bytes, max(0.05 * budget, 0.001 * estimate.base_bytes))
        return budget + rounding + estimate.runtime_bytes + estimate.outside_bytes

    def _steps(self, size_bytes: float) -> int:
        cards = self.memory.device.count if self.memory.device else 1
        return math.ceil(size_bytes / cards / STEP_BYTES)


def usable_steps(free_bytes: int, reserve_bytes: int | None) -> int:
    """Some memory stays free for the peaks of all the servers."""
    return int((free_bytes - max(LEAST_HEADROOM_BYTES, reserve_bytes or 0)) / STEP_BYTES)


def divide(servers: Sequence[Server], usable: int) -> list[Share]:
    """If the servers do not fit, the result is their smallest shares, which add up to more."""
    shares = _smallest(servers, usable)
    wants = {
        place: server.most_steps - shares[place].steps
        for place, server in enumerate(servers)
        if server.generates and not server.memory.cache_follows_context
    }
    # Those that can use least come first, so that what they leave goes to the others.
    for done, place in enumerate(sorted(wants, key=wants.__getitem__)):
        more = max(0, min(wants[place], (usable - total(shares)) // (len(wants) - done)))
        shares[place] = shares[place]._replace(steps=shares[place].steps + more)
    return shares


def _smallest(servers: Sequence[Server], usable: int) -> list[Share]:
    def at(length: int, margin: float) -> list[Share]:
        return [server.least(length, margin) for server in servers]

    longest = max(server.wanted_context for server in servers)
    if total(whole := at(longest, 1)) <= usable:
        return whole
    lengths = range(_CONTEXT_STEP, longest + _CONTEXT_STEP, _CONTEXT_STEP)
    fitting = bisect.bisect_left(lengths, True, key=lambda n: total(at(n, 0.5)) > usable)
    return at(lengths[fitting - 1], 0.5) if fitting else at(lengths[0], 0)


def total(shares: Sequence[Share]) -> int:
    return sum(share.steps for share in shares)
