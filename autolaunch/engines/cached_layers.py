"""What each kind of layer keeps in the KV cache of the fullest rank, before any engine pads it."""

import math
from typing import TYPE_CHECKING, NamedTuple

from autolaunch.core.settings import Settings
from autolaunch.engines import costs
from autolaunch.models.shape import Layers

if TYPE_CHECKING:
    from autolaunch.engines.memory_model import MemoryModel

# An index key in FP8 has one float32 scale for 128 elements.
_SCALED_INDEX_BYTES = 1 + 4 / 128
# FlashMLA's FP8 entry keeps the 64 RoPE elements in 16 bits, and scales: 656 bytes for 576
# elements in DeepSeek-V3.2, and 584 for 512 in DeepSeek-V4.
_SPARSE_EXTRA_BYTES, _COMPRESSED_EXTRA_BYTES = 80, 72
_NVFP4_LATENT_BYTES = 352
_HOPPER = 9


class Cached(NamedTuple):
    layers: int
    entry_bytes: float
    """One layer's key and value, or its latent. Heads are replicated if ranks outnumber them."""
    index_bytes: float
    source: Layers

    @property
    def window(self) -> int | None:
        return self.source.window

    @property
    def token_bytes(self) -> float:
        return self.layers * (self.entry_bytes + self.index_bytes) / self.source.compression

    def read_bytes(self, tokens: int) -> float:
        """Returns what one decode step reads for a request of this length."""
        entries = min(tokens, self.window or tokens) / self.source.compression
        attended = min(entries, self.source.selected or entries)
        return self.layers * (attended * self.entry_bytes + entries * self.index_bytes)


def of(memory: "MemoryModel", settings: Settings) -> list[Cached]:
    """A draft's layers join the model's own where they are alike, as they do in the engines."""
    shape, draft = memory.workload.model.shape, memory.workload.draft
    assert shape
    stage = math.ceil(shape.layers / memory.pp) / shape.layers
    counted = [(math.ceil(group.count * stage - 1e-9), group) for group in shape.attention]
    if draft and draft.shape:
        counted += [(group.count, group) for group in draft.shape.attention]
    elif memory.loads_predictor and shape.predictor_layers:
        like = shape.attention[-1] if shape.is_compressed else shape.attention[0]
        counted.append((shape.predictor_layers, like))
    found: list[Cached] = []
    for count, group in counted:
        new = Cached(count, _entry_bytes(memory, group, settings), _index(memory, group), group)
        for at, old in enumerate(found):
            if _layout(old) == _layout(new):
                index = (old.layers * old.index_bytes + count * new.index_bytes) / (
                    old.layers + count
                )
                found[at] = old._replace(layers=old.layers + count, index_bytes=index)
                break
        else:
            found.append(new)
    return found


def _layout(one: Cached) -> tuple[object, ...]:
    return one.entry_bytes, one.window, one.source.compression


def _entry_bytes(memory: "MemoryModel", group: Layers, settings: Settings) -> float:
    shape, width = memory.workload.model.shape, costs.cache_element_bytes(memory, settings)
    if not group.latent:
        return max(1, group.heads // memory.head_ranks) * group.width * width
    if shape and shape.is_compressed:
        return group.width * width + _COMPRESSED_EXTRA_BYTES * (width == 1)
    if settings.kv_dtype == "nvfp4_ds_mla":
        return _NVFP4_LATENT_BYTES
    capability = memory.device and memory.device.capability
    uses_flash_mla = group.index_width and capability and capability[0] == _HOPPER
    is_packed = settings.kv_dtype == "fp8_ds_mla" or (uses_flash_mla and width == 1)
    return group.width * width + _SPARSE_EXTRA_BYTES * bool(is_packed)


def _index(memory: "MemoryModel", group: Layers) -> float:
    if not group.index_width:
        return 0
    if "fp4" in (named := memory.index_dtype or ""):
        return group.index_width * (1 / 2 + 1 / 32)
    return group.index_width * (_SCALED_INDEX_BYTES if group.latent else 1 if "8" in named else 2)
