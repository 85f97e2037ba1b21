"""One device's memory under any settings: the estimate, corrected by what the engine logged."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autolaunch.core.settings import Estimate, Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.engines.engine import Engine
from autolaunch.planning.evidence import Tried

LOW, MIDDLE, HIGH = -1.0, 0.0, 1.0
_LONGEST_CONTEXT = 1 << 30
_ROUNDING_BYTES = 16 * MIB  # logs give GiB to two places
# What SGLang's scheduler allocates on a CPU before any pool; vLLM's worker needs about a quarter.
_CPU_RUNTIME_BYTES = 4 * GIB


@dataclass(frozen=True)
class _Anchor:
    tried: Tried
    pool_bytes: float
    exact: bool
    """Or else only known to be too small."""


class Budget:
    def __init__(
        self, engine: Engine, tried: Sequence[Tried], concurrency: int = 1, trusting: bool = False
    ) -> None:
        """`trusting` takes even an estimate that is too uncertain to act on."""
        self._trusting = trusting
        self.engine = engine
        self._concurrency = concurrency
        self._anchor: _Anchor | None = None
        self._scale: tuple[Settings, int, float] | None = None
        for one in tried:
            self._learn(one)

    @property
    def measured(self) -> bool:
        return self._anchor is not None and self._anchor.exact

    def pool_bytes(self, settings: Settings, spread: float = MIDDLE) -> float | None:
        if settings.pool_bytes is not None:
            return settings.pool_bytes
        estimate, anchor = self.engine.estimate(settings), self._anchor
        if estimate is None or settings.fraction is None:
            same = anchor and anchor.exact and anchor.tried.settings.fraction == settings.fraction
            return anchor.pool_bytes if anchor and same else None
        correction = self._correction_bytes(settings, estimate, spread)
        if correction is None:
            return None
        return min(_pool_bytes(estimate, settings.fraction) + correction, estimate.pool_cap_bytes)

    def request_bytes(self, settings: Settings, context: int) -> float | None:
        modelled = self.engine.request_bytes(settings, context)
        if self._scale is None:
            return modelled if self._trusting or self.engine.understood else None
        then, tokens, actual = self._scale
        reference = self.engine.request_bytes(then, tokens)
        return actual * (modelled / reference if modelled and reference else context / tokens)

    def context(self, settings: Settings, spread: float = MIDDLE) -> int | None:
        """The longest context at which the pool holds the requests that are asked for."""
        pool = self.pool_bytes(settings, spread)
        if pool is None or self.request_bytes(settings, 1) is None:
            return 0 if pool is not None and pool <= 0 else None
        return bisect.bisect_right(
            range(1, _LONGEST_CONTEXT),
            pool / self._concurrency + 1,
            key=lambda context: self.request_bytes(settings, context) or 0,
        )

    def needed_bytes(self, settings: Settings, context: int) -> float | None:
        one = self.request_bytes(settings, context)
        return one and one * self._concurrency

    def fraction_for(self, settings: Settings, context: int, spread: float = LOW) -> float | None:
        estimate, needed = self.engine.estimate(settings), self.needed_bytes(settings, context)
        correction = self._correction_bytes(settings, estimate, spread) if estimate else None
        if estimate is None or needed is None or correction is None:
            return None
        missing = needed + _ROUNDING_BYTES - correction - _pool_bytes(estimate, 0)
        return missing / estimate.pool_share / estimate.base_bytes

    def claimed_fraction(self, settings: Settings) -> float | None:
        """The fraction above which nothing more is allocated, if the one in force is above it."""
        estimate = self.engine.estimate(settings)
        if estimate is None or settings.fraction is None:
            return settings.fraction
        correction = self._correction_bytes(settings, estimate, MIDDLE) or 0
        capped = estimate.pool_cap_bytes - correction - _pool_bytes(estimate, 0)
        at_cap = capped / estimate.pool_share / estimate.base_bytes
        return min(settings.fraction, estimate.full_fraction, at_cap)

    def safe_fraction(self, settings: Settings, free_bytes: float | None = None) -> float | None:
        """The most that leaves headroom at the peak of a long prefill."""
        estimate, device = self.engine.estimate(settings), self.engine.device
        if estimate is None or device is None:
            return None
        room = device.free_bytes - estimate.runtime_bytes if free_bytes is None else free_bytes
        spare = max(GIB, 0.75 * estimate.peak_bytes)
        if device.is_cpu or device.unified:
            spare = max(spare, 0.1 * device.total_bytes)  # the operating system lives there too
        claim = room - estimate.outside_bytes - spare
        if device.limit_bytes:
            claim = min(claim, _spent_bytes(estimate) + self.cpu_pool_limit_bytes(settings))
        return (claim - estimate.fixed_bytes) / estimate.base_bytes

    def cpu_pool_limit_bytes(self, settings: Settings) -> float:
        device, estimate = self.engine.device, self.engine.estimate(settings)
        if not (device and device.limit_bytes and estimate):
            return math.inf
        room = device.limit_bytes - (estimate.weights_bytes or 0)
        return max(0.75 * (room - _CPU_RUNTIME_BYTES), 0.1 * room)

    def _correction_bytes(
        self, settings: Settings, estimate: Estimate, spread: float
    ) -> float | None:
        anchor = self._anchor
        then = anchor.tried.engine.estimate(anchor.tried.settings) if anchor else None
        if self._trusting:
            return 0
        if anchor is None or then is None or anchor.tried.settings.fraction is None:
            return None if math.isinf(estimate.error_bytes) else spread * estimate.error_bytes
        offset = anchor.pool_bytes - _pool_bytes(then, anchor.tried.settings.fraction)
        if not anchor.exact:
            if math.isinf(estimate.error_bytes):
                return None
            return min(offset, 0) + min(spread, 0) * estimate.error_bytes
        moved = _spent_bytes(then) - _spent_bytes(estimate)
        told = self._scale is not None and settings.fraction == anchor.tried.settings.fraction
        error = _ROUNDING_BYTES * (not told) + abs(moved) / 2
        leaner = replace(settings, fraction=None, context=None) != replace(
            anchor.tried.settings, fraction=None, context=None
        )
        if leaner and spread > 0:
            error += (then.inside_bytes + abs(offset)) / 2
        return offset + spread * error

    def _learn(self, tried: Tried) -> None:
        settings, measured = tried.settings, tried.attempt.measured
        pool = tried.engine.measured_pool_bytes(settings, measured)
        tokens = measured.get("fits_context")
        if tokens is None and not tried.engine.refuses_long_context:
            tokens = measured.get("pool_tokens")
        if (
            tokens is None
            and "fitted_context" in measured
            and measured.get("concurrency", 2) < 1.01
        ):
            tokens = measured["fitted_context"]
        capped = tokens is not None and tokens >= 0.98 * tried.engine.typed.get(
            "pool_tokens", math.inf
        )
        if tokens and not capped and (pool is None or pool <= 0):
            pool = tried.engine.request_bytes(settings, int(tokens))
        if pool is None and "pool_tokens" in measured and not capped:
            pool = tried.engine.request_bytes(settings, int(measured["pool_tokens"]))
        if pool is not None and pool > 0:
            self._learn_scale(tried, pool, None if capped else tokens)
        if settings.pool_bytes is not None:
            return
        if pool is not None:
            starved = tried.cause == "no_kv_memory" and pool > 0
            self._anchor = _Anchor(tried, 0 if starved else pool, exact=not starved)
        elif tried.cause == "no_kv_memory":
            self._anchor = _Anchor(tried, 0, exact=False)

    def _learn_scale(self, tried: Tried, pool: float, tokens: float | None) -> None:
        measured = tried.attempt.measured
        if tokens:
            self._scale = (tried.settings, int(tokens), pool)
        elif measured.get("needed_bytes") and measured.get("failed_context"):
            needed = measured["needed_bytes"] + _ROUNDING_BYTES / 2
            self._scale = (tried.settings, int(measured["failed_context"]), needed)
        elif measured.get("pool_tokens") and self.engine.model.shape is None:
            self._scale = (tried.settings, int(measured["pool_tokens"]), pool)


def _spent_bytes(estimate: Estimate) -> float:
    return (estimate.weights_bytes or 0) + estimate.inside_bytes


def _pool_bytes(estimate: Estimate, fraction: float) -> float:
    claim = estimate.fixed_bytes + estimate.base_bytes * min(fraction, estimate.full_fraction)
    return (claim - _spent_bytes(estimate)) * estimate.pool_share
