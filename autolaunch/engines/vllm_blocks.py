"""How vLLM cuts its KV cache into blocks, after `v1/core/kv_cache_utils.py`.

All layers draw on one pool of equal blocks. Layers of one kind form groups, and a request takes
blocks for each group. So a model with several kinds of layer pays for padding twice: pages are
made equally large, and groups equally long.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from autolaunch.engines.cached_layers import Cached

_LATENT_ALIGNMENT_TOKENS = 128
# DeepSeek-V4's blocks hold 256 tokens, and 64 in its windows. Each page is aligned to 576 bytes.
_COMPRESSED_TOKENS, _WINDOW_TOKENS, _PAGE_ALIGNMENT_BYTES = 256, 64, 576
# Its compressors keep their unfinished entries like a window: tokens in a block, and in the window.
_COMPRESSORS = {4: (4, 8), 128: (8, 128)}


class Groups(NamedTuple):
    copies: int
    block_tokens: int
    window: int | None = None
    state_blocks: int = 0
    """A group of recurrent layers takes this many blocks, however long the request is."""

    def blocks(self, context: int, in_flight_tokens: int) -> int:
        if self.window:
            kept = min(self.window - 1 + in_flight_tokens, context)
            return self.copies * (math.ceil(kept / self.block_tokens) + 1)
        return self.copies * (self.state_blocks or math.ceil(context / self.block_tokens))


class Layout(NamedTuple):
    block_bytes: float
    groups: Sequence[Groups]

    def blocks(self, context: int, in_flight_tokens: int) -> int:
        """Returns what the engine reckons for one request of this length."""
        return sum(one.blocks(context, in_flight_tokens) for one in self.groups)


class States(NamedTuple):
    layers: int
    layer_bytes: float
    blocks: int


def layout(
    cached: Sequence[Cached], states: States | None, block: int, has_windows: bool, dcp: int
) -> Layout:
    """With `dcp`, that many ranks each keep a share of the tokens of a full-attention layer."""
    if any(one.source.compression > 1 for one in cached):
        return _compressed(cached)
    windows = [one.window if has_windows else None for one in cached]
    if not states and len(set(windows)) == 1:
        block_bytes = block * sum(one.token_bytes for one in cached)
        return Layout(block_bytes, [Groups(1, block * dcp, windows[0])])
    costs = [one.token_bytes / one.layers for one in cached]
    if states:  # a page of attention grows until it is as large as one layer's state
        step = max(block, _LATENT_ALIGNMENT_TOKENS * cached[0].source.latent)
        block = step * max(math.ceil(states.layer_bytes / (step * costs[0])), 1)
    counts = [one.layers for one in cached] + ([states.layers] if states else [])
    size = max(counts) if max(counts) < 1.5 * min(counts) else min(counts)
    groups = []
    for one, cost, window in zip(cached, costs, windows, strict=True):
        times = int(max(costs) // cost) if max(costs) % cost == 0 else 1
        tokens = block * times * (1 if window else dcp)
        groups.append(Groups(math.ceil(one.layers / size), tokens, window))
    if states:
        groups.append(Groups(math.ceil(states.layers / size), block, None, states.blocks))
    return Layout(size * block * max(costs), groups)


def _compressed(cached: Sequence[Cached]) -> Layout:
    """A block holds a page of every compressed layer. The other groups fit inside that size."""
    compressed = [one for one in cached if one.source.compression > 1]
    block_bytes = 0
    groups = [Groups(1, _COMPRESSED_TOKENS)]
    for one in compressed:
        entries = _COMPRESSED_TOKENS // one.source.compression
        sizes = one.entry_bytes, one.index_bytes
        pages = (entries * size / _PAGE_ALIGNMENT_BYTES for size in sizes)
        block_bytes += one.layers * _PAGE_ALIGNMENT_BYTES * sum(map(math.ceil, pages))
        groups.append(Groups(1, *_COMPRESSORS[one.source.compression]))
    for one in cached:
        if one.source.compression == 1:
            count = math.ceil(one.token_bytes * _WINDOW_TOKENS / block_bytes)
            groups.append(Groups(count, _WINDOW_TOKENS, one.window))
    return Layout(block_bytes, groups)
