"""Names the cause of a death at start-up, for an engine that may die before its log is written."""

import signal
from dataclasses import replace

from autolaunch.core.failure import Failure
from autolaunch.core.settings import Values
from autolaunch.engines.engine import Engine
from autolaunch.host import memory
from autolaunch.planning.sizing import known_estimate, needed_bytes, self_fitted

_SEGFAULTS = (-signal.SIGSEGV, 128 + signal.SIGSEGV)


def explain(unknown: Failure, engine: Engine, changes: Values, exit_status: int | None) -> Failure:
    """A buffer that cannot be allocated ends in a segfault, but so do some flags. Unless the
    estimate tells them apart, the same launch is made again: the lines are lost only at times."""
    shortfall = _shortfall(engine, changes) if exit_status in _SEGFAULTS else None
    if shortfall is None:
        return replace(unknown, transient=True)
    cause, needed, room = shortfall
    return replace(unknown, cause=cause, numbers={"estimated_bytes": needed, "room_bytes": room})


def _shortfall(engine: Engine, changes: Values) -> tuple[str, float, float] | None:
    """The first buffer that does not fit, the bytes that all need, and the bytes that there are."""
    # With no GPU in sight, the line that says that it runs on the CPU may be among the lost.
    device = engine.device or memory.cpu_device()
    engine = replace(engine, device=device, cpu_build=device.is_cpu)
    estimate = known_estimate(engine, self_fitted(engine, changes))
    if estimate is None:
        return None
    if device.is_cpu:
        estimate = replace(estimate, weights_bytes=0)  # they are mapped
    needed, room = needed_bytes(estimate), estimate.base_bytes
    if needed <= room:
        return None
    return "oom_kv_alloc" if needed - estimate.inside_bytes > room else "oom_graph", needed, room
