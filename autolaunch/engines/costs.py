"""Memory that any PyTorch engine pays. docs/benchmarks.md says where constants were measured."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autolaunch.core.hardware import Device
from autolaunch.core.settings import Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.engines import arguments

if TYPE_CHECKING:
    from autolaunch.engines.memory_model import Estimate, MemoryModel
    from autolaunch.engines.resident import Weights


@dataclass
class Constants:
    """Fitted to published start-up logs; scripts/calibrate fits them again."""

    sampler_bytes: float = 16.0
    """Per sequence and vocabulary entry, in the dummy sampler run of vLLM's first model runner."""
    kept_compile_share: float = 0.15
    """How often the second model runner keeps the memory of a dense model's compilation."""
    encoder_peak_gib: float = 1.9
    """The profile runs a vision encoder on the largest input that the processor allows."""
    non_torch_share: float = 0.002
    """Of the card: kernels and cuBLAS workspaces."""
    peer_share: float = 0.0013
    """Of the card, for each other rank: the buffers of NCCL and of the fused all-reduce."""
    graph_mib: float = 0.3
    """What vLLM sets aside for CUDA graphs, per layer and captured size."""
    large_graph_mib: float = 0.67
    """The same on cards of 70 GiB and more, from Hopper on."""
    latent_graph_factor: float = 2.4
    """vLLM reckons this many times as much for the graphs of dense MLA."""
    repacking_share: float = 0.0013
    """Quantized weights grow by this much when they are repacked for their kernels."""
    range_factor: float = 0.82
    """It scales the range until that holds nine in ten of the left-out start-ups."""


FITTED = Constants()
CAPTURED_GRAPH_MIB = 0.25  # per layer and captured size, in logs of vLLM 0.29 to 0.34
# Of the card, above 0.1 GiB: the CUDA context grows with the number of SMs. Logs of an H100 show
# 0.52 GiB in use before anything is loaded.
_CONTEXT_SHARE = 0.0055
# The kernels for quantized experts differ by about this much in their padding and workspace.
_EXPERT_KERNEL_BYTES = 2 * GIB
_ENCODER_SHARE = 0.2  # of the weights: Qwen2.5-VL-3B's encoder has 0.67 of its 3.75 billion


def runtime_bytes(device: Device, ranks: int) -> float:
    if device.is_cpu:
        return 0
    context = min(0.1 * GIB + _CONTEXT_SHARE * device.total_bytes, 0.6 * GIB)
    return context + (min(0.009 * device.total_bytes, GIB) if ranks > 1 else 0)


def element_bytes(memory: "MemoryModel") -> int:
    """A float32 checkpoint is served in 16 bits unless the command asks for more."""
    return 4 if memory.workload.flags.dtype in ("float", "float32") else 2


def cache_element_bytes(memory: "MemoryModel", settings: Settings) -> float:
    name = settings.kv_dtype or "auto"
    if name == "auto" and memory.chooses_fp8_cache:
        return 1
    if pair := re.search(r"k(\d)v(\d)", name):
        return (int(pair[1]) + int(pair[2])) / 16 + 1 / 64  # TurboQuant adds a few bytes a head
    if bits := re.search(r"(?:fp|int)([2-7])|([2-7])bit", name):
        return int(bits[1] or bits[2]) / 8 + (1 / 16 if "fp" in name else 1 / 64)
    return 1 if "8" in name else element_bytes(memory)


def embedding_bytes(memory: "MemoryModel") -> float:
    shape = memory.workload.model.shape
    return shape.vocab * shape.hidden * element_bytes(memory) / memory.tp if shape else 0


def prefill_bytes(memory: "MemoryModel", settings: Settings) -> float:
    """Counts the MLP's gate, up and product, four hidden states, and one more for each expert."""
    shape = memory.workload.model.shape
    if shape is None:
        return settings.batch_tokens * 128 * 1024
    routed = shape.experts.active * shape.experts.inputs * memory.expert_ranks / memory.tp
    columns = 3 * shape.mlp_width / memory.tp + 4 * shape.streams * shape.hidden + routed
    # Without video, the largest input is one image.
    is_small = settings.media and arguments.as_object(settings.media).get("video") == 0
    runs_encoder = memory.workload.model.multimodal and memory.loads_encoder and not is_small
    encoder = FITTED.encoder_peak_gib * GIB * runs_encoder
    return max(settings.batch_tokens * columns * element_bytes(memory), encoder)


def graph_bytes(memory: "MemoryModel", settings: Settings) -> float:
    if settings.eager or memory.workload.on_cpu:
        return 0
    size, shape = settings.graph_size, memory.workload.model.shape
    sizes = 3 + min(size, 256) // 8 + max(size - 256, 0) // 16
    return sizes * (shape.layers / memory.pp if shape else 40) * memory.graph_mib * MIB


def error_bytes(memory: "MemoryModel", weights: "Weights | None", overhead: float) -> float:
    """Returns how far the KV cache can be from its estimate at worst, in either direction."""
    device, model, flags = memory.device, memory.workload.model, memory.workload.flags
    assert device
    if device.is_cpu or weights is None or memory.workload.opaque or not memory.understood:
        return math.inf
    shape = model.shape
    plain = shape and not (
        shape.experts.total or shape.state_bytes or model.multimodal or model.quantized
    )
    extras = flags.speculative or flags.lora or memory.workload.draft
    spread = (0.01 if plain else 0.04) + (0.05 if extras else 0)
    if model.multimodal and (flags.text_only or flags.media):
        spread += _ENCODER_SHARE  # an encoder that may get no input is not loaded
    if model.stored_dtype is None and not model.quantized:
        spread += 0.5  # the files may hold float32, which is served in half the size
    # On unified memory the engine may count page cache as used.
    share = 0.1 if device.unified else 0.01
    in_weights = spread * weights.total + weights.widened
    return 0.2 * GIB + share * device.total_bytes + 0.5 * overhead + in_weights


def likely_error_bytes(memory: "MemoryModel", estimate: "Estimate", cache_bytes: float) -> float:
    """Returns how far the KV cache is from its estimate at most, nine times in ten.

    Each part of the estimate errs by a share of itself, and the parts err independently.
    """
    workload, device = memory.workload, memory.device
    assert device
    # Without a version, the defaults and the profile's peak may be those of another release.
    overhead = (0.5 if workload.version else 1) * (estimate.inside_bytes + estimate.runtime_bytes)
    weights = (0.04 if workload.model.quantized else 0.01) * (estimate.weights_bytes or 0)
    others = 0.05 * device.total_bytes * device.is_host_memory
    shape = workload.model.shape
    kernels = _EXPERT_KERNEL_BYTES * bool(
        shape and shape.experts.total and workload.model.quantized
    )
    in_budget = math.hypot(overhead, weights, others, kernels) * estimate.cache_share
    return FITTED.range_factor * math.hypot(in_budget, layout_error(memory) * cache_bytes)


def layout_error(memory: "MemoryModel") -> float:
    """Returns the share by which the tokens in a KV cache of a known size may be misjudged."""
    shape = memory.workload.model.shape
    error = 0.01 + 0.05 * bool(memory.workload.flags.speculative)
    return error + 0.2 * bool(shape and shape.is_compressed) + 0.25 * (not memory.knows_family)
