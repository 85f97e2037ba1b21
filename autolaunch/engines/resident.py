"""The weights as they lie on the fullest GPU, which is not always as they lie in the files."""

import math
import re
from typing import TYPE_CHECKING, NamedTuple

from autolaunch.engines import costs
from autolaunch.models.shape import Model, Shape

if TYPE_CHECKING:
    from autolaunch.engines.memory_model import MemoryModel

_FOUR_BIT_BYTES = 17 / 32  # MXFP4's, with one scale for 32. Other formats take up to 18/32.
_ON_LOAD = (
    (re.compile(r"fp4|int4|bitsandbytes"), 18 / 32),
    (re.compile(r"mxfp8"), 33 / 32),
    (re.compile(r"fp8|int8"), 1),
)
# Norms, rotary tables and padding are not divided among ranks: 0.1% to 1% in published logs.
_SHARDING_LOSS = 0.004
# No part that is counted from the config may take more of the files than this.
_LARGEST_SIDE_SHARE = 0.4


class Weights(NamedTuple):
    total: float
    """The others are parts of this. They are what a decode step may read."""
    experts: float = 0
    dense: float = 0
    widened: float = 0
    """What the experts gain where the engine has no kernel for their format."""


def bytes_on_load(quantization: str | None) -> float | None:
    """Returns what this method leaves of a parameter of a 16-bit checkpoint, if that is known."""
    return next((size for name, size in _ON_LOAD if name.search(quantization or "")), None)


def weights(memory: "MemoryModel", quantization: str | None) -> Weights | None:
    model, draft = memory.workload.model, memory.workload.draft
    if (total := _loaded_bytes(memory, model)) is None:
        return None
    added = ((draft and _loaded_bytes(memory, draft)) or 0) / memory.tp
    shrink = (not model.quantized and bytes_on_load(quantization)) or costs.element_bytes(memory)
    shrink /= costs.element_bytes(memory)
    if (shape := model.shape) is None:
        return Weights(total * shrink / memory.tp / memory.pp + added)
    counted, table = shape.parameters, costs.embedding_bytes(memory)
    tables = min(table * memory.tp * (1 if shape.tied else 2), total)
    encoder = min(counted.encoder * 2, _LARGEST_SIDE_SHARE * (total - tables))
    body = total - tables - encoder
    body -= min(counted.copies * 2, _LARGEST_SIDE_SHARE * body)
    experts, dense, predictor = _divided(model, shape, body)
    if memory.loads_predictor:
        share = shape.expert_share
        experts, dense = experts + predictor * share, dense + predictor * (1 - share)
    scale = shrink * math.ceil(shape.layers / memory.pp) / shape.layers
    whole = counted.replicated / counted.others
    experts *= scale / memory.expert_ranks
    dense *= scale * (whole + (1 - whole) / memory.head_ranks)
    growth = memory.mxfp4_growth if _has_mxfp4_experts(model) else 1
    rank = experts * growth + dense
    rank += costs.FITTED.repacking_share * (rank if model.quantized else 0)
    rank += tables / memory.tp if memory.pp == 1 else table
    rank += encoder * memory.loads_encoder / memory.head_ranks
    rank += added + _lora_bytes(memory, shape) / memory.tp
    rank *= 1 + _SHARDING_LOSS * (memory.tp > 1)
    return Weights(rank, experts, dense + table * (memory.pp == 1), experts * (growth - 1))


def mxfp4_padding(shape: Shape, ranks: int, width_step: int, hidden_step: int) -> float:
    """Returns how much a kernel's alignment grows experts whose width is split among ranks."""
    width, hidden = shape.experts.width / ranks, shape.experts.inputs
    padded = math.ceil(width / width_step) * width_step * math.ceil(hidden / hidden_step)
    return padded * hidden_step / (width * hidden)


def _has_mxfp4_experts(model: Model) -> bool:
    is_mxfp4 = "mxfp4" in model.format or model.config.get("expert_dtype") == "fp4"
    return bool(is_mxfp4 and model.shape and model.shape.experts.total)


def _divided(model: Model, shape: Shape, body: float) -> tuple[float, float, float]:
    """Divides the layers' bytes among the experts, the other parts and the predictor."""
    counted = shape.parameters
    average = body / (counted.experts + counted.others + counted.predictor)
    is_four_bits = model.quantized and average < 1
    # ModelOpt leaves the predictor in 16 bits.
    width = 2 if model.quantized and re.search("^(?=.*modelopt).*fp4", model.format) else average
    predictor = min(counted.predictor * width, _LARGEST_SIDE_SHARE * body)
    body -= predictor
    dense = body * (1 - shape.expert_share)
    if is_four_bits and counted.experts:  # attention is often left wider than the experts
        widest = counted.others * (1 if "fp8" in model.format.split() else 2)
        dense = max(dense, min(body - counted.experts * _FOUR_BIT_BYTES, widest))
    return body - dense, dense, predictor


def _loaded_bytes(memory: "MemoryModel", model: Model) -> float | None:
    if model.weights_bytes is None or model.quantized:
        return model.weights_bytes
    stored = 4 if model.stored_dtype == "float32" else 2
    return model.weights_bytes * costs.element_bytes(memory) / stored


def _lora_bytes(memory: "MemoryModel", shape: Shape) -> float:
    """Every slot holds both factors of each of a layer's seven projections."""
    flags = memory.workload.flags
    if not (flags.lora or flags.lora_paths):
        return 0
    slots = flags.lora_slots or int(memory.default("lora_slots"))
    return 2 * slots * flags.lora_rank * shape.layers * (10 * shape.hidden + 3 * shape.mlp_width)
