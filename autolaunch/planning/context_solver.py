"""Chooses the settings of an engine whose KV cache is as large as its context: llama.cpp."""

import bisect
import math
from collections.abc import Iterator
from typing import Any

from autolaunch.core.causes import OOM_STEP
from autolaunch.core.settings import Changes, Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.engines.memory_model import Estimate, MemoryModel
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Tried
from autolaunch.planning.problem import Problem

_CONTEXT_STEP = 256
_LEAST_BATCH = 128
_MARGIN_RISES = 2
_LAYERS_IF_UNKNOWN = 64
_CONTEXT_IF_UNKNOWN = 32768
_REASONS = {
    "context": "which is what fits in memory",
    "batch_tokens": "for a smaller compute buffer",
    "gpu_layers": "since no more fit on the GPU",
    "margin_mib": "so that --fit leaves more memory free",
    "kv_dtype": "as --allow fp8-kv permits",
    "seqs": "for less recurrent state",
    "split_pool": "so that each request has a KV cache of its own",
}


def needed_bytes(estimate: Estimate) -> float:
    fixed = estimate.runtime_bytes + (estimate.weights_bytes or 0)
    return fixed + estimate.inside_bytes + estimate.cache_cap_bytes


def known_estimate(memory: MemoryModel, settings: Settings) -> Estimate | None:
    estimate = memory.estimate(settings)
    return estimate if estimate and math.isfinite(estimate.error_bytes) else None


def after_own_fit(memory: MemoryModel, changes: Changes) -> Settings:
    """Returns where the engine's own fit is expected to end. It cuts the context, then layers."""
    fitted, settings = dict(changes), memory.settings(changes)

    def too_large(more: Changes) -> bool:
        estimate = memory.estimate(memory.settings({**fitted, **more}))
        margin = settings.margin_mib * MIB * (memory.device.count if memory.device else 1)
        return estimate is not None and needed_bytes(estimate) + margin > estimate.base_bytes

    if memory.fits_context_itself and "context" not in changes and too_large({}):
        cells = settings.cells or 0
        least = min(memory.workload.flags.least_context or memory.default("least_context"), cells)
        sizes = range(least, cells + 1, _CONTEXT_STEP)
        fitting = bisect.bisect_left(sizes, True, key=lambda n: too_large({"context": n}))
        fitted["context"] = sizes[max(fitting - 1, 0)]
    if memory.places_layers_itself and "gpu_layers" not in changes and too_large({}):
        counts = range(_all_layers(memory))
        fitting = bisect.bisect_left(counts, True, key=lambda n: too_large({"gpu_layers": n}))
        fitted["gpu_layers"] = max(fitting - 1, 0)
    return memory.settings(fitted)


class ContextSolver:
    """Raises the engine's own margin, and then reduces the context, the batch and the layers."""

    def __init__(self, problem: Problem) -> None:
        tried = problem.tried
        self._problem, self._memory, self._limits = problem, problem.memory, problem.limits
        failed = [t for t in tried if t.attempt.failure and t.attempt.failure.family == "memory"]
        self._ran_out = [t for t in failed if t.attempt.cause != "context_exceeds_kv"]
        self._fell_short = [t for t in failed if t.attempt.cause == "context_exceeds_kv"]

    def solve(self) -> Plan | None:
        base = self._slots()
        if base is None:
            return None
        changes = self._left_to_own_fit(base)
        if changes is None:
            changes = next(self._sized(base), None)
        if changes is None and not self._ran_out and self._may_fit(self._at_minimum(base)):
            changes = self._at_minimum(base)
        repeats = any(changes == t.attempt.changes for t in self._fell_short)
        return None if changes is None or repeats else self._plan(changes)

    def _slots(self) -> dict[str, Any] | None:
        memory, wanted = self._memory, self._limits.min_concurrency
        given = memory.settings({})
        if wanted > given.streams:
            if "seqs" in self._problem.fixed or (memory.workload.flags.seqs or wanted) < wanted:
                return None
            return {"seqs": wanted, "split_pool": True}
        too_many = [
            t.settings.seqs for t in self._ran_out if t.attempt.cause == "seqs_exceed_cache"
        ]
        if not too_many:
            return {}
        fewer = min(too_many) // 2
        return {"seqs": fewer} if fewer >= wanted and "seqs" not in self._problem.fixed else None

    def _left_to_own_fit(self, base: Changes) -> Changes | None:
        """Returns the command as given, or with what --fit needs to keep our minimum and margin."""
        memory, minimum, changes = self._memory, self._problem.min_context, dict(base)
        if self._ran_out:
            last = self._ran_out[-1]
            fits_itself = memory.places_layers_itself or (
                memory.fits_context_itself and last.attempt.cause != "oom_weights"
            )
            can_rise = "margin_mib" not in self._problem.fixed and not memory.workload.on_cpu
            fitted = last.attempt.measured.projected_bytes and last.attempt.cause != "host_oom"
            if not (fits_itself and can_rise and fitted) or len(self._ran_out) > _MARGIN_RISES:
                return None
            changes = {**last.attempt.changes, **base}
            changes["margin_mib"] = last.settings.margin_mib + int(self._step_bytes() // MIB)
        expected = after_own_fit(memory, changes) if memory.understood else memory.settings(changes)
        if (expected.context or 0) < (memory.settings(changes).context or 0):
            changes = dict(self._with(changes, self._remedy()))
            expected = after_own_fit(memory, changes)
        if self._fell_short or (expected.context or minimum) < minimum:
            changes = self._at_minimum(changes)
        held = memory.settings(changes).context or minimum
        return changes if held >= minimum and self._may_fit(changes) else None

    def _may_fit(self, changes: Changes) -> bool:
        """This is optimistic, except that --memory and --reserve hold on the central estimate."""
        problem, memory, device = self._problem, self._memory, self._memory.device
        estimate = known_estimate(memory, after_own_fit(memory, changes))
        if estimate is None or device is None:
            return True
        needed = needed_bytes(estimate)
        least = needed if problem.trusts_estimate else needed - estimate.error_bytes
        # An allocation that fails on a GPU costs seconds. On the host it can freeze the machine.
        is_cheap = not (problem.tried or problem.trusts_estimate or device.is_host_memory)
        return (is_cheap or least <= estimate.base_bytes) and needed <= self._granted_bytes()

    def _sized(self, base: Changes) -> Iterator[Changes]:
        problem, memory = self._problem, self._memory
        batch = memory.settings(base).batch_tokens
        lean = self._with(base, self._remedy())
        leaner = self._with(lean, {"batch_tokens": min(batch, max(batch // 4, _LEAST_BATCH))})
        whole = memory.settings(base).context or problem.wanted_context or _CONTEXT_IF_UNKNOWN
        whole = max(whole, problem.min_context)
        # The compute buffer alone may be what did not fit, and that costs no context.
        computing = any(
            t.attempt.cause in ("oom_graph", "oom_profile", "oom_serving") for t in self._ran_out
        )
        for changes in (base, lean, *([leaner] if computing else [])):
            if self._fits(full := self._at(changes, whole), whole):
                yield full
        for changes in (leaner,) if computing else (lean, leaner):
            yield from self._longest(changes, whole)
        if memory.workload.on_cpu or "gpu_layers" in problem.fixed:
            # An estimate that counts mapped weights is no reason to give up on the host.
            yield from (
                self._longest(leaner, problem.min_context, estimated=False) if self._ran_out else ()
            )
            return
        most = min(memory.workload.flags.gpu_layers or _all_layers(memory), _all_layers(memory))
        for context in (
            (whole, problem.min_context) if problem.context_is_set else (problem.min_context,)
        ):
            for layers in range(most - 1, 0, -1):
                if self._fits(fewer := self._at({**lean, "gpu_layers": layers}, context), context):
                    yield fewer

    def _longest(self, changes: Changes, most: int, estimated: bool = True) -> Iterator[Changes]:
        least = -(-self._problem.min_context // _CONTEXT_STEP) * _CONTEXT_STEP
        sizes = range(least, max(most, least) + 1, _CONTEXT_STEP)
        fitting = bisect.bisect_left(
            sizes, True, key=lambda n: not self._fits(self._at(changes, n), 0, estimated)
        )
        if fitting and self._fits(found := self._at(changes, sizes[fitting - 1]), 1, estimated):
            yield found

    def _remedy(self) -> Changes:
        return self._memory.remedy("fp8-kv") if "fp8-kv" in self._limits.allowed else {}

    def _with(self, changes: Changes, more: Changes) -> Changes:
        given, fixed = self._memory.settings({}), self._problem.fixed
        ours = {k: v for k, v in more.items() if k not in fixed and v != getattr(given, k)}
        return {**changes, **ours}

    def _at(self, changes: Changes, context: int) -> dict[str, Any]:
        """Gives each request this context, as far as a size that the user set allows."""
        memory = self._memory
        cells = context * memory.settings(changes).streams
        given = memory.workload.arguments.values.get("context")
        at_ceiling = given and cells >= given and "more-memory" not in self._limits.allowed
        if at_ceiling or cells == given or "context" in self._problem.fixed:
            return {key: value for key, value in changes.items() if key != "context"}
        return {**changes, "context": cells}

    def _at_minimum(self, changes: Changes) -> dict[str, Any]:
        return self._at(changes, self._problem.min_context)

    def _fits(self, changes: Changes, context: int, estimated: bool = True) -> bool:
        """A request must get at least `context` tokens. With 0, only the memory is checked."""
        settings = self._memory.settings(changes)
        if context and (settings.context or math.inf) < max(context, self._problem.min_context):
            return False
        if not all(self._cures(tried, settings) for tried in self._ran_out):
            return False
        estimate = known_estimate(self._memory, settings)
        if estimate is None:
            return True
        room = estimate.base_bytes - min(GIB, 0.1 * estimate.base_bytes) if estimated else math.inf
        return needed_bytes(estimate) <= min(room, self._granted_bytes())

    def _cures(self, tried: Tried, settings: Settings) -> bool:
        """Returns whether these settings ask for clearly less than those that ran out."""
        memory, failure = self._memory, tried.attempt.failure
        assert failure
        then = dict(tried.attempt.changes)
        fitted = tried.attempt.measured.fitted_context
        if fitted and not self._problem.context_is_set:
            then.setdefault("context", int(fitted) * tried.settings.streams)
        old = memory.settings(then)
        if tried.attempt.cause == "seqs_exceed_cache":
            return settings.seqs < old.seqs
        if failure.lever == "weights" or (
            tried.attempt.cause == "host_oom" and not memory.workload.on_cpu
        ):
            return False
        before, after = known_estimate(memory, old), known_estimate(memory, settings)
        if before and after and tried.attempt.cause == "oom_weights":
            return (after.weights_bytes or 0) <= (before.weights_bytes or 0) - self._step_bytes()
        if before and after:
            movable = before.inside_bytes + before.cache_cap_bytes
            step = movable / 4 if memory.workload.on_cpu else self._step_bytes()
            return needed_bytes(after) <= needed_bytes(before) - step
        every = _all_layers(memory)
        if min(settings.gpu_layers or every, every) <= min(old.gpu_layers or every, every) * 2 // 3:
            return True
        lighter = settings.kv_dtype != old.kv_dtype or (
            tried.attempt.cause != "oom_kv_alloc" and settings.batch_tokens < old.batch_tokens
        )
        cells, old_cells = (s.cells or 2 * _CONTEXT_IF_UNKNOWN for s in (settings, old))
        divisor = 1 if lighter else 2 if len(self._ran_out) == 1 else 4
        least = -(-self._problem.min_context // _CONTEXT_STEP) * _CONTEXT_STEP * settings.streams
        shorter = cells <= old_cells // divisor or cells <= least < old_cells
        return tried.attempt.cause != "oom_weights" and shorter

    def _step_bytes(self) -> float:
        device = self._memory.device
        return float(
            (OOM_STEP * device.total_bytes if device else GIB) * 2 ** (len(self._ran_out) - 1)
        )

    def _granted_bytes(self) -> float:
        device, limits = self._memory.device, self._limits
        assert device
        granted = (limits.memory_bytes or math.inf) * device.count
        if limits.reserve_bytes is None:
            return granted
        return min(granted, device.free_bytes - limits.reserve_bytes * device.count)

    def _plan(self, values: Changes) -> Plan:
        problem, memory = self._problem, self._memory
        settings, reasons = memory.settings(values), dict(_REASONS)
        if values.get("split_pool"):
            reasons["seqs"] = "as --min-concurrency asks"
        if (
            memory.fits_context_itself
            and (settings.context or 0) - problem.min_context < _CONTEXT_STEP
        ):
            reasons["context"] = "which is the minimum context, since --fit would go below it"
        return problem.plan(settings, values, reasons)


def _all_layers(memory: MemoryModel) -> int:
    """The output layer counts too."""
    return (
        memory.workload.model.shape.layers + 1
        if memory.workload.model.shape
        else _LAYERS_IF_UNKNOWN
    )
