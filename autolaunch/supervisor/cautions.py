"""What an operator should know of a server that passed, and of other processes on its GPUs."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import psutil

from autolaunch.core.failure import Failure
from autolaunch.core.hardware import Gpu
from autolaunch.core.units import GIB, size
from autolaunch.host import gpus, namespaces
from autolaunch.planning.cache_size import CacheSize
from autolaunch.planning.evidence import DRIFT_BYTES, Attempt
from autolaunch.planning.inputs import Inputs
from autolaunch.supervisor.knowledge import Knowledge

if TYPE_CHECKING:  # `plan` uses this module too, and starts no process
    from autolaunch.supervisor.launch import Launch

_FAR_BELOW = 0.8


def cautions(launch: "Launch", check: str, headroom_bytes: int | None) -> Iterator[str]:
    memory, settings = launch.known.inputs.memory, launch.plan.settings
    reserve_bytes = launch.known.inputs.limits.reserve_bytes or 0
    if headroom_bytes is not None and headroom_bytes < reserve_bytes - DRIFT_BYTES:
        yield f"only {size(headroom_bytes)} of the GPU is free, which is less than --reserve"
    elif headroom_bytes is not None and headroom_bytes < GIB and check in ("prefill", "full"):
        yield f"only {size(headroom_bytes)} of the GPU is free after the probe; a peak may fail"
    yield from beside_others(launch.known.inputs, headroom_bytes)
    is_short = (launch.attempt.context or 0) < (launch.plan.wanted_context or 0)
    is_shared = any(holders(launch.plan.placement.cards))
    if is_short or is_shared or launch.plan.edits or memory.cache_follows_context:
        yield from idle_gpus(launch.known, [launch.attempt], None)
    planned = CacheSize(memory).size_bytes(settings)
    measured = memory.measured_cache_bytes(settings, launch.attempt.measured)
    if not (planned and measured and measured < _FAR_BELOW * planned - GIB / 2):
        return
    words = f"the KV cache has {size(measured)}, where about {size(planned)} was planned"
    cached = psutil.virtual_memory().cached
    if memory.device and memory.device.unified and cached > (planned - measured) / 2:
        words += (
            f": CUDA counts the {size(cached)} of page cache as used on unified memory. "
            "As root, `sync; echo 3 > /proc/sys/vm/drop_caches` before the start frees it"
        )
    yield words


def beside_others(inputs: Inputs, headroom_bytes: float | None) -> list[str]:
    """The user who gives --memory or --reserve has already said what to leave them."""
    held = list(holders([card for card in inputs.placement.cards if not card.unified]))
    if not held or headroom_bytes is None or inputs.limits.limits_memory:
        return []
    return [
        f"other processes hold {'; '.join(held)}, and beside this server they have "
        f"{size(max(headroom_bytes, 0))} of room left. --reserve SIZE leaves them more"
    ]


def idle_gpus(known: Knowledge, evidence: Sequence[Attempt], failure: Failure | None) -> list[str]:
    """Returns at most one piece of advice. On a machine with one GPU, nothing more is imported."""
    inputs = known.inputs
    may_be_hidden = inputs.workload.command.env.keys() & gpus.SELECTORS
    has_more = len(inputs.machine.cards or ()) > 1 or may_be_hidden
    if known.options.choose_gpus or not (inputs.placement.cards and has_more):
        return []
    from autolaunch.supervisor.idle_gpus import advice

    return list(filter(None, [advice(known, evidence, failure)]))


def holders(cards: Sequence[Gpu]) -> Iterator[str]:
    for gpu in cards:
        if (held := gpu.total_bytes - gpu.free_bytes) > DRIFT_BYTES:
            by = ", ".join(f"pid {pid}{_name(pid)} {size(n)}" for pid, n in gpu.holders)
            yield f"{size(held)} of GPU {gpu.index} ({by or 'by no process that is visible here'})"


def _name(pid: int) -> str:
    name = namespaces.gpu_holder_name(pid)
    return f" [{name}]" if name else ""
