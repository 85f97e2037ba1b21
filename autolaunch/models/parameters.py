"""Counts a model's parameters by part, since the engines divide each part in their own way."""

import contextlib
from typing import NamedTuple

from autolaunch.models.config import Config, UnknownShape, number

HIDDEN_KEYS = ("hidden_size", "n_embd", "d_model")
HEAD_KEYS = ("num_attention_heads", "n_head", "n_heads")
PREDICTOR_KEYS = ("num_nextn_predict_layers", "mtp_num_hidden_layers")
_EXPERT_KEYS = ("n_routed_experts", "num_experts", "num_local_experts")
_SHARED_KEYS = ("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size")


class Experts(NamedTuple):
    total: int = 0
    active: int = 0
    """Each token is routed to this many."""
    width: int = 0
    inputs: int = 0
    layers: int = 0


class Parameters(NamedTuple):
    """The embedding tables are left out. Only the counts' ratios divide the size of the files."""

    experts: float = 0
    others: float = 1
    """Attention, recurrent layers, dense MLPs and shared experts."""
    replicated: float = 0
    """Every tensor-parallel rank holds this part of `others` whole."""
    predictor: float = 0
    """The layers for multi-token prediction, which are loaded only for speculative decoding."""
    encoder: float = 0
    copies: float = 0
    """Some files repeat the embedding tables for the predictor. No engine keeps those."""


def experts(config: Config, layers: int, hidden: int) -> Experts:
    if not (count := number(config, *_EXPERT_KEYS, default=0)):
        return Experts()
    pattern = config.get("layers_block_type") or config.get("hybrid_override_pattern")
    listed = sum(n in ("moe", "E") for n in pattern) if isinstance(pattern, list | str) else 0
    dense = number(config, "first_k_dense_replace", "num_dense_layers", default=0)
    step = number(config, "interleave_moe_layer_step", "expert_layer_period", default=1)
    return Experts(
        count,
        min(number(config, "num_experts_per_tok", "experts_per_token", default=1), count),
        number(config, "moe_intermediate_size", "intermediate_size", default=4 * hidden),
        number(config, "routed_expert_hidden_size", default=hidden),
        listed or max((layers - dense) // step, 1),
    )


def count(
    config: Config, routed: Experts, attention_layers: int, layers: int, dense_width: int
) -> Parameters:
    hidden, predictors = number(config, *HIDDEN_KEYS), number(config, *PREDICTOR_KEYS, default=0)
    matrices = 2 if config.get("mlp_hidden_act") == "relu2" else 3  # ReLU squared has no gate
    in_experts = matrices * routed.total * routed.width * routed.inputs
    shared = number(config, *_SHARED_KEYS, default=0) or routed.width * number(
        config, "n_shared_experts", "num_shared_experts", default=0
    )
    # In Nemotron-H a layer is attention, Mamba or an MLP. Elsewhere every layer ends in an MLP.
    is_one_part = config.get("model_type") == "nemotron_h"
    dense_layers = 0 if is_one_part and routed.total else max(layers - routed.layers, 0)
    mixers = layers - routed.layers * is_one_part
    attention, whole = _attention(config, hidden)
    router = routed.total * hidden * routed.layers
    mlp = matrices * hidden * (dense_width * dense_layers + shared * routed.layers)
    others = attention * max(mixers, 1) + mlp + router
    tables = number(config, "predictor_tables", default=0)
    return Parameters(
        in_experts * routed.layers,
        others,
        min(whole * attention_layers + 2 * router, others),  # the router stays in 16 or 32 bits
        predictors * (in_experts + others / layers),
        _encoder(config.get("vision_config")),
        bool(predictors) * tables * hidden * number(config, "vocab_size", default=0),
    )


def _attention(config: Config, hidden: int) -> tuple[int, int]:
    """Returns one layer's parameters, and those of its projections down, which are not divided."""
    heads = number(config, *HEAD_KEYS)
    head = number(config, "head_dim", default=hidden // heads or 1)
    query, latent = (number(config, key, default=0) for key in ("q_lora_rank", "kv_lora_rank"))
    if output := number(config, "o_lora_rank", default=0):
        down = hidden * (query + 4 * head)  # the key and the compressor's two projections
        out = output * (heads * head + hidden * number(config, "o_groups", default=1))
        return down + query * heads * head + out, down
    if latent:
        key, value = (number(config, k, default=head) for k in ("qk_nope_head_dim", "v_head_dim"))
        down = hidden * (query + latent)
        up = (query or hidden) * key + latent * (key + value) + value * hidden
        return down + heads * up, down
    kv_heads = number(config, "num_key_value_heads", default=heads)
    gate = heads * bool(config.get("attn_output_gate"))
    return hidden * head * (2 * heads + gate + 2 * kv_heads), 0


def _encoder(config: object) -> int:
    """Counts a vision transformer's layers. Without its sizes, it counts as part of the rest."""
    with contextlib.suppress(UnknownShape):
        if isinstance(config, dict):
            hidden = number(config, "embed_dim", "vt_hidden_size", "hidden_size")
            width = number(config, "intermediate_size", "vt_intermediate_size", default=4 * hidden)
            layers = number(config, "depth", "num_hidden_layers", "vt_num_hidden_layers")
            return layers * hidden * (4 * hidden + 2 * width)
    return 0
