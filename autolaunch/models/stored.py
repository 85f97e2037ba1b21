"""Finds the type of a model's stored tensors, and checks the files' size against the config."""

import contextlib
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autolaunch.core.units import MIB, size
from autolaunch.models.shape import Model, Shape

# These are safetensors' names for the types that an engine casts, with torch's name and the width.
_FLOATS = {"F32": ("float32", 4), "BF16": ("bfloat16", 2), "F16": ("float16", 2)}
# A header can take tens of milliseconds on a network file system, and a model can have hundreds.
_MAX_HEADERS = 8
_MAX_HEADER_BYTES = 16 * MIB
# Up to this share of another width, the size on the GPU is misjudged by about a tenth at most.
_MINOR_SHARE = 0.1
# Float32 files take twice what a 16-bit config implies, give or take the norms and biases.
_MIN_RATIO, _MAX_RATIO = 1.8, 2.2


def count_elements(files: Sequence[Path]) -> dict[str, int]:
    """Counts the elements of each type in a sample of the shards. A bad header is skipped."""
    elements: Counter[str] = Counter()
    shards = [file for file in files if file.suffix == ".safetensors"]
    for shard in shards[:: math.ceil(len(shards) / _MAX_HEADERS) or 1]:
        with contextlib.suppress(
            OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError
        ):
            elements += _count_in_header(shard)
    return elements


def described(model: Model, elements: Mapping[str, int]) -> Model:
    """Returns the model with `tensor_dtype` and `files_disagree` filled in."""
    if model.quantized:
        return model
    # Any other type is packed or is a small buffer, and counts as one byte.
    held = {kind: n * _FLOATS.get(kind, ("", 1))[1] for kind, n in elements.items() if n > 0}
    if (commonest := max(held, key=held.__getitem__, default="")) in _FLOATS:
        model = replace(model, tensor_dtype=_FLOATS[commonest][0])
        if _MINOR_SHARE < held.get("F32", 0) / sum(held.values()) < 1 - _MINOR_SHARE:
            return replace(model, files_disagree="its files mix float32 and other types")
        return model
    return replace(model, files_disagree=_size_disagreement(model))


def _count_in_header(shard: Path) -> Counter[str]:
    with shard.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(header_bytes, _MAX_HEADER_BYTES)))
    elements: Counter[str] = Counter()
    for name, tensor in header.items():
        if name != "__metadata__":
            elements[tensor["dtype"]] += math.prod(map(int, tensor["shape"]))
    return elements


def _size_disagreement(model: Model) -> str | None:
    """Detects float32 from the size of files whose headers give no type, such as pickled ones.

    Only a dense text model with plain attention in every layer can be counted from its shape.
    """
    shape = model.shape
    if not (shape and model.weights_bytes) or model.multimodal or not _is_plain(shape):
        return None
    element_bytes = 4 if model.stored_dtype == "float32" else 2
    table = shape.vocab * shape.hidden
    # Whatever the config says about tying, the files may hold the embeddings once or twice.
    least, most = ((_layer_parameters(shape) + n * table) * element_bytes for n in (1, 2))
    if not _MIN_RATIO * least <= model.weights_bytes <= _MAX_RATIO * most:
        return None
    return (
        f"its files take {size(model.weights_bytes)}, which is twice what its config implies, "
        "so they may hold float32"
    )


def _is_plain(shape: Shape) -> bool:
    plain_layers = sum(group.count for group in shape.attention if not group.latent)
    return plain_layers == shape.layers and not (shape.experts.total or shape.state_bytes)


def _layer_parameters(shape: Shape) -> int:
    """Counts the parameters of the query, output, key and value projections and a gated MLP."""
    attention = sum(g.count * (shape.heads + g.heads) * g.width for g in shape.attention)
    return shape.hidden * (attention + 3 * shape.layers * shape.mlp_width)
