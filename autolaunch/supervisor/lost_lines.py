"""Names the cause of a death at start-up, for an engine that may die before its log is written."""

import signal
from dataclasses import replace

from autolaunch.core.failure import Failure
from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import Changes
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.host.memory import cpu_device
from autolaunch.planning.context_solver import after_own_fit, known_estimate, needed_bytes

_SEGFAULTS = (-signal.SIGSEGV, 128 + signal.SIGSEGV)


def explain(unknown: Failure, memory: MemoryModel, changes: Changes, status: int | None) -> Failure:
    """A buffer that cannot be allocated ends in a segfault, but so do some flags.

    Unless the estimate tells them apart, the attempt is repeated, and may keep its last lines.
    """
    # With no GPU in sight, the line that says that it runs on the CPU may be among those lost.
    device = memory.device or cpu_device()
    memory = replace(memory.on(device), workload=replace(memory.workload, cpu_build=device.is_cpu))
    estimate = known_estimate(memory, after_own_fit(memory, changes))
    if estimate and device.is_cpu:
        estimate = estimate._replace(weights_bytes=0)  # they are mapped
    if status not in _SEGFAULTS or not estimate or needed_bytes(estimate) <= estimate.base_bytes:
        return replace(unknown, transient=True)
    needed, room = needed_bytes(estimate), estimate.base_bytes
    cause = "oom_kv_alloc" if needed - estimate.inside_bytes > room else "oom_graph"
    numbers = Measurements(others={"estimated_bytes": needed, "room_bytes": room})
    return replace(unknown, cause=cause, numbers=numbers)
