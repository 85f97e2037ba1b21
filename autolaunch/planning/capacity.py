"""How many requests of one length a replica runs at once, and the settings that it needs for it."""

import bisect
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from autolaunch.core.causes import round_fraction_down
from autolaunch.core.settings import Changes, Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning import concurrency, context_solver
from autolaunch.planning.cache_size import CacheSize
from autolaunch.planning.decision import Plan
from autolaunch.planning.forecast import forecast
from autolaunch.planning.fraction_solver import granted_fraction
from autolaunch.planning.inputs import Limits
from autolaunch.planning.problem import Problem

_HIGHEST_FRACTION = 0.95
# vLLM's largest default, and llama.cpp's LLAMA_MAX_SEQ.
_MOST_SLOTS, _MOST_SLOTS_WITH_CELLS = 1024, 256

# NCCL's buffers do not shrink with the card, and few published start-ups of several ranks are on
# small cards. There, the simulator's KV cache is up to this much below the estimate.
_SEVERAL_RANKS_BYTES = 1.2 * GIB


class Room(NamedTuple):
    """The figures are those of one GPU, or of all together for an engine that spreads."""

    weights_bytes: float
    cache_bytes: float
    request_bytes: float


class Replica:
    """Its command already has the parallel sizes, the precision and the context."""

    def __init__(self, memory: MemoryModel, limits: Limits, tokens: int) -> None:
        self.memory, self._limits, self._tokens = memory, limits, tokens
        self._given = memory.settings({})

    @functools.cached_property
    def room(self) -> Room | None:
        """The most that is left for the KV cache, on the central estimate."""
        memory, settings = self.memory, self.memory.settings(self._leanest(1))
        estimate = memory.estimate(settings)
        request_bytes = memory.request_bytes(settings, self._tokens)
        if not (estimate and estimate.weights_bytes and request_bytes):
            return None
        if memory.cache_follows_context:
            left = self._usable_bytes(settings) - estimate.runtime_bytes - estimate.spent_bytes
        else:
            left = settings.pool_bytes or estimate.cache_bytes(settings.fraction or 1)
        return Room(estimate.weights_bytes, left, request_bytes)

    def most(self) -> int:
        """Returns a quick upper bound on the requests."""
        room = self.room
        return int(min(max(room.cache_bytes / room.request_bytes, 0), self.slots)) if room else 0

    @property
    def slots(self) -> int:
        """The highest cap on sequences that may be set."""
        given = concurrency.slots(self.memory, self._given)
        if not self._may_set("seqs"):
            return given
        return max(
            given, _MOST_SLOTS_WITH_CELLS if self.memory.cache_follows_context else _MOST_SLOTS
        )

    def share_up_to(self, requests: int) -> int:
        """Returns `requests` if they are held, and else the next smaller number that may be."""
        held = self.held(self._leanest(requests))
        if held >= requests:
            return requests
        # With fewer slots a little more is held. Nothing is, where the slots themselves do not fit.
        if held:
            return min(held + 1 + (requests - held) // 8, requests - 1)
        fewer = range(1, requests)
        return bisect.bisect(fewer, 0, key=lambda n: self.held(self._leanest(n)) < n)

    def tunings(self, requests: int) -> Iterator[Changes]:
        """Yields changes that hold the requests, the smallest first."""
        if self.memory.cache_follows_context:
            yield self._leanest(requests)
            return
        # Fewer slots free memory, and a hybrid model needs a state for each.
        given = concurrency.slots(self.memory, self._given)
        roomy = (1 << bits for bits in reversed(range(min(given - 1, self.most()).bit_length())))
        counts = dict.fromkeys(max(slots, requests) for slots in (given, *roomy, requests))
        for may_rise in (False, True):
            for slots in counts:
                changes = self._with_fraction(self._with_slots(slots), may_rise)
                if self.held(changes) >= requests:
                    yield changes

    def held(self, changes: Changes) -> int:
        """Counts at the low end of the estimate's range, so that the load is likely to be held."""
        memory, settings = self.memory, self.memory.settings(changes)
        if memory.cache_follows_context:
            estimate = memory.estimate(settings)
            fits = estimate and context_solver.needed_bytes(estimate) <= self._usable_bytes(
                settings
            )
            return settings.seqs if fits and (settings.context or 0) >= self._tokens else 0
        figures = forecast(memory, Plan(settings, min_context=self._tokens), self._tokens)
        if not (figures and figures.fits and figures.cache_tokens):
            return 0
        low_bytes = figures.cache_bytes * figures.cache_tokens_range[0] / figures.cache_tokens
        if (
            memory.tp * memory.pp > 1
            and settings.pool_bytes is None
            and not memory.workload.flags.pool_tokens
        ):
            low_bytes = max(min(low_bytes, figures.cache_bytes - _SEVERAL_RANKS_BYTES), 0)
        longest = settings.context if memory.refuses_long_context else None
        if longest and low_bytes < (memory.request_bytes(settings, longest) or 0):
            return 0
        if memory.refuses_seqs(settings, low_bytes):
            return 0
        states = memory.seqs_limit(settings, low_bytes)
        room = low_bytes / (memory.request_bytes(settings, self._tokens) or math.inf)
        room = min(room, figures.typical_requests, math.inf if states is None else states)
        return int(min(room, concurrency.slots(memory, settings)))

    def _leanest(self, requests: int) -> Changes:
        changes, given = self._with_slots(requests), self._given
        if not self.memory.cache_follows_context:
            return self._with_fraction(changes, may_rise=True)
        if self._may_set("seqs"):
            changes = {"seqs": requests, "split_pool": True}
        if self._may_set("context"):
            each = max(self._tokens, self._limits.min_context or 0)
            changes["context"] = changes.get("seqs", given.seqs) * -(-each // 256) * 256
        return changes

    def _with_slots(self, slots: int) -> dict[str, Any]:
        given, seqs = self._given, slots * self.memory.batch_ranks
        changes = {} if not self._may_set("seqs") or seqs == given.seqs else {"seqs": seqs}
        # A batch holds a token of each sequence, and without chunked prefill a whole prompt.
        batch = max(changes.get("seqs", 0), 0 if given.chunked_prefill else self._tokens)
        if batch > given.batch_tokens and self._may_set("batch_tokens"):
            changes["batch_tokens"] = batch
        return changes

    def _with_fraction(self, changes: Changes, may_rise: bool) -> Changes:
        memory, device = self.memory, self.memory.device
        settings, is_set = memory.settings(changes), memory.workload.flags.fraction
        if not self._may_set("fraction") or settings.pool_bytes is not None or device is None:
            return changes
        wanted = current = settings.fraction or 1
        is_written = device.is_host_memory and not is_set  # a default takes the system's memory
        if is_written:
            wanted = min(current, CacheSize(memory).safe_fraction(settings) or current)
        elif may_rise and (not is_set or "more-memory" in self._limits.allowed):
            safe = min(CacheSize(memory).safe_fraction(settings) or 0, _HIGHEST_FRACTION)
            wanted = max(current, round_fraction_down(safe))
        if self._limits.limits_memory:
            wanted = min(wanted, granted_fraction(Problem.of(self._limits, memory), settings))
        if wanted == current and not is_written:
            return changes
        return {**changes, "fraction": max(round_fraction_down(wanted), 0.01)}

    def _may_set(self, key: str) -> bool:
        workload = self.memory.workload
        is_pinned = key in self._limits.pinned or key in workload.adapter.pinned(workload)
        return not is_pinned and workload.can_write(key)

    def _usable_bytes(self, settings: Settings) -> float:
        """With less free memory than its margin, llama.cpp moves layers to the CPU."""
        device, limits = self.memory.device, self._limits
        assert device
        reserve = max(settings.margin_mib * MIB, limits.reserve_bytes or 0)
        granted = (limits.memory_bytes or math.inf) * device.count
        return min(granted, device.free_bytes - reserve * device.count)
