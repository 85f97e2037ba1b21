"""What follows each cause of a failure. `run` acts on it, and `diagnose` advises from it."""

import enum
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from autolaunch.core.measurements import Measurements
from autolaunch.core.units import GIB

CONTEXT_STEP = 64
OOM_STEP = 0.05
"""This share of the GPU is freed after a failed allocation, which understates the shortfall."""
LEAST_HEADROOM_BYTES = GIB


class Exit(enum.IntEnum):
    OK = 0
    NO = 1
    USAGE = 2
    ENVIRONMENT = 69
    HARDWARE = 74
    TRY_AGAIN = 75
    CANNOT = 78


def bytes_to_free(log: Measurements, step_bytes: float, kv_cache_bytes: float | None) -> float:
    """The KV cache may be all the context that there is, so a guess takes at most half of it."""
    if kv_cache_bytes and kv_cache_bytes > 0:
        step_bytes = min(step_bytes, kv_cache_bytes / 2)
    return max(step_bytes, (log.tried_bytes or 0) - (log.left_bytes or 0) + LEAST_HEADROOM_BYTES)


def round_fraction_down(fraction: float, places: int = 2) -> float:
    places = max(places, 3 if fraction < 0.2 else 2)
    return float(math.floor(fraction * 10**places + 1e-6) / 10**places)


def _context_that_fits(log: Measurements) -> Mapping[str, float]:
    if log.fits_context is not None:
        return {"context": log.fits_context}
    if not (log.needed_bytes and log.failed_context and log.pool_bytes is not None):
        return {}
    tokens = 0.99 * log.failed_context * log.pool_bytes / log.needed_bytes  # both are rounded
    return {"context": tokens // CONTEXT_STEP * CONTEXT_STEP}


def _fraction_that_is_free(log: Measurements) -> Mapping[str, float]:
    if not (log.free_bytes and log.total_bytes and log.free_bytes > LEAST_HEADROOM_BYTES):
        return {}
    share = (log.free_bytes - LEAST_HEADROOM_BYTES) / log.total_bytes
    return {"fraction": round_fraction_down(min(share, 1))}


def _fraction_after_oom(log: Measurements) -> Mapping[str, float]:
    total = log.total_bytes or log.base_bytes
    step = bytes_to_free(log, OOM_STEP * total, log.pool_bytes) / total if total else OOM_STEP
    fraction = min(log.fraction or 0, 1) - step
    return {"fraction": round_fraction_down(fraction)} if fraction > OOM_STEP else {}


class Cause(NamedTuple):
    summary: str
    family: str | None = None
    exit_code: Exit = Exit.CANNOT
    retries: int = 2
    """How often the same command is tried again, after a failure that may pass by itself."""
    logged_limits: Callable[[Measurements], Mapping[str, float]] = lambda log: {}
    """Gives the highest values of settings that the log alone shows can work."""
    smaller_cache_helps: bool = False
    """A smaller KV cache leaves more room, provided that it was allocated before the failure."""
    cured_by: tuple[str, ...] = ()
    """The other settings that can cure it, when they are reduced."""
    steps: tuple[tuple[str, ...], ...] = ()
    """The settings that are reduced after its first occurrence, after its second, and so on."""
    divisor: int = 4
    purpose: str = "to leave the KV cache enough memory for the context"
    """The reason that is printed beside such a reduction."""


_memory = partial(Cause, family="memory")
_environment = partial(Cause, family="environment", exit_code=Exit.ENVIRONMENT)

CAUSES = {
    "context_exceeds_kv": _memory(
        "the context does not fit the KV cache", logged_limits=_context_that_fits
    ),
    "context_exceeds_model": _memory(
        "the context is above the model's limit",
        logged_limits=lambda log: {"context": log.context_limit} if log.context_limit else {},
    ),
    "no_kv_memory": _memory("no memory is left for the KV cache"),
    "free_memory_short": _memory(
        "too little memory is free", exit_code=Exit.TRY_AGAIN, logged_limits=_fraction_that_is_free
    ),
    "oom_weights": _memory("out of memory for the weights", cured_by=("quantization",)),
    "oom_profile": _memory(
        "out of memory in profiling or warm-up",
        smaller_cache_helps=True,
        cured_by=("batch_tokens", "seqs", "media", "chunked_prefill", "quantization"),
        steps=((), ("batch_tokens", "seqs")),
        purpose="for a smaller activation peak",
    ),
    "oom_kv_alloc": _memory(
        "out of memory allocating the KV cache",
        logged_limits=_fraction_after_oom,
        smaller_cache_helps=True,
        cured_by=("pool_bytes",),
        purpose="for a KV cache that can be allocated",
    ),
    "oom_graph": _memory(
        "out of memory in CUDA graph capture",
        logged_limits=_fraction_after_oom,
        smaller_cache_helps=True,
        cured_by=("graph_size", "eager", "seqs", "pool_bytes"),
        steps=((), ("graph_size",), ("graph_size",), ("eager",)),
        purpose="so that CUDA graph capture fits",
    ),
    "oom_serving": _memory(
        "out of memory on a request",
        logged_limits=_fraction_after_oom,
        smaller_cache_helps=True,
        cured_by=("batch_tokens", "seqs", "chunked_prefill", "pool_bytes"),
        steps=(("batch_tokens",), ("batch_tokens", "seqs")),
        divisor=2,
        purpose="for a smaller activation peak on long prompts",
    ),
    "pool_exhausted": _memory(
        "the KV cache ran out under load",
        cured_by=("batch_tokens", "seqs"),
        steps=(("batch_tokens", "seqs"),),
        divisor=2,
        purpose="so that the running requests fit the KV cache",
    ),
    "seqs_exceed_cache": _memory(
        "more sequences than the state cache holds",
        logged_limits=lambda log: {} if log.seqs_limit is None else {"seqs": log.seqs_limit},
        cured_by=("seqs",),
        steps=(("seqs",),),
        purpose="so that the state cache holds them all",
    ),
    "host_oom": _memory(
        "out of host memory, or killed",
        exit_code=Exit.TRY_AGAIN,
        smaller_cache_helps=True,
        cured_by=("compile_jobs", "pool_bytes"),
        purpose="to use less host memory",
    ),
    "no_device": _environment("no usable GPU"),
    "driver_mismatch": _environment("the driver does not match the engine's build"),
    "toolchain": _environment("a program, library or package is missing or broken"),
    "nccl": _environment("the ranks cannot communicate"),
    "shm": _environment("too little shared memory"),
    "model_load": _environment("the model cannot be loaded"),
    "unsupported": _environment(
        "not supported by this engine or GPU", exit_code=Exit.CANNOT, retries=1
    ),
    "proxy": _environment("an HTTP proxy is in the way"),
    "compile_cache": _environment("a cache of compiled kernels cannot be used"),
    "port_in_use": _environment("the address is in use"),
    "bad_arguments": _environment("the engine rejects its arguments", exit_code=Exit.CANNOT),
    "bad_output": Cause("the model's output is degenerate"),
    "hardware": Cause("a hardware fault", "hardware", Exit.HARDWARE),
    "hang": Cause("the engine hangs", exit_code=Exit.TRY_AGAIN, retries=1),
    "unknown": Cause("the engine failed for no known reason", exit_code=Exit.TRY_AGAIN),
}
