"""Solves for the context, where the pool is as large as the context and no fraction exists."""

import bisect
import math
from collections.abc import Iterator
from typing import Any

from autolaunch.core.settings import Estimate, Settings, Values
from autolaunch.core.units import GIB, MIB
from autolaunch.engines.engine import Engine
from autolaunch.planning.bounds import STEP
from autolaunch.planning.evidence import Change, Plan, Tried
from autolaunch.planning.problem import Problem

_CONTEXT_STEP = 256
_LEAST_BATCH = 128
_MARGIN_RISES = 2
_LAYERS_IF_UNKNOWN = 64
_CONTEXT_IF_UNKNOWN = 32768
_REASONS = {
    "context": "what fits in memory",
    "batch_tokens": "for a smaller compute buffer",
    "gpu_layers": "since no more fit on the GPU",
    "margin_mib": "so that its own fit leaves more memory free",
    "kv_dtype": "as --allow fp8-kv permits",
    "seqs": "for less recurrent state",
    "split_pool": "so that each request has a pool of its own",
}


def needed_bytes(estimate: Estimate) -> float:
    fixed = estimate.runtime_bytes + (estimate.weights_bytes or 0)
    return fixed + estimate.inside_bytes + estimate.pool_cap_bytes


def known_estimate(engine: Engine, settings: Settings) -> Estimate | None:
    estimate = engine.estimate(settings)
    return estimate if estimate and math.isfinite(estimate.error_bytes) else None


def self_fitted(engine: Engine, changes: Values) -> Settings:
    """Where the engine's own fit is expected to end: a shorter context, then fewer layers."""
    fitted, settings = dict(changes), engine.settings(changes)

    def too_large(more: Values) -> bool:
        estimate = engine.estimate(engine.settings({**fitted, **more}))
        margin = settings.margin_mib * MIB * (engine.device.count if engine.device else 1)
        return estimate is not None and needed_bytes(estimate) + margin > estimate.base_bytes

    if engine.fits_context_itself and "context" not in changes and too_large({}):
        cells = settings.cells or 0
        least = min(engine.typed.get("least_context", engine.default("least_context")), cells)
        sizes = range(least, cells + 1, _CONTEXT_STEP)
        fitting = bisect.bisect_left(sizes, True, key=lambda n: too_large({"context": n}))
        fitted["context"] = sizes[max(fitting - 1, 0)]
    if engine.places_layers_itself and "gpu_layers" not in changes and too_large({}):
        counts = range(_all_layers(engine))
        fitting = bisect.bisect_left(counts, True, key=lambda n: too_large({"gpu_layers": n}))
        fitted["gpu_layers"] = max(fitting - 1, 0)
    return engine.settings(fitted)


class Sizer:
    """Gives up, in this order: the engine's own margin, context, the batch, layers on the GPU."""

    def __init__(self, problem: Problem) -> None:
        tried = problem.tried
        self._problem, self._engine, self._request = problem, problem.engine, problem.request
        failed = [t for t in tried if t.attempt.failure and t.attempt.failure.family == "memory"]
        self._ran_out = [t for t in failed if t.cause != "context_exceeds_kv"]
        self._fell_short = [t for t in failed if t.cause == "context_exceeds_kv"]

    def solve(self) -> Plan | None:
        base = self._slots()
        if base is None:
            return None
        changes = self._left_to_the_engine(base)
        if changes is None:
            changes = next(self._sized(base), None)
        if changes is None and not self._ran_out and self._may_fit(self._at_floor(base)):
            changes = self._at_floor(base)
        repeats = any(changes == t.attempt.changes for t in self._fell_short)
        return None if changes is None or repeats else self._plan(changes)

    def _slots(self) -> dict[str, Any] | None:
        engine, wanted = self._engine, self._request.min_concurrency
        typed = engine.settings({})
        if wanted > typed.streams:
            if "seqs" in self._problem.fixed or engine.typed.get("seqs", wanted) < wanted:
                return None
            return {"seqs": wanted, "split_pool": True}
        too_many = [t.settings.seqs for t in self._ran_out if t.cause == "seqs_exceed_cache"]
        if not too_many:
            return {}
        fewer = min(too_many) // 2
        return {"seqs": fewer} if fewer >= wanted and "seqs" not in self._problem.fixed else None

    def _left_to_the_engine(self, base: Values) -> Values | None:
        """The command as it is, or with what its own fit needs to keep our floor and margin."""
        engine, floor, changes = self._engine, self._problem.floor, dict(base)
        if self._ran_out:
            last = self._ran_out[-1]
            fits_itself = engine.places_layers_itself or (
                engine.fits_context_itself and last.cause != "oom_weights"
            )
            can_rise = "margin_mib" not in self._problem.fixed and not engine.on_cpu
            fitted = "projected_bytes" in last.attempt.measured and last.cause != "host_oom"
            if not (fits_itself and can_rise and fitted) or len(self._ran_out) > _MARGIN_RISES:
                return None
            changes = {**last.attempt.changes, **base}
            changes["margin_mib"] = last.settings.margin_mib + int(self._step_bytes() // MIB)
        expected = self_fitted(engine, changes) if engine.understood else engine.settings(changes)
        if (expected.context or 0) < (engine.settings(changes).context or 0):
            changes = dict(self._with(changes, self._remedy()))
            expected = self_fitted(engine, changes)
        if self._fell_short or (expected.context or floor) < floor:
            changes = self._at_floor(changes)
        held = engine.settings(changes).context or floor
        return changes if held >= floor and self._may_fit(changes) else None

    def _may_fit(self, changes: Values) -> bool:
        """On optimistic estimates; but --memory and --reserve are kept on the central one."""
        problem, engine, device = self._problem, self._engine, self._engine.device
        estimate = known_estimate(engine, self_fitted(engine, changes))
        if estimate is None or device is None:
            return True
        needed = needed_bytes(estimate)
        least = needed if problem.central else needed - estimate.error_bytes
        # An allocation that fails on a GPU costs seconds. On the host it can freeze the machine.
        is_cheap = not (problem.launched or problem.central or device.is_cpu or device.unified)
        return (is_cheap or least <= estimate.base_bytes) and needed <= self._granted_bytes()

    def _sized(self, base: Values) -> Iterator[Values]:
        problem, engine = self._problem, self._engine
        batch = engine.settings(base).batch_tokens
        lean = self._with(base, self._remedy())
        leaner = self._with(lean, {"batch_tokens": min(batch, max(batch // 4, _LEAST_BATCH))})
        whole = engine.settings(base).context or problem.wanted or _CONTEXT_IF_UNKNOWN
        whole = max(whole, problem.floor)
        # The compute buffer alone may be what did not fit, and that costs no context.
        computing = any(
            t.cause in ("oom_graph", "oom_profile", "oom_serving") for t in self._ran_out
        )
        for changes in (base, lean, *([leaner] if computing else [])):
            if self._fits(full := self._at(changes, whole), whole):
                yield full
        for changes in (leaner,) if computing else (lean, leaner):
            yield from self._longest(changes, whole)
        if engine.on_cpu or "gpu_layers" in problem.fixed:
            # An estimate that counts mapped weights is no reason to give up on the host.
            yield from (
                self._longest(leaner, problem.floor, estimated=False) if self._ran_out else ()
            )
            return
        most = min(engine.typed.get("gpu_layers", math.inf), _all_layers(engine))
        for context in (whole, problem.floor) if "context" in engine.typed else (problem.floor,):
            for layers in range(most - 1, 0, -1):
                if self._fits(fewer := self._at({**lean, "gpu_layers": layers}, context), context):
                    yield fewer

    def _longest(self, changes: Values, most: int, estimated: bool = True) -> Iterator[Values]:
        least = -(-self._problem.floor // _CONTEXT_STEP) * _CONTEXT_STEP
        sizes = range(least, max(most, least) + 1, _CONTEXT_STEP)
        fitting = bisect.bisect_left(
            sizes, True, key=lambda n: not self._fits(self._at(changes, n), 0, estimated)
        )
        if fitting and self._fits(found := self._at(changes, sizes[fitting - 1]), 1, estimated):
            yield found

    def _remedy(self) -> Values:
        return self._engine.remedy("fp8-kv") if "fp8-kv" in self._request.allowed else {}

    def _with(self, changes: Values, more: Values) -> Values:
        typed, fixed = self._engine.settings({}), self._problem.fixed
        ours = {k: v for k, v in more.items() if k not in fixed and v != getattr(typed, k)}
        return {**changes, **ours}

    def _at(self, changes: Values, context: int) -> dict[str, Any]:
        """With this context for each request, as far as a typed size allows."""
        engine = self._engine
        cells = context * engine.settings(changes).streams
        typed = engine.arguments.values.get("context")
        at_ceiling = typed and cells >= typed and "more-memory" not in self._request.allowed
        if at_ceiling or cells == typed or "context" in self._problem.fixed:
            return {key: value for key, value in changes.items() if key != "context"}
        return {**changes, "context": cells}

    def _at_floor(self, changes: Values) -> dict[str, Any]:
        return self._at(changes, self._problem.floor)

    def _fits(self, changes: Values, context: int, estimated: bool = True) -> bool:
        """`context` is the least that a request must get; 0 asks only about memory."""
        settings = self._engine.settings(changes)
        if context and (settings.context or math.inf) < max(context, self._problem.floor):
            return False
        if not all(self._cures(tried, settings) for tried in self._ran_out):
            return False
        estimate = known_estimate(self._engine, settings)
        if estimate is None:
            return True
        room = estimate.base_bytes - min(GIB, 0.1 * estimate.base_bytes) if estimated else math.inf
        return needed_bytes(estimate) <= min(room, self._granted_bytes())

    def _cures(self, tried: Tried, settings: Settings) -> bool:
        """Whether these settings ask for clearly less than those that ran out."""
        engine, failure = self._engine, tried.attempt.failure
        assert failure
        then = dict(tried.attempt.changes)
        fitted = tried.attempt.measured.get("fitted_context")
        if fitted and "context" not in engine.typed:
            then.setdefault("context", int(fitted) * tried.settings.streams)
        old = engine.settings(then)
        if tried.cause == "seqs_exceed_cache":
            return settings.seqs < old.seqs
        if failure.lever == "weights" or (tried.cause == "host_oom" and not engine.on_cpu):
            return False
        before, after = known_estimate(engine, old), known_estimate(engine, settings)
        if before and after and tried.cause == "oom_weights":
            return (after.weights_bytes or 0) <= (before.weights_bytes or 0) - self._step_bytes()
        if before and after:
            movable = before.inside_bytes + before.pool_cap_bytes
            step = movable / 4 if engine.on_cpu else self._step_bytes()
            return needed_bytes(after) <= needed_bytes(before) - step
        every = _all_layers(engine)
        if min(settings.gpu_layers or every, every) <= min(old.gpu_layers or every, every) * 2 // 3:
            return True
        lighter = settings.kv_dtype != old.kv_dtype or (
            tried.cause != "oom_kv_alloc" and settings.batch_tokens < old.batch_tokens
        )
        cells, old_cells = (s.cells or 2 * _CONTEXT_IF_UNKNOWN for s in (settings, old))
        divisor = 1 if lighter else 2 if len(self._ran_out) == 1 else 4
        least = -(-self._problem.floor // _CONTEXT_STEP) * _CONTEXT_STEP * settings.streams
        shorter = cells <= old_cells // divisor or cells <= least < old_cells
        return tried.cause != "oom_weights" and shorter

    def _step_bytes(self) -> float:
        device = self._engine.device
        return float((STEP * device.total_bytes if device else GIB) * 2 ** (len(self._ran_out) - 1))

    def _granted_bytes(self) -> float:
        device, request = self._engine.device, self._request
        assert device
        granted = (request.memory_bytes or math.inf) * device.count
        if request.reserve_bytes is None:
            return granted
        return min(granted, device.free_bytes - request.reserve_bytes * device.count)

    def _plan(self, values: Values) -> Plan:
        problem, engine = self._problem, self._engine
        settings, typed = engine.settings(values), engine.settings({})
        reasons = dict(_REASONS)
        if values.get("split_pool"):
            reasons["seqs"] = "as --min-concurrency asks"
        if engine.fits_context_itself and (settings.context or 0) - problem.floor < _CONTEXT_STEP:
            reasons["context"] = "the floor, which its own fit would not keep"
        changes = tuple(
            Change(key, typed.cells if key == "context" else getattr(typed, key), new, reasons[key])
            for key, new in values.items()
        )
        return Plan(settings, changes, problem.floor, problem.wanted)


def _all_layers(engine: Engine) -> int:
    """The output layer counts too."""
    return engine.model.shape.layers + 1 if engine.model.shape else _LAYERS_IF_UNKNOWN
