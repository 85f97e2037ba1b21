"""What failed attempts rule out. Bounds only tighten, so opposite failures cannot make a cycle."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from autolaunch.core.settings import AUTO, Settings, Values
from autolaunch.core.units import GIB, MIB
from autolaunch.engines.engine import Engine
from autolaunch.planning import rejections
from autolaunch.planning.budget import Budget
from autolaunch.planning.evidence import Tried, differences
from autolaunch.planning.steps import SIZES, SMALLER_GRAPHS, is_leaner, leaner

STEP = 0.05
"""Of the card, freed after a failed allocation: that is only a lower bound on the shortfall."""

_CURES = {
    "oom_weights": ("quantization",),
    "oom_profile": ("batch_tokens", "seqs", "media", "chunked_prefill", "quantization"),
    "oom_kv_alloc": ("pool_bytes",),
    "oom_graph": ("graph_size", "eager", "seqs", "pool_bytes"),
    "oom_serving": ("batch_tokens", "seqs", "chunked_prefill", "pool_bytes"),
    "pool_exhausted": ("batch_tokens", "seqs"),
    "seqs_exceed_cache": ("seqs",),
    "host_oom": ("compile_jobs", "pool_bytes"),
}
_PURPOSES = {
    "oom_profile": "for a smaller activation peak",
    "oom_kv_alloc": "for a pool that can be allocated",
    "oom_graph": "so that graph capture fits",
    "oom_serving": "for a smaller peak on long prompts",
    "pool_exhausted": "so that running requests fit the pool",
    "seqs_exceed_cache": "to what the state cache holds",
    "host_oom": "to use less host memory",
}
FOR_THE_POOL = "to leave the pool enough for the context"
_STARVED = ("context_exceeds_kv", "no_kv_memory")
_STICKY = {"batch_tokens", "seqs", "graph_size", "eager", "kv_dtype", "quantization", "media"}
_BEFORE_THE_POOL = ("profile", "compile", "graph_trial", "weights")


@dataclass(frozen=True)
class _Ceiling:
    """The pool left too little beside it. `top` is the fraction that would leave as much today."""

    tried: Tried
    top: float
    step: float
    least_step: float = 0.01


class Bounds:
    def __init__(self, engine: Engine, budget: Budget, tried: Sequence[Tried]) -> None:
        self._engine, self._budget = engine, budget
        self._tried = tried
        self._failed = [one for one in tried if one.attempt.failure]
        self.caps: dict[str, Any] = {}
        self.reasons: dict[str, str] = {}
        self.withdrawn: set[str] = set()
        self.context_limit: int | None = None
        self.least_batch = 1
        self.free_fraction = math.inf
        self.starved_fraction = 0.0
        self.ran_out: set[str] = set()
        self._ceilings: list[_Ceiling] = []
        self._seen: Counter[str] = Counter()
        self._pools = {id(t): Budget(t.engine, [t]).pool_bytes(t.settings) for t in self._failed}
        for one in self._failed:
            self._add(one)
        self.times_too_large = len(self._ceilings)
        self.fell_short = any(self._seen[cause] for cause in _STARVED)
        self.starvations = self._seen["no_kv_memory"]

    def fraction_ceiling(self, settings: Settings, relaxed: bool) -> float:
        """Relaxed, it gives up the step, and keeps only what could work at all."""
        ceiling = self.free_fraction
        for bound in self._ceilings:
            least_step = (
                0 if self._eased(bound.tried, settings) else min(bound.least_step, bound.step)
            )
            ceiling = min(ceiling, bound.top - (least_step if relaxed else bound.step))
        return ceiling

    def context_ceiling(self, settings: Settings) -> float:
        """What the engine said would fit, wherever the pool has not grown since."""
        ceiling, misses = math.inf, 0
        for tried in self._failed:
            if tried.cause != "context_exceeds_kv" or self._pool_grew(tried, settings):
                continue
            n = tried.attempt.measured
            failed = n.get("failed_context") or max(tried.settings.context or 0, 0) or math.inf
            fits = n.get("fits_context", failed / 2)
            if "fits_context" not in n and n.get("needed_bytes") and "pool_bytes" in n:
                fits = 0.99 * failed * n["pool_bytes"] / n["needed_bytes"]
            # Two starts of one command have differed by 5% of the pool.
            ceiling, misses = min(ceiling, fits * 0.95**misses, failed - 1), misses + 1
        return ceiling

    def repeats_a_failure(self, settings: Settings) -> bool:
        return not all(self._could_cure(tried, settings) for tried in self._failed)

    def has_failed(self, changes: Values) -> bool:
        """For lack of memory that has not been freed since."""
        return any(
            tried.attempt.changes == changes and not self._was_freed(tried)
            for tried in self._failed
            if (tried.cause in _CURES or tried.cause in _STARVED)
        )

    def _add(self, tried: Tried) -> None:
        failure, settings, n = tried.attempt.failure, tried.settings, tried.attempt.measured
        assert failure
        cause = failure.cause
        self._seen[cause] += 1
        if failure.transient:
            return
        if self._fraction_helps(tried):
            self._add_ceiling(tried)
        if (cause in _CURES or cause in _STARVED) and not self._was_freed(tried):
            # What was not enough then is not handed back now.
            for key in _STICKY & tried.attempt.changes.keys():
                self._cap(key, tried.attempt.changes[key], tried)
        if cause in _CURES:
            self.ran_out.add(cause)
        match cause:
            case "context_exceeds_model":
                limit = n.get("context_limit") or (settings.context or 0) // 2
                self.context_limit = int(min(limit, self.context_limit or limit)) or None
            case "free_memory_short" if "free_bytes" in n and not self._was_freed(tried):
                safe = self._budget.safe_fraction(settings, n["free_bytes"])
                self.free_fraction = min(self.free_fraction, math.inf if safe is None else safe)
            case "no_kv_memory":
                scale = tried.engine.fraction_scale(settings)
                least = max(settings.fraction or 0, n.get("least_fraction", 0) / scale)
                self.starved_fraction = max(self.starved_fraction, least)
            case "bad_arguments" | "unsupported" | "unknown":
                self._withdraw(tried)
            case "seqs_exceed_cache" if "seqs_limit" in n:
                self._cap("seqs", max(1, int(min(n["seqs_limit"], settings.seqs - 1))), tried)
            case "host_oom" if failure.lever == "compile_jobs":
                self._cap("compile_jobs", max(1, (settings.compile_jobs or 8) // 4), tried)
            case "oom_graph" if failure.lever:
                self._shrink(tried, failure.lever, *(["eager"] if self._seen[cause] > 2 else []))
            case "oom_graph" if self._seen[cause] > 1 or not self._fraction_helps(tried):
                self._shrink(
                    tried, "graph_size" if self._engine.can_write("graph_size") else "seqs"
                )
                if settings.graph_size < 2 * min(SMALLER_GRAPHS) or self._seen[cause] > 3:
                    self._shrink(tried, "eager")
            case "oom_serving":
                self._shrink(tried, "batch_tokens", divisor=2)
                self._shrink(tried, *(["seqs"] if self._seen[cause] > 1 else []))
            case "oom_profile" if failure.lever and self._seen[cause] == 1:
                self._shrink(tried, failure.lever)
            case "oom_profile" if self._seen[cause] > 1 or not self._fraction_helps(tried):
                self._shrink(tried, "batch_tokens", "seqs")
            case "pool_exhausted":
                self._shrink(tried, "batch_tokens", "seqs", divisor=2)
            case "seqs_exceed_cache":
                self._shrink(tried, "seqs")

    def _shrink(self, tried: Tried, *keys: str, divisor: int = 4) -> None:
        smaller = leaner(tried.settings, *keys, divisor=divisor)
        for key, value in differences(tried.settings, smaller).items():
            self._cap(key, value, tried)

    def _cap(self, key: str, value: Any, tried: Tried) -> None:
        self.caps[key] = min(value, self.caps.get(key, value)) if key in SIZES else value
        self.reasons[key] = _PURPOSES.get(tried.cause or "", FOR_THE_POOL)

    def _fraction_helps(self, tried: Tried) -> bool:
        """Whether the pool was there when memory ran out, so that a smaller one leaves more."""
        failure, engine = tried.attempt.failure, tried.engine
        assert failure
        if failure.cause == "host_oom":
            shares_host = engine.on_cpu or (engine.device and engine.device.unified)
            return bool(shares_host) and not failure.lever and failure.phase not in _BEFORE_THE_POOL
        if failure.cause in ("oom_graph", "oom_profile"):
            return failure.phase not in _BEFORE_THE_POOL and not engine.pool_sized_last
        return failure.cause in ("oom_kv_alloc", "oom_serving")

    def _add_ceiling(self, tried: Tried) -> None:
        settings, n, device = tried.settings, tried.attempt.measured, tried.engine.device
        then, now = tried.engine.estimate(settings), self._engine.estimate(settings)
        pool = tried.engine.measured_pool_bytes(settings, n) or self._budget.pool_bytes(settings)
        repeats = 2 ** sum(bound.tried.cause == tried.cause for bound in self._ceilings)
        step_bytes = STEP * repeats * (device.total_bytes if device else 20 * GIB)
        if device and device.is_cpu:
            # A CPU serves few requests at once, and is killed, not refused, when RAM runs out.
            pool = pool or (settings.fraction or 1) * device.total_bytes
            step_bytes = pool - min(pool / 2, self._budget.cpu_pool_limit_bytes(settings))
        else:
            # The pool may be all the context there is, so at most half of it goes on a guess.
            step_bytes = min(step_bytes, pool / 2 if pool and pool > 0 else math.inf)
            step_bytes = max(step_bytes, n.get("tried_bytes", 0) - n.get("left_bytes", 0) + GIB)
        if settings.pool_bytes is not None:
            smaller = max(settings.pool_bytes - step_bytes, min(settings.pool_bytes / 2, GIB / 2))
            self._cap("pool_bytes", max(int(smaller) // MIB, 1) * MIB, tried)
            return
        top = self._budget.claimed_fraction(settings) or n.get("fraction") or 0.9
        if not (then and now and device and self._engine.device):
            self._ceilings.append(_Ceiling(tried, top, STEP * repeats))
            return
        # What others have taken or given back since then moves the ceiling with it.
        freed = 0 if device.is_cpu else self._engine.device.free_bytes - device.free_bytes
        claim = then.fixed_bytes + top * then.base_bytes + freed
        top = top if device.is_cpu else (claim - now.fixed_bytes) / now.base_bytes
        least = 0.01 * (1 + now.fixed_bytes / now.base_bytes)  # of all that can be claimed
        self._ceilings.append(_Ceiling(tried, top, step_bytes / now.base_bytes, least))

    def _withdraw(self, tried: Tried) -> None:
        """A change of ours that the engine rejects is not made again."""
        earlier = self._tried[: next(at for at, one in enumerate(self._tried) if one is tried)]
        for key in rejections.our_changes_to_blame(tried, earlier):
            if key == "batch_tokens":  # a larger one may do
                accepted = earlier[-1].settings.batch_tokens if earlier else math.inf
                needed = tried.attempt.measured.get("batch_needed", accepted)
                if tried.settings.batch_tokens < needed < math.inf:
                    self.least_batch = max(self.least_batch, int(needed))
                    continue
            is_auto = key == "context" and tried.attempt.changes[key] == AUTO
            self.withdrawn.add("auto" if is_auto else key)

    def _was_freed(self, tried: Tried) -> bool:
        now, then = self._engine.device, tried.engine.device
        if not (now and then) or now.is_cpu:
            return False
        # A neighbour can come and go between our two readings. That is believed once.
        unseen = now.free_bytes - tried.attempt.measured.get("free_bytes", math.inf) > 2 * GIB
        first = tried is next(one for one in self._failed if one.cause == tried.cause)
        return now.free_bytes > then.free_bytes + 256 * MIB or (unseen and first)

    def _eased(self, tried: Tried, settings: Settings) -> bool:
        failure = tried.attempt.failure
        assert failure
        keys = (*_CURES.get(failure.cause, ()), *filter(None, [failure.lever]))
        return any(is_leaner(key, settings, tried.settings) for key in keys)

    def _pool_grew(self, tried: Tried, settings: Settings) -> bool:
        old = tried.settings
        if settings.kv_dtype != old.kv_dtype:
            return True
        if settings.pool_bytes is not None:
            return settings.pool_bytes > (old.pool_bytes or 0)
        if replace(settings, context=old.context) == old and not self._was_freed(tried):
            return False  # whatever a later launch has made of the estimate
        before, after = self._pools[id(tried)], self._budget.pool_bytes(settings)
        if before is not None and after is not None and after > before + 32 * MIB:
            return True
        # An engine that profiles hands the pool whatever a smaller peak leaves.
        savings = ("batch_tokens", "seqs", "eager") if self._engine.refuses_long_context else ()
        return (settings.fraction or 0) > (old.fraction or 1) or any(
            is_leaner(key, settings, old) for key in (*savings, "quantization")
        )

    def _could_cure(self, tried: Tried, settings: Settings) -> bool:
        failure, old = tried.attempt.failure, tried.settings
        assert failure
        if failure.transient or failure.family != "memory":
            return True
        lower = (settings.fraction or 1) < (old.fraction or 1)
        shorter = settings.context not in (None, old.context) and (
            old.context in (None, AUTO) or is_leaner("context", settings, old)
        )
        match failure.cause:
            case "context_exceeds_model":
                return shorter
            case "context_exceeds_kv":
                return shorter or self._pool_grew(tried, settings)
            case "no_kv_memory":
                return self._pool_grew(tried, settings)
            case "free_memory_short":
                return lower or self._was_freed(tried) or "free_bytes" not in tried.attempt.measured
            case "oom_weights" if self._was_freed(tried):
                return True
            case "seqs_exceed_cache" if self._pool_grew(tried, settings):
                return True
        helps = self._fraction_helps(tried) and old.pool_bytes is None
        return self._eased(tried, settings) or (helps and (lower or self._was_freed(tried)))
