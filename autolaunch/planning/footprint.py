"""How much memory an engine is expected to hold under given settings."""

from autolaunch.core.settings import Settings
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning import context_solver
from autolaunch.planning.cache_size import CacheSize


def footprint_bytes(memory: MemoryModel, settings: Settings) -> float | None:
    """Returns the figure for the whole of `memory.device`, or None if nothing is known of it."""
    if (estimate := memory.estimate(settings)) is None:
        return None
    if memory.cache_follows_context:
        return context_solver.needed_bytes(estimate) if estimate.weights_bytes else None
    if settings.pool_bytes is not None:
        budget_bytes = estimate.spent_bytes + settings.pool_bytes
    elif fraction := CacheSize(memory).used_fraction(settings):
        budget_bytes = estimate.budget_bytes(fraction)
    else:
        return None
    return budget_bytes + estimate.runtime_bytes + estimate.outside_bytes
