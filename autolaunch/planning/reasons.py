"""Why a setting was changed, in words."""

import math

from autolaunch.core.settings import AUTO, Settings
from autolaunch.core.units import size
from autolaunch.planning.bounds import FOR_THE_POOL
from autolaunch.planning.pool import granted_fraction, leaves_nothing
from autolaunch.planning.problem import Problem

HELD = "what the pool holds"
REMEDIES = {"kv_dtype": "fp8-kv", "quantization": "fp8-weights", "media": "fewer-media"}


def reason(problem: Problem, key: str, settings: Settings) -> str:
    value, old = getattr(settings, key), getattr(problem.typed, key)
    if value == old:
        return "written out, or the engine would move it by itself"
    if key == "fraction":
        return _fraction_reason(problem, settings)
    if key == "context":
        if value == problem.limit:
            return "the model's limit"
        fits = problem.budget.context(settings)
        if value != AUTO:
            return HELD
        if fits is None or fits >= (problem.wanted or math.inf):
            return "in case the pool is too small for the full length"
        return f"the pool holds about {fits:,} tokens"
    if key in REMEDIES:
        return f"as --allow {REMEDIES[key]} permits"
    if key == "pool_bytes":
        return "as --allow more-memory permits" if value > old else "for a pool that fits"
    if problem.bounds.caps.get(key) == value:
        return problem.bounds.reasons[key]
    return FOR_THE_POOL


def _fraction_reason(problem: Problem, settings: Settings) -> str:
    estimate, device = problem.engine.estimate(settings), problem.engine.device
    fraction, pool = settings.fraction or 0, problem.budget.pool_bytes(settings)
    if fraction > (problem.typed.fraction or 1):
        return "for a larger pool" + (f", of about {size(pool)}" if pool and pool > 0 else "")
    if estimate is None or device is None:
        return "leaving more beside the pool"
    if fraction > granted_fraction(problem, settings) - 0.011:
        return "to stay within --memory and --reserve"
    if device.is_cpu and pool and pool > 0:
        return f"for a pool of about {size(pool)}"
    if (device.is_cpu or device.unified) and not problem.bounds.ran_out:
        within = (
            f" and stay within the limit of {size(device.limit_bytes)}"
            if device.limit_bytes
            else ""
        )
        return f"to leave the system a reserve of its {size(device.free_bytes)} available{within}"
    if not (problem.bounds.ran_out or leaves_nothing(problem, problem.typed)):
        return f"since {size(device.free_bytes)} of {size(device.total_bytes)} is free"
    claim = estimate.fixed_bytes + fraction * estimate.base_bytes
    left = device.free_bytes - estimate.runtime_bytes - claim
    return f"leaving {size(left)} for graphs and activations"
