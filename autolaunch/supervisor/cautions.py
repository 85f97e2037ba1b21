"""What an operator should know of a server that passed, and of other processes on its GPUs."""

from collections.abc import Iterator, Sequence

import psutil

from autolaunch.core.hardware import Gpu
from autolaunch.core.units import GIB, size
from autolaunch.host import namespaces
from autolaunch.planning.cache_size import CacheSize
from autolaunch.planning.evidence import DRIFT_BYTES
from autolaunch.supervisor.launch import Launch

_FAR_BELOW = 0.8


def cautions(launch: Launch, check: str, headroom_bytes: int | None) -> Iterator[str]:
    memory, settings = launch.known.inputs.memory, launch.plan.settings
    reserve_bytes = launch.known.inputs.limits.reserve_bytes or 0
    if headroom_bytes is not None and headroom_bytes < reserve_bytes - DRIFT_BYTES:
        yield f"only {size(headroom_bytes)} of the GPU is free, which is less than --reserve"
    elif headroom_bytes is not None and headroom_bytes < GIB and check in ("prefill", "full"):
        yield f"only {size(headroom_bytes)} of the GPU is free after the probe; a peak may fail"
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


def holders(gpus: Sequence[Gpu]) -> Iterator[str]:
    for gpu in gpus:
        if (held := gpu.total_bytes - gpu.free_bytes) > DRIFT_BYTES:
            by = ", ".join(f"pid {pid}{_name(pid)} {size(n)}" for pid, n in gpu.holders)
            yield f"{size(held)} of GPU {gpu.index} ({by or 'by no process that is visible here'})"


def _name(pid: int) -> str:
    name = namespaces.gpu_holder_name(pid)
    return f" [{name}]" if name else ""
