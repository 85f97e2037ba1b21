"""What failed attempts rule out. Bounds only tighten, so opposite failures cannot make a cycle."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from autolaunch.core.causes import CAUSES, OOM_STEP, Cause, bytes_to_free
from autolaunch.core.failure import Failure
from autolaunch.core.settings import AUTO, Changes, Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning import rejections
from autolaunch.planning.cache_size import CacheSize
from autolaunch.planning.evidence import DRIFT_BYTES, Tried
from autolaunch.planning.inputs import START_TO_START_SHARE
from autolaunch.planning.steps import HAS_STEPS, SIZES, is_leaner, leaner

_CACHE_TOO_SMALL = ("context_exceeds_kv", "no_kv_memory")
_NOT_RESTORED = {"batch_tokens", "seqs", "graph_size", "eager", "kv_dtype", "quantization", "media"}
_BEFORE_THE_CACHE = ("profile", "compile", "graph_trial", "weights")
_LEAST_STEP = 0.01


class _Overrun(NamedTuple):
    """An attempt whose KV cache left too little memory beside it. All three are fractions."""

    tried: Tried
    failure: Failure
    fraction: float
    """This would leave as little today."""
    step: float
    least_step: float = _LEAST_STEP


class Bounds:
    def __init__(self, memory: MemoryModel, cache: CacheSize, tried: Sequence[Tried]) -> None:
        self._memory, self._cache = memory, cache
        self._failed = [(one, one.attempt.failure) for one in tried if one.attempt.failure]
        self.caps: dict[str, Any] = {}
        """No later attempt may have more of these settings."""
        self.reasons: dict[str, str] = {}
        self.withdrawn: set[str] = set()
        """Our change to these settings, or our `auto` as a context, was rejected or futile."""
        self.least_batch = 1
        self.context_limit: int | None = None
        self.free_fraction = math.inf
        self.empty_cache_fraction = 0.0
        """Up to this fraction, nothing was left for the KV cache."""
        self.overruns: list[_Overrun] = []
        self.counts: Counter[str] = Counter()
        self._futile: dict[str, set[str]] = {}
        """For each cause, the settings whose cut has left the failure exactly as it was."""
        for at, one in enumerate(tried):
            if (failure := one.attempt.failure) and not failure.transient:
                self.counts[failure.cause] += 1
                if first := next((t for t in tried[:at] if one.attempt.repeats(t.attempt)), None):
                    self._take_back(first, one, failure)
                else:
                    self._add(one, failure, tried[:at])
        self.ran_out = {name for name in self.counts if CAUSES[name].cured_by}
        self.fell_short = any(self.counts[name] for name in _CACHE_TOO_SMALL)

    def fraction_ceiling(self, settings: Settings, full_margin: bool) -> float:
        """Without the full margin, this rules out only what cannot work at all."""
        ceiling = math.inf
        for one in self.overruns:
            is_eased = _is_eased(one.tried, one.failure, settings)
            least = 0 if is_eased else min(one.least_step, one.step)
            ceiling = min(ceiling, one.fraction - (one.step if full_margin else least))
        return ceiling

    def context_ceiling(self, settings: Settings) -> float:
        """Returns what the engine said would fit, wherever the KV cache has not grown since."""
        ceiling, share = math.inf, 1.0
        for tried, failure in self._failed:
            if failure.cause == "context_exceeds_kv" and not self._cache_grew(tried, settings):
                log = tried.attempt.measured
                asked = log.failed_context or max(tried.settings.context or 0, 0)
                logged = CAUSES[failure.cause].logged_limits(replace(log, failed_context=asked))
                fits = logged.get("context", (asked or math.inf) / 2)
                ceiling = min(ceiling, fits * share, (asked or math.inf) - 1)
                share *= 1 - START_TO_START_SHARE
        return ceiling

    def repeats_a_failure(self, settings: Settings) -> bool:
        return not all(self._could_cure(*failed, settings) for failed in self._failed)

    def has_failed(self, changes: Changes) -> bool:
        """Returns whether these changes failed for lack of memory that is still not free."""
        return any(
            tried.attempt.changes == changes and self._lacked_memory(tried, failure)
            for tried, failure in self._failed
        )

    def _add(self, tried: Tried, failure: Failure, earlier: Sequence[Tried]) -> None:
        settings, log, cause = tried.settings, tried.attempt.measured, CAUSES[failure.cause]
        logged = cause.logged_limits(log)
        if _smaller_cache_helps(tried, failure):
            self._add_overrun(tried, failure)
        if self._lacked_memory(tried, failure):
            for key in _NOT_RESTORED & tried.attempt.changes.keys():
                self._cap(key, tried.attempt.changes[key], cause)
        if "seqs" in logged:
            self._cap("seqs", max(1, int(min(logged["seqs"], settings.seqs - 1))), cause)
        elif cause.cured_by:
            for key, value in self._next_step(tried, failure).changed_from(settings).items():
                self._cap(key, value, cause)
        elif failure.cause == "context_exceeds_model":
            limit = logged.get("context") or (settings.context or 0) // 2
            self.context_limit = int(min(limit, self.context_limit or limit)) or None
        elif failure.cause == "free_memory_short" and log.free_bytes is not None:
            safe = self._cache.safe_fraction(settings, log.free_bytes)
            if not self._was_freed(tried):
                free = logged.get("fraction", math.inf) if safe is None else safe
                self.free_fraction = min(self.free_fraction, free)
        elif failure.cause == "no_kv_memory":
            least = (log.least_fraction or 0) / tried.memory.fraction_scale(settings)
            self.empty_cache_fraction = max(
                self.empty_cache_fraction, settings.fraction or 0, least
            )
        elif failure.cause in ("bad_arguments", "unsupported", "unknown"):
            self._withdraw(tried, failure, earlier)

    def _take_back(self, first: Tried, cut: Tried, failure: Failure) -> None:
        """This is the one case in which a bound widens. Each setting can be futile only once."""
        cause, futile = CAUSES[failure.cause], self._futile.setdefault(failure.cause, set())
        futile |= cut.settings.changed_from(first.settings).keys()
        if "fraction" in futile:
            self.overruns = [one for one in self.overruns if one.failure.cause != failure.cause]
        for key in futile & self.caps.keys():
            if key in first.attempt.changes:
                self.caps[key] = first.attempt.changes[key]
            else:
                del self.caps[key]
        self.withdrawn |= futile & {*HAS_STEPS} - first.attempt.changes.keys()
        untried = ([key for key in keys if key not in futile] for keys in cause.steps)
        lean = leaner(first.settings, *next(filter(None, untried), ()), divisor=cause.divisor)
        for key, value in lean.changed_from(first.settings).items():
            self._cap(key, value, cause)

    def _next_step(self, tried: Tried, failure: Failure) -> Settings:
        """Takes the step that the message points at, or else that of the table of causes."""
        cause, count, old = CAUSES[failure.cause], self.counts[failure.cause], tried.settings
        steps = [keys for keys in cause.steps if keys or _smaller_cache_helps(tried, failure)]
        keys = steps[min(count, len(steps)) - 1] if steps else ()
        if failure.lever and (count <= 2 or not steps):
            keys = (failure.lever, *(keys if count > 1 else ()))
        if "graph_size" in keys and leaner(old, "graph_size") == old:
            keys = (*keys, "eager")
        if "graph_size" in keys and not self._memory.workload.can_write("graph_size"):
            keys = (*keys, "seqs")  # the graphs follow it
        return leaner(old, *filter(HAS_STEPS.__contains__, keys), divisor=cause.divisor)

    def _cap(self, key: str, value: Any, cause: Cause) -> None:
        self.caps[key] = min(value, self.caps.get(key, value)) if key in SIZES else value
        self.reasons[key] = cause.purpose

    def _add_overrun(self, tried: Tried, failure: Failure) -> None:
        settings, log, device = tried.settings, tried.attempt.measured, tried.memory.device
        cache = tried.memory.measured_cache_bytes(settings, log) or self._cache.size_bytes(settings)
        step = OOM_STEP * 2 ** sum(one.failure.cause == failure.cause for one in self.overruns)
        if device and device.is_cpu:
            # A CPU serves few requests at once, and is killed, not refused, when RAM runs out.
            cache = cache or (settings.fraction or 1) * device.total_bytes
            step_bytes = cache - min(cache / 2, self._cache.cpu_limit(settings))
        else:
            step_bytes = bytes_to_free(
                log, step * (device.total_bytes if device else 20 * GIB), cache
            )
        if settings.pool_bytes is not None:
            smaller = max(settings.pool_bytes - step_bytes, min(settings.pool_bytes / 2, GIB / 2))
            self._cap("pool_bytes", max(int(smaller) // MIB, 1) * MIB, CAUSES[failure.cause])
            return
        fraction = self._cache.used_fraction(settings) or log.fraction or 0.9
        then, now = tried.memory.estimate(settings), self._memory.estimate(settings)
        if not (then and now and device and self._memory.device):
            self.overruns.append(_Overrun(tried, failure, fraction, step))
            return
        if not device.is_cpu:  # what others have taken or given back since then moves the bound
            freed_bytes = self._memory.device.free_bytes - device.free_bytes
            fraction = now.fraction_of(then.budget_bytes(fraction) + freed_bytes)
        least = _LEAST_STEP * now.budget_bytes(1) / now.base_bytes
        self.overruns.append(_Overrun(tried, failure, fraction, step_bytes / now.base_bytes, least))

    def _withdraw(self, tried: Tried, failure: Failure, earlier: Sequence[Tried]) -> None:
        """A change of ours that the engine rejects is not made again."""
        for key in rejections.our_changes_to_blame(tried, failure, earlier):
            accepted = earlier[-1].settings.batch_tokens if earlier else 0
            needed = tried.attempt.measured.batch_needed or accepted
            if key == "batch_tokens" and needed > tried.settings.batch_tokens:
                self.least_batch = max(self.least_batch, int(needed))
            else:
                is_auto = key == "context" and tried.attempt.changes[key] == AUTO
                self.withdrawn.add("auto" if is_auto else key)

    def _lacked_memory(self, tried: Tried, failure: Failure) -> bool:
        lacked = CAUSES[failure.cause].cured_by or failure.cause in _CACHE_TOO_SMALL
        return bool(lacked) and not self._was_freed(tried)

    def _was_freed(self, tried: Tried) -> bool:
        now, then, logged = self._memory.device, tried.memory.device, tried.attempt.measured
        if not (now and then) or now.is_cpu:
            return False
        # Another process can come and go between our two readings. That is believed once.
        was_unseen = logged.free_bytes is not None and now.free_bytes - logged.free_bytes > 2 * GIB
        first = next(one for one, failure in self._failed if failure.cause == tried.attempt.cause)
        return now.free_bytes > then.free_bytes + DRIFT_BYTES or (was_unseen and tried is first)

    def _cache_grew(self, tried: Tried, settings: Settings) -> bool:
        old = tried.settings
        if settings.kv_dtype != old.kv_dtype:
            return True
        if settings.pool_bytes is not None:
            return settings.pool_bytes > (old.pool_bytes or 0)
        if replace(settings, context=old.context) == old and not self._was_freed(tried):
            return False  # whatever a later attempt has made of the estimate
        before = CacheSize(tried.memory, [tried]).size_bytes(old)
        after = self._cache.size_bytes(settings)
        if before is not None and after is not None and after > before + 32 * MIB:
            return True
        # An engine that profiles gives the KV cache whatever a smaller peak leaves.
        savings = ("batch_tokens", "seqs", "eager") if self._memory.refuses_long_context else ()
        is_higher = (settings.fraction or 0) > (old.fraction or 1)
        return is_higher or any(is_leaner(key, settings, old) for key in (*savings, "quantization"))

    def _could_cure(self, tried: Tried, failure: Failure, settings: Settings) -> bool:
        if failure.transient or failure.family != "memory":
            return True
        old, was_freed = tried.settings, self._was_freed(tried)
        futile = self._futile.get(failure.cause, ())
        settings = replace(settings, **{key: getattr(old, key) for key in futile})
        has_more_room = (settings.fraction or 1) < (old.fraction or 1) or was_freed
        is_shorter = settings.context not in (None, old.context) and (
            old.context in (None, AUTO) or is_leaner("context", settings, old)
        )
        match failure.cause:
            case "context_exceeds_model":
                return is_shorter
            case "context_exceeds_kv":
                return is_shorter or self._cache_grew(tried, settings)
            case "no_kv_memory" | "seqs_exceed_cache" if self._cache_grew(tried, settings):
                return True
            case "free_memory_short":
                return has_more_room or tried.attempt.measured.free_bytes is None
            case "oom_weights" if was_freed:
                return True
        room_helps = _smaller_cache_helps(tried, failure) and old.pool_bytes is None
        return _is_eased(tried, failure, settings) or (room_helps and has_more_room)


def _smaller_cache_helps(tried: Tried, failure: Failure) -> bool:
    """Returns whether the KV cache was there when memory ran out, and took from that memory."""
    memory, is_early = tried.memory, failure.phase in _BEFORE_THE_CACHE
    if failure.cause == "host_oom":
        is_in_host = memory.workload.on_cpu or (memory.device and memory.device.unified)
        return bool(is_in_host) and not (failure.lever or is_early)
    if failure.cause in ("oom_graph", "oom_profile") and (is_early or memory.sizes_cache_last):
        return False
    return CAUSES[failure.cause].smaller_cache_helps


def _is_eased(tried: Tried, failure: Failure, settings: Settings) -> bool:
    keys = (*CAUSES[failure.cause].cured_by, *filter(HAS_STEPS.__contains__, [failure.lever or ""]))
    return any(is_leaner(key, settings, tried.settings) for key in keys)
