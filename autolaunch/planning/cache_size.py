"""The size of the KV cache under any settings: the estimate, corrected by the engine's log."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from autolaunch.core.causes import LEAST_HEADROOM_BYTES
from autolaunch.core.settings import Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.engines.memory_model import Estimate, MemoryModel
from autolaunch.planning.evidence import Tried

PESSIMISTIC, CENTRAL, OPTIMISTIC = -1, 0, 1
"""An outlook says how many times its error is added to an estimate of the KV cache."""
_LONGEST_CONTEXT = 1 << 30
_ANY_LARGE_BYTES = 1024 * GIB
_ROUNDING_BYTES = 16 * MIB  # logs give GiB to two places
# SGLang's scheduler allocates this on a CPU before its KV cache. vLLM needs about a quarter.
_CPU_RUNTIME_BYTES = 4 * GIB


class _LoggedCache(NamedTuple):
    tried: Tried
    size_bytes: float
    is_exact: bool
    """If it is not exact, all that is known is that nothing was left for the KV cache."""


class _LoggedRequest(NamedTuple):
    settings: Settings
    tokens: int
    size_bytes: float


class CacheSize:
    def __init__(
        self,
        memory: MemoryModel,
        tried: Sequence[Tried] = (),
        concurrency: int = 1,
        trusts_estimate: bool = False,
    ) -> None:
        """With `trusts_estimate`, even an estimate that is too uncertain to act on is used."""
        self._memory, self._concurrency, self._trusts = memory, concurrency, trusts_estimate
        self._cache: _LoggedCache | None = None
        self._request: _LoggedRequest | None = None
        for one in tried:
            self._learn(one)

    @property
    def is_measured(self) -> bool:
        return self._cache is not None and self._cache.is_exact

    def size_bytes(self, settings: Settings, outlook: int = CENTRAL) -> float | None:
        if settings.pool_bytes is not None:
            return settings.pool_bytes
        estimate, logged = self._memory.estimate(settings), self._cache
        if estimate is None or settings.fraction is None:
            if logged and logged.is_exact and logged.tried.settings.fraction == settings.fraction:
                return logged.size_bytes
            return None
        correction = self._correction_bytes(settings, estimate, outlook)
        if correction is None:
            return None
        return min(estimate.cache_bytes(settings.fraction) + correction, estimate.cache_cap_bytes)

    def context(self, settings: Settings, outlook: int = CENTRAL) -> int | None:
        """Returns the longest context at which the KV cache holds the requests that are wanted."""
        size_bytes = self.size_bytes(settings, outlook)
        if size_bytes is None or self.needed_bytes(settings, 1) is None:
            return 0 if size_bytes is not None and size_bytes <= 0 else None
        contexts = range(1, _LONGEST_CONTEXT)
        return bisect.bisect_right(
            contexts, size_bytes + 1, key=lambda context: self.needed_bytes(settings, context) or 0
        )

    def refuses_seqs(self, settings: Settings, outlook: int) -> bool:
        """Returns whether the engine will find too little recurrent state for its sequences."""
        shape = self._memory.workload.model.shape
        size_bytes = self.size_bytes(settings, outlook) if shape and shape.state.layers else None
        return size_bytes is not None and self._memory.refuses_seqs(settings, max(size_bytes, 0))

    def needed_bytes(self, settings: Settings, context: int) -> float | None:
        modelled, logged = self._memory.request_bytes(settings, context), self._request
        if logged is None:
            is_usable = modelled is not None and (self._trusts or self._memory.understood)
            return (modelled or 0) * self._concurrency if is_usable else None
        reference = self._memory.request_bytes(logged.settings, logged.tokens)
        ratio = modelled / reference if modelled and reference else context / logged.tokens
        return logged.size_bytes * ratio * self._concurrency

    def fraction_for(self, settings: Settings, context: int) -> float | None:
        """Returns the fraction that holds this context even on pessimistic estimates."""
        estimate, needed = self._memory.estimate(settings), self.needed_bytes(settings, context)
        correction = self._correction_bytes(settings, estimate, PESSIMISTIC) if estimate else None
        if estimate is None or needed is None or correction is None:
            return None
        return _fraction_giving(estimate, needed + _ROUNDING_BYTES - correction)

    def used_fraction(self, settings: Settings) -> float | None:
        """Returns the fraction in force, or the lower one above which nothing more is allocated."""
        estimate = self._memory.estimate(settings)
        if estimate is None or settings.fraction is None:
            return settings.fraction
        correction = self._correction_bytes(settings, estimate, CENTRAL) or 0
        at_cap = _fraction_giving(estimate, estimate.cache_cap_bytes - correction)
        return min(settings.fraction, estimate.full_fraction, at_cap)

    def safe_fraction(self, settings: Settings, free_bytes: float | None = None) -> float | None:
        """Returns the highest fraction that leaves headroom at the peak of a long prefill."""
        estimate, device = self._memory.estimate(settings), self._memory.device
        if estimate is None or device is None:
            return None
        room = device.free_bytes - estimate.runtime_bytes if free_bytes is None else free_bytes
        headroom = max(LEAST_HEADROOM_BYTES, 0.75 * estimate.peak_bytes)
        if device.is_host_memory:
            headroom = max(headroom, 0.1 * device.total_bytes)  # for the operating system
        budget = room - estimate.outside_bytes - headroom
        return estimate.fraction_of(min(budget, estimate.spent_bytes + self.cpu_limit(settings)))

    def cpu_limit(self, settings: Settings) -> float:
        """Returns the bytes of KV cache that the limit on one process leaves room for."""
        device = self._memory.device
        if not (device and device.limit_bytes and (estimate := self._memory.estimate(settings))):
            return math.inf
        room = device.limit_bytes - (estimate.weights_bytes or 0)
        return max(0.75 * (room - _CPU_RUNTIME_BYTES), 0.1 * room)

    def _correction_bytes(self, settings: Settings, now: Estimate, outlook: int) -> float | None:
        if self._trusts:
            return 0
        logged = self._cache
        then = logged.tried.memory.estimate(logged.tried.settings) if logged else None
        if logged is None or then is None or logged.tried.settings.fraction is None:
            return None if math.isinf(now.error_bytes) else outlook * now.error_bytes
        old = logged.tried.settings
        offset = logged.size_bytes - then.cache_bytes(logged.tried.settings.fraction)
        if not logged.is_exact:
            is_usable = math.isfinite(now.error_bytes)
            return min(offset, 0) + min(outlook, 0) * now.error_bytes if is_usable else None
        is_rounded = self._request is None or settings.fraction != old.fraction
        error = _ROUNDING_BYTES * is_rounded + abs(then.spent_bytes - now.spent_bytes) / 2
        if outlook == OPTIMISTIC and settings.changed_from(old).keys() - {"fraction", "context"}:
            error += (then.inside_bytes + abs(offset)) / 2  # leaner settings may save that too
        return offset + outlook * error

    def _learn(self, tried: Tried) -> None:
        settings, log, memory = tried.settings, tried.attempt.measured, tried.memory
        size_bytes, tokens = memory.measured_cache_bytes(settings, log), log.fits_context
        if tokens is None and not memory.refuses_long_context:
            tokens = log.pool_tokens
        if tokens is None and log.concurrency is not None and log.concurrency < 1.01:
            tokens = log.fitted_context
        if tokens is not None and tokens >= 0.98 * (memory.workload.flags.pool_tokens or math.inf):
            tokens = None  # the user's cap on tokens has set it, and not the memory
        elif tokens and (size_bytes is None or size_bytes <= 0):
            size_bytes = memory.request_bytes(settings, int(tokens))
        elif size_bytes is None and log.pool_tokens is not None:
            size_bytes = _bytes_logged_as(tried, log.pool_tokens)
        if size_bytes is not None and size_bytes > 0:
            self._learn_request(tried, size_bytes, tokens)
        if settings.pool_bytes is not None:
            return
        if tried.attempt.cause == "no_kv_memory" and (size_bytes is None or size_bytes > 0):
            self._cache = _LoggedCache(tried, 0, is_exact=False)
        elif size_bytes is not None:
            self._cache = _LoggedCache(tried, size_bytes, is_exact=True)

    def _learn_request(self, tried: Tried, size_bytes: float, tokens: float | None) -> None:
        log = tried.attempt.measured
        if not tokens and log.needed_bytes and log.failed_context:
            tokens, size_bytes = log.failed_context, log.needed_bytes + _ROUNDING_BYTES / 2
        elif not tokens and self._memory.workload.model.shape is None:
            tokens = log.pool_tokens
        if tokens:
            self._request = _LoggedRequest(tried.settings, int(tokens), size_bytes)


def _bytes_logged_as(tried: Tried, tokens: float) -> float | None:
    settings, memory, log = tried.settings, tried.memory, tried.attempt.measured
    shape = memory.workload.model.shape
    if not (shape and (shape.state.layers or len(shape.attention) > 1)):
        return memory.request_bytes(settings, int(tokens))
    context = max(int(log.fitted_context or log.context or settings.context or 0), 1)
    return (
        tokens * _ANY_LARGE_BYTES / (memory.logged_tokens(settings, _ANY_LARGE_BYTES, context) or 1)
    )


def _fraction_giving(estimate: Estimate, cache_bytes: float) -> float:
    return estimate.fraction_of(estimate.spent_bytes + cache_bytes / estimate.cache_share)
