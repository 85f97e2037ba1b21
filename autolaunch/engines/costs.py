"""Memory that any PyTorch engine pays. docs/benchmarks.md says where each constant was measured."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autolaunch.core.settings import Device, Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.models.shape import Model, Shape

if TYPE_CHECKING:
    from autolaunch.engines.engine import Engine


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


def element_bytes(engine: "Engine") -> int:
    """A float32 checkpoint is served in 16 bits unless the command asks for more."""
    return 4 if engine.typed.get("dtype") in ("float", "float32") else 2


def cache_element_bytes(engine: "Engine", settings: Settings) -> float:
    name = settings.kv_dtype or "auto"
    if name == "auto" and engine.chooses_fp8_cache:
        return 1
    if bits := re.search(r"(?:fp|int)([2-7])|([2-7])bit", name):
        return int(bits[1] or bits[2]) / 8 + 1 / 16  # with one FP8 scale per 16 values
    return 1 if "8" in name else element_bytes(engine)


def cache_groups(engine: "Engine", settings: Settings) -> list[tuple[float, int | None]]:
    """Bytes per token and the window, for each kind of layer on the fullest rank."""
    shape = engine.model.shape
    assert shape
    width = cache_element_bytes(engine, settings)
    stage = math.ceil(shape.layers / engine.pp) / shape.layers
    groups = [(g.token_bytes(engine.head_ranks, width) * stage, g.window) for g in shape.attention]
    if engine.draft and engine.draft.shape:
        groups += [
            (g.token_bytes(engine.head_ranks, width), None) for g in engine.draft.shape.attention
        ]
    elif "speculative" in engine.typed and shape.predictor_layers:
        first = shape.attention[0]
        groups.append((groups[0][0] / stage / first.count * shape.predictor_layers, None))
    return groups


def embedding_bytes(engine: "Engine") -> float:
    shape = engine.model.shape
    return shape.vocab * shape.hidden * element_bytes(engine) / engine.tp if shape else 0


def weights_bytes(
    engine: "Engine", settings: Settings, expert_ranks: int | None = None
) -> float | None:
    """On the fullest rank. Experts may be divided among more ranks than attention is."""
    model, shape = engine.model, engine.model.shape
    total = _loaded_bytes(engine, model)
    if total is None:
        return None
    tables = embedding_bytes(engine) * engine.tp * (1 if shape and shape.tied else 2)
    body = max(total - tables, 0)
    if shape and "speculative" not in engine.typed:
        body *= shape.layers / (shape.layers + shape.predictor_layers)
    if settings.quantization == "fp8" and not model.quantized:
        body /= element_bytes(engine)
    elif model.quantized:
        body *= 1 + _QUANTIZATION_LOSS
    experts = body * shape.expert_share if shape else 0
    layers = shape.layers if shape else engine.pp
    stage = math.ceil(layers / engine.pp) / layers
    rank = (experts / (expert_ranks or engine.tp) + (body - experts) / engine.head_ranks) * stage
    rank += min(tables, total) / engine.tp if engine.pp == 1 else embedding_bytes(engine)
    draft = engine.draft and _loaded_bytes(engine, engine.draft)
    rank += ((draft or 0) + _lora_bytes(engine, shape)) / engine.tp
    return rank * (1 + _SHARDING_LOSS * (engine.tp > 1))


def prefill_bytes(engine: "Engine", settings: Settings) -> float:
    """The MLP's gate, up and product, four copies of the hidden state, and one per expert."""
    shape = engine.model.shape
    if shape is None:
        return settings.batch_tokens * 128 * 1024
    columns = 3 * shape.mlp_width / engine.tp + (4 + shape.active_experts) * shape.hidden
    text_only = engine.typed.get("text_only") or settings.media
    encoder = _ENCODER_PEAK_BYTES if engine.model.multimodal and not text_only else 0
    return max(settings.batch_tokens * columns * element_bytes(engine), encoder)


def graph_bytes(engine: "Engine", settings: Settings) -> float:
    if settings.eager or engine.on_cpu:
        return 0
    size = settings.graph_size
    sizes = 3 + min(size, 256) // 8 + max(size - 256, 0) // 16
    layers = engine.model.shape.layers / engine.pp if engine.model.shape else 40
    return sizes * layers * FITTED.graph_mib * MIB


def error_bytes(engine: "Engine", weights: float | None, overhead: float) -> float:
    """How far the pool may be from its estimate, either way."""
    device, model = engine.device, engine.model
    assert device
    if device.is_cpu or weights is None or engine.opaque() or not engine.understood:
        return math.inf
    shape = model.shape
    plain = shape and not (
        shape.expert_share or shape.state_bytes or model.multimodal or model.quantized
    )
    extras = "speculative" in engine.typed or engine.typed.get("lora") or engine.draft
    spread = (0.01 if plain else 0.04) + (0.05 if extras else 0)
    if model.multimodal and (engine.typed.get("text_only") or engine.typed.get("media")):
        spread += _ENCODER_SHARE  # an encoder that may get no input is not loaded
    if model.stored_dtype is None and not model.quantized:
        spread += 0.5  # the files may hold float32, which is served in half the size
    # On unified memory the engine may count page cache as used.
    share = 0.1 if device.unified else 0.01
    return 0.2 * GIB + share * device.total_bytes + 0.5 * overhead + spread * weights


def _loaded_bytes(engine: "Engine", model: Model) -> float | None:
    if model.weights_bytes is None or model.quantized:
        return model.weights_bytes
    stored = 4 if model.stored_dtype == "float32" else 2
    return model.weights_bytes * element_bytes(engine) / stored


def _lora_bytes(engine: "Engine", shape: Shape | None) -> float:
    """Every slot holds both factors of each of a layer's seven projections."""
    if shape is None or not (engine.typed.get("lora") or engine.typed.get("lora_paths")):
        return 0
    slots = int(engine.typed.get("lora_slots", engine.default("lora_slots")))
    rank = int(engine.typed.get("lora_rank", 16))
    return 2 * slots * rank * shape.layers * (10 * shape.hidden + 3 * shape.mlp_width)
