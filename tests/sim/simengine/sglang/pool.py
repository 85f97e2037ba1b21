"""Sizes SGLang's pool from the free memory before and after the weights load."""

import math

from ..costs import Costs
from ..errors import EngineError
from ..units import MIB
from .flags import D

FRAME = "sglang/srt/model_executor/model_runner.py init_memory_pool raise RuntimeError("
MAMBA_SHARE = 0.9 / 1.9
WINDOW_RATIO = 0.8


def size_pool(launch, settings, token_bytes, before, after, log):
    """The pool's tokens, and the bytes of Mamba state and of windows beside it."""
    budget = after - before * (1 - settings.fraction)
    if budget <= 0 and launch.since(*D):
        minimum = 1 - after / before
        raise EngineError(
            "ValueError: Loaded weights leave no GPU memory for the KV cache under "
            f"--mem-fraction-static={settings.fraction}. Raise --mem-fraction-static above "
            f"{math.ceil(minimum * 1000) / 1000:.3f} (minimum viable = 1 - (available - reserved)"
            f"/pre = {minimum:.4f}, with 0.00 GB reserved for multimodal allocations and the "
            "draft KV ring). If using speculative decoding, draft weights are now counted.",
            "no_kv_memory",
            [FRAME],
        )
    state, costs = launch.scenario.mamba_state_mib * MIB, Costs(launch.scenario, settings)
    if costs.model.state_heads:
        state = costs.other_layers() * costs.layer_state()
    in_windows = (
        WINDOW_RATIO * costs.other_layers() * costs.layer_token() * bool(costs.model.window)
    )
    slots = int(budget * MAMBA_SHARE // state) if state else 0
    if state and slots < 3 and launch.since(*D):
        raise EngineError(
            "RuntimeError: Hybrid (mamba/linear-attention) state cache is too small to serve any "
            f"requests. max_mamba_cache_size={slots}",
            "seqs_exceed_cache",
            [FRAME],
        )
    tokens = int((budget - slots * state) // (token_bytes + in_windows))
    if cap := settings.max_total_tokens:
        if cap > tokens:
            log.warning(
                f"max_total_tokens={cap} is larger than the profiled value {tokens}. "
                "Use the profiled value instead."
            )
        tokens = min(tokens, cap)
    tokens -= tokens % settings.page_size
    if tokens <= 0:
        text = "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static."
        raise EngineError(text, "no_kv_memory", [FRAME])
    return tokens, slots * state + tokens * in_windows


def running_requests(settings, tokens):
    default = min(max(int(tokens / settings.context * 512), 2048), 4096)
    return max(1, min(settings.seqs or default, tokens // 2))
