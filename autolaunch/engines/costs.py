"""Memory that any PyTorch engine pays. docs/benchmarks.md says where constants were measured."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autolaunch.core.hardware import Device
from autolaunch.core.settings import Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.models.shape import Model, Shape

if TYPE_CHECKING:
    from autolaunch.engines.memory_model import MemoryModel


@dataclass
class Constants:
    """Fitted to published start-up logs; scripts/calibrate fits them again."""

    sort_sampler_bytes: float = 38.9
    """Per sequence and vocabulary entry, in vLLM's dummy sampler run, before 0.17."""
    sampler_bytes: float = 15.4
    """The same since top-k needs no sort."""
    compile_peak: float = 1.0
    """A cold torch.compile holds this many copies of the embedding table at its peak."""
    non_torch_share: float = 0.003
    """Of the card, per rank: kernels, cuBLAS workspaces and NCCL's buffers for each peer."""
    graph_mib: float = 0.25
    """Per layer and captured size."""
    context_share: float = 0.0055
    """Of the card, above 0.1 GiB: the CUDA context grows with the number of SMs."""


FITTED = Constants()
# Norms, rotary tables and padding are not divided among ranks: 0.1% to 3% in published logs.
_SHARDING_LOSS = 0.01
_QUANTIZATION_LOSS = 0.015
_ENCODER_PEAK_BYTES = 1.5 * GIB
_ENCODER_SHARE = 0.2  # of the weights: Qwen2.5-VL-3B's encoder has 0.67 of its 3.75 billion


def runtime_bytes(device: Device, ranks: int) -> float:
    if device.is_cpu:
        return 0
    context = min(0.1 * GIB + FITTED.context_share * device.total_bytes, 0.6 * GIB)
    return context + (min(0.009 * device.total_bytes, GIB) if ranks > 1 else 0)


def element_bytes(memory: "MemoryModel") -> int:
    """A float32 checkpoint is served in 16 bits unless the command asks for more."""
    return 4 if memory.workload.flags.dtype in ("float", "float32") else 2


def cache_element_bytes(memory: "MemoryModel", settings: Settings) -> float:
    name = settings.kv_dtype or "auto"
    if name == "auto" and memory.chooses_fp8_cache:
        return 1
    if bits := re.search(r"(?:fp|int)([2-7])|([2-7])bit", name):
        return int(bits[1] or bits[2]) / 8 + 1 / 16  # with one FP8 scale per 16 values
    return 1 if "8" in name else element_bytes(memory)


def cache_groups(memory: "MemoryModel", settings: Settings) -> list[tuple[float, int | None]]:
    """Returns the bytes per token and the window, for each kind of layer on the fullest rank."""
    shape, draft = memory.workload.model.shape, memory.workload.draft
    assert shape
    width = cache_element_bytes(memory, settings)
    stage = math.ceil(shape.layers / memory.pp) / shape.layers
    groups = [(g.token_bytes(memory.head_ranks, width) * stage, g.window) for g in shape.attention]
    if draft and draft.shape:
        groups += [(g.token_bytes(memory.head_ranks, width), None) for g in draft.shape.attention]
    elif memory.workload.flags.speculative and shape.predictor_layers:
        first = shape.attention[0]
        groups.append((groups[0][0] / stage / first.count * shape.predictor_layers, None))
    return groups


def embedding_bytes(memory: "MemoryModel") -> float:
    shape = memory.workload.model.shape
    return shape.vocab * shape.hidden * element_bytes(memory) / memory.tp if shape else 0


def weights_bytes(
    memory: "MemoryModel", settings: Settings, expert_ranks: int | None = None
) -> float | None:
    """Returns the fullest rank's share. Experts may be divided among more ranks than attention."""
    model, shape = memory.workload.model, memory.workload.model.shape
    total = _loaded_bytes(memory, model)
    if total is None:
        return None
    tables = embedding_bytes(memory) * memory.tp * (1 if shape and shape.tied else 2)
    body = max(total - tables, 0)
    if shape and not memory.workload.flags.speculative:
        body *= shape.layers / (shape.layers + shape.predictor_layers)
    if settings.quantization == "fp8" and not model.quantized:
        body /= element_bytes(memory)
    elif model.quantized:
        body *= 1 + _QUANTIZATION_LOSS
    experts = body * shape.expert_share if shape else 0
    layers = shape.layers if shape else memory.pp
    stage = math.ceil(layers / memory.pp) / layers
    rank = (experts / (expert_ranks or memory.tp) + (body - experts) / memory.head_ranks) * stage
    rank += min(tables, total) / memory.tp if memory.pp == 1 else embedding_bytes(memory)
    draft = memory.workload.draft and _loaded_bytes(memory, memory.workload.draft)
    rank += ((draft or 0) + _lora_bytes(memory, shape)) / memory.tp
    return rank * (1 + _SHARDING_LOSS * (memory.tp > 1))


def prefill_bytes(memory: "MemoryModel", settings: Settings) -> float:
    """Counts the MLP's gate, up and product, four hidden states, and one more for each expert."""
    shape = memory.workload.model.shape
    if shape is None:
        return settings.batch_tokens * 128 * 1024
    columns = 3 * shape.mlp_width / memory.tp + (4 + shape.active_experts) * shape.hidden
    text_only = memory.workload.flags.text_only or settings.media
    encoder = _ENCODER_PEAK_BYTES if memory.workload.model.multimodal and not text_only else 0
    return max(settings.batch_tokens * columns * element_bytes(memory), encoder)


def graph_bytes(memory: "MemoryModel", settings: Settings) -> float:
    if settings.eager or memory.workload.on_cpu:
        return 0
    size = settings.graph_size
    sizes = 3 + min(size, 256) // 8 + max(size - 256, 0) // 16
    layers = memory.workload.model.shape.layers / memory.pp if memory.workload.model.shape else 40
    return sizes * layers * FITTED.graph_mib * MIB


def error_bytes(memory: "MemoryModel", weights: float | None, overhead: float) -> float:
    """Returns how far the KV cache may be from its estimate, in either direction."""
    device, model, flags = memory.device, memory.workload.model, memory.workload.flags
    assert device
    if device.is_cpu or weights is None or memory.workload.opaque or not memory.understood:
        return math.inf
    shape = model.shape
    plain = shape and not (
        shape.expert_share or shape.state_bytes or model.multimodal or model.quantized
    )
    extras = flags.speculative or flags.lora or memory.workload.draft
    spread = (0.01 if plain else 0.04) + (0.05 if extras else 0)
    if model.multimodal and (flags.text_only or flags.media):
        spread += _ENCODER_SHARE  # an encoder that may get no input is not loaded
    if model.stored_dtype is None and not model.quantized:
        spread += 0.5  # the files may hold float32, which is served in half the size
    # On unified memory the engine may count page cache as used.
    share = 0.1 if device.unified else 0.01
    return 0.2 * GIB + share * device.total_bytes + 0.5 * overhead + spread * weights


def _loaded_bytes(memory: "MemoryModel", model: Model) -> float | None:
    if model.weights_bytes is None or model.quantized:
        return model.weights_bytes
    stored = 4 if model.stored_dtype == "float32" else 2
    return model.weights_bytes * element_bytes(memory) / stored


def _lora_bytes(memory: "MemoryModel", shape: Shape | None) -> float:
    """Every slot holds both factors of each of a layer's seven projections."""
    flags = memory.workload.flags
    if shape is None or not (flags.lora or flags.lora_paths):
        return 0
    slots = flags.lora_slots or int(memory.default("lora_slots"))
    return 2 * slots * flags.lora_rank * shape.layers * (10 * shape.hidden + 3 * shape.mlp_width)
