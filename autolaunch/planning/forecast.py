"""What some settings are expected to give: the central estimate, in people's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from autolaunch.core.settings import AUTO, Settings
from autolaunch.engines.engine import Engine
from autolaunch.planning import sizing
from autolaunch.planning.budget import Budget
from autolaunch.planning.evidence import Plan


@dataclass(frozen=True)
class Forecast:
    """For the tightest device."""

    fits: bool
    context: int
    token_bytes: float
    pool_tokens: int
    weights_bytes: float
    pool_bytes: float
    overhead_bytes: float
    """Activations, graphs, the CUDA context and NCCL."""
    full_requests: float
    typical_requests: float
    measured: Mapping[str, float] = field(default_factory=dict)
    """What the engine is expected to log of its own choices."""


def of_plan(engine: Engine, plan: Plan, request_tokens: int) -> Forecast | None:
    if not engine.pool_follows_context:
        return forecast(engine, plan.settings, plan.floor, plan.wanted, request_tokens)
    settings = sizing.self_fitted(engine, plan.values)
    estimate, shape = engine.estimate(settings), engine.model.shape
    if not (estimate and shape and settings.context and settings.cells and engine.predictable):
        return None
    layers, requests = shape.layers + 1, settings.cells / settings.context
    placed = layers if settings.gpu_layers is None else settings.gpu_layers
    return Forecast(
        settings.context >= plan.floor and sizing.needed_bytes(estimate) <= estimate.base_bytes,
        settings.context,
        engine.token_bytes(settings) or 0,
        settings.cells,
        estimate.weights_bytes or 0,
        estimate.pool_cap_bytes,
        estimate.runtime_bytes + estimate.inside_bytes,
        requests,
        min(settings.cells / min(request_tokens, settings.context), settings.seqs),
        {"gpu_layers": placed, "all_layers": layers},
    )


def forecast(
    engine: Engine, settings: Settings, floor: int, wanted: int | None, request_tokens: int
) -> Forecast | None:
    """None where the model, the device or a flag is not understood."""
    estimate, device = engine.estimate(settings), engine.device
    token_bytes = engine.token_bytes(settings)
    if not (estimate and device and token_bytes and estimate.weights_bytes and engine.predictable):
        return None
    budget = Budget(engine, (), trusting=True)
    pool = max(budget.pool_bytes(settings) or 0, 0)
    longest = budget.context(settings) or 0
    asked = wanted if settings.context in (None, AUTO) else settings.context
    context = min(asked or longest, longest)
    overhead = estimate.runtime_bytes + estimate.inside_bytes + estimate.outside_bytes
    overhead += pool / estimate.pool_share - pool
    limit = engine.context_limit()
    must_hold_all = engine.refuses_long_context and settings.context != AUTO
    fits = (
        context >= max(floor, (asked or 0) * must_hold_all)
        and (asked or 0) <= (limit or asked or 0)
        and (settings.fraction or 0) <= estimate.top_fraction
        and estimate.weights_bytes + pool + overhead <= device.free_bytes
    )

    def requests(tokens: int) -> float:
        return pool / (engine.request_bytes(settings, max(tokens, 1)) or pool or 1)

    return Forecast(
        fits,
        context,
        token_bytes,
        int(pool / engine.pooled_token_bytes(settings)),
        estimate.weights_bytes,
        pool,
        overhead,
        requests(context),
        min(requests(min(request_tokens, context)), settings.seqs),
    )
