"""What settings are expected to give on the central estimate, and how a start is likely to end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import AUTO
from autolaunch.engines import costs, resident
from autolaunch.engines.adapter import QUANTIZATION_ON_LOAD
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning import context_solver
from autolaunch.planning.cache_size import CacheSize
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve


@dataclass(frozen=True)
class Forecast:
    """The figures are those of the fullest GPU."""

    fits: bool
    context: int
    cache_tokens: int
    """The figure that the engine logs. With windows or recurrent state it follows the context."""
    weights_bytes: float
    cache_bytes: float
    overhead_bytes: float
    """Activations, CUDA graphs, the CUDA context and NCCL."""
    full_requests: float
    typical_requests: float
    measured: Measurements = field(default_factory=Measurements)
    """What the engine is expected to log of its own choices."""
    cache_tokens_range: tuple[int, int] = (0, 0)
    """The engine's own figure lies between these nine times in ten."""
    seqs_limit: int | None = None
    """A hybrid model has recurrent state for this many sequences."""


class Outcome(NamedTuple):
    plan: Plan
    """The settings that are expected to serve, or else those of the first attempt."""
    forecast: Forecast | None
    served: Attempt | None = None
    """An earlier start with these very settings, which outranks the forecast."""

    @property
    def fits(self) -> bool | None:
        return True if self.served else self.forecast.fits if self.forecast else None

    @property
    def context(self) -> int | None:
        expected = self.forecast.context if self.forecast else None
        return (self.served.context if self.served else None) or expected


def outcome(inputs: Inputs, evidence: Sequence[Attempt], first: Plan, tokens: int) -> Outcome:
    """If the first attempt is expected to fail, this is the outcome of its likely repair."""
    same = (one for one in reversed(evidence) if one.verified and one.changes == first.changes)
    unrepaired = Outcome(first, _under_load(inputs, first, tokens), next(same, None))
    if unrepaired.fits is not False or inputs.workload.ranks.several_nodes:
        return unrepaired
    guess = replace(inputs.memory, guessing=True)
    repair = solve(Problem.of(inputs.limits, guess, evidence, trusts_estimate=True))
    repaired = repair and Outcome(repair, _under_load(inputs, repair, tokens))
    return repaired if repaired and repaired.fits else unrepaired


def _under_load(inputs: Inputs, plan: Plan, tokens: int) -> Forecast | None:
    """It fits only if the requests of --min-concurrency run at once."""
    found, wanted = forecast(inputs.memory, plan, tokens), inputs.limits.min_concurrency
    is_short = found and wanted > 1 and round(found.full_requests, 2) < wanted
    return replace(found, fits=False) if found and is_short else found


def forecast(memory: MemoryModel, plan: Plan, request_tokens: int) -> Forecast | None:
    """Returns None where the model, the GPU or a flag keeps an estimate from meaning anything."""
    workload = memory.workload
    # Quantization on load is known well enough for a forecast, though not for a refusal.
    is_shrunk = workload.opaque == QUANTIZATION_ON_LOAD and not workload.model.quantized
    is_shrunk = is_shrunk and resident.bytes_on_load(workload.flags.quantization) is not None
    if workload.arguments.invalid or (workload.opaque and not is_shrunk):
        return None
    if memory.cache_follows_context:
        return _with_cells(memory, plan, request_tokens)
    return _with_fraction(memory, plan, request_tokens)


def _with_fraction(memory: MemoryModel, plan: Plan, request_tokens: int) -> Forecast | None:
    settings, device = plan.settings, memory.device
    estimate, token_bytes = memory.estimate(settings), memory.token_bytes(settings)
    if not (estimate and device and token_bytes and estimate.weights_bytes):
        return None
    cache = CacheSize(memory, trusts_estimate=True)
    cache_bytes, longest = max(cache.size_bytes(settings) or 0, 0), cache.context(settings) or 0
    asked = (plan.wanted_context if settings.context in (None, AUTO) else settings.context) or 0
    context = min(asked or longest, longest)
    overhead = estimate.runtime_bytes + estimate.inside_bytes + estimate.outside_bytes
    overhead += cache_bytes / estimate.cache_share - cache_bytes
    must_hold_all = memory.refuses_long_context and settings.context != AUTO
    fits = (
        context >= max(plan.min_context, asked * must_hold_all)
        and asked <= (memory.context_limit() or asked)
        and (settings.fraction or 0) <= estimate.highest_fraction
        and estimate.weights_bytes + cache_bytes + overhead <= device.free_bytes
        and not memory.refuses_seqs(settings, cache_bytes)
    )

    def request_bytes(tokens: int) -> float:
        return memory.request_bytes(settings, max(tokens, 1)) or 1

    def tokens(size_bytes: float) -> int:
        size_bytes = min(max(size_bytes, 0), estimate.cache_cap_bytes)
        return memory.logged_tokens(settings, size_bytes, max(context or asked, 1))

    if settings.pool_bytes is None:  # a cap on tokens hides the error, as far as it reaches
        uncapped = max(estimate.cache_bytes(settings.fraction or 0), cache_bytes)
        spread = costs.likely_error_bytes(memory, estimate, uncapped)
    else:
        uncapped, spread = cache_bytes, costs.layout_error(memory) * cache_bytes
    seqs_limit = memory.seqs_limit(settings, cache_bytes)
    slots = settings.seqs if seqs_limit is None else min(settings.seqs, seqs_limit)
    return Forecast(
        fits,
        context,
        tokens(cache_bytes),
        estimate.weights_bytes,
        cache_bytes,
        overhead,
        min(cache_bytes / request_bytes(context), math.inf if seqs_limit is None else seqs_limit),
        min(cache_bytes / request_bytes(min(request_tokens, context)), slots),
        cache_tokens_range=(tokens(uncapped - spread), tokens(uncapped + spread)),
        seqs_limit=seqs_limit,
    )


def _with_cells(memory: MemoryModel, plan: Plan, request_tokens: int) -> Forecast | None:
    settings = context_solver.after_own_fit(memory, plan.changes)
    estimate, shape = memory.estimate(settings), memory.workload.model.shape
    if not (estimate and shape and settings.context and settings.cells):
        return None
    layers = shape.layers + 1
    placed = layers if settings.gpu_layers is None else settings.gpu_layers
    has_room = context_solver.needed_bytes(estimate) <= estimate.base_bytes
    return Forecast(
        has_room and settings.context >= plan.min_context,
        settings.context,
        settings.cells,
        estimate.weights_bytes or 0,
        estimate.cache_cap_bytes,
        estimate.runtime_bytes + estimate.inside_bytes,
        settings.cells / settings.context,
        min(settings.cells / min(request_tokens, settings.context), settings.seqs),
        Measurements(gpu_layers=placed, all_layers=layers),
        (settings.cells, settings.cells),
    )
