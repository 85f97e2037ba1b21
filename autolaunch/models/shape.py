"""Derives the numbers that decide a model's memory use from its Hugging Face config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Config = Mapping[str, Any]


@dataclass(frozen=True)
class Layers:
    """A group of attention layers whose KV cache has the same layout."""

    count: int
    heads: int
    width: int
    """This counts the elements per token and head: the key plus the value, or MLA's latent."""
    window: int | None = None
    latent: bool = False
    index_bytes: int = 0

    def token_bytes(self, tp: int, element_bytes: float) -> float:
        """Returns one rank's KV bytes per token. Heads are replicated if ranks outnumber them."""
        heads = 1 if self.latent else max(1, self.heads // tp)
        return self.count * (heads * self.width * element_bytes + self.index_bytes)


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    heads: int
    vocab: int
    mlp_width: int
    """One token passes through this many MLP columns."""
    attention: tuple[Layers, ...]
    state_bytes: int = 0
    """This is the Mamba or linear-attention state of one sequence, summed over all layers."""
    expert_share: float = 0
    active_experts: int = 0
    predictor_layers: int = 0
    tied: bool = False


@dataclass(frozen=True)
class Model:
    config: Config = field(default_factory=dict)
    """The keys of the nested language model override those of the outer config."""
    weights_bytes: int | None = None
    shape: Shape | None = None
    unknown: str | None = None
    """If the shape or the size is missing, this clause says why."""
    revision: str | None = None
    damaged: bool = False
    """The problem in `unknown` would also prevent the engine from loading the model."""
    tensor_dtype: str | None = None
    """Most of the weights have this float type, according to the files' headers."""
    files_disagree: str | None = None
    """If the files' size may differ from the size on the GPU, this clause says why."""
    outer_type: str | None = None
    """This is the outer config's `model_type`. In `config`, the language model's replaces it."""
    names_fp8_cache: bool = False
    """A file beside the config asks for an FP8 KV cache."""

    @property
    def quantized(self) -> bool:
        return bool(self.config.get("quantization_config") or self.config.get("compression_config"))

    @property
    def multimodal(self) -> bool:
        return any(self.config.get(k) for k in ("vision_config", "audio_config", "visual"))

    @property
    def dtype(self) -> str | None:
        name = self.config.get("dtype") or self.config.get("torch_dtype")
        return name if isinstance(name, str) else None

    @property
    def stored_dtype(self) -> str | None:
        """Returns the type of the weights on disk, which the engine may cast as it loads them."""
        return self.tensor_dtype or self.dtype


class UnknownShape(ValueError):
    pass


# Configs of these families leave out what their Transformers class has as a default.
_CLASS_DEFAULTS: dict[str, Config] = {
    "gemma2": {"sliding_window_pattern": 2},
    "cohere2": {"sliding_window_pattern": 4},
    "gemma3_text": {
        "sliding_window_pattern": 6,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "vocab_size": 262208,
        "max_position_embeddings": 131072,
        "tie_word_embeddings": True,
    },
    "qwen3_next": {"full_attention_interval": 4},
}
_KINDS = {
    "full": ("full_attention", "attention", "global_attention", "deepseek_sparse_attention", "*"),
    "window": ("sliding_attention", "chunked_attention", "local_attention"),
    "state": ("linear_attention", "mamba", "conv", "M"),
    "none": ("mlp", "moe", "-", "E"),
}
_UNKNOWN_DESIGNS = (
    "is_encoder_decoder",
    "block_configs",
    "compress_ratios",
    "cross_attention_layers",
    "hybrid_layer_pattern",
    "per_layer_config",
    "sparse_attention_config",
)
_RECURRENT_KEYS = ("mamba", "ssm_", "linear_", "state_size")
_MAX_LAYERS = 4096


def flatten(config: Config) -> Config:
    merged = dict(config)
    for key in ("thinker_config", "text_config", "language_config", "llm_config"):
        if isinstance(inner := merged.get(key), dict):
            merged |= {k: v for k, v in inner.items() if v is not None}
    return {**_CLASS_DEFAULTS.get(str(merged.get("model_type")), {}), **merged}


def scaled_length(config: Config, keys: Sequence[str], factor: object) -> int | None:
    """Returns the first of these lengths times a RoPE factor, or None if either is unusable."""
    if not isinstance(factor, int | float) or not 0 < factor < 1e6:
        return None
    try:
        return int(number(config, *keys) * factor) or None
    except UnknownShape:
        return None


def number(config: Config, *keys: str, default: int | None = None) -> int:
    """Returns the value of the first of these keys that is set."""
    for key in keys:
        if value := config.get(key):
            if type(value) not in (int, float) or not 1 <= value < 2**40:
                raise UnknownShape(f"its {key} is not a single positive number")
            return int(value)
    if default is None:
        raise UnknownShape(f"its config has no {keys[0]}")
    return default


def read(config: Config) -> Shape:
    if design := next((key for key in _UNKNOWN_DESIGNS if config.get(key)), None):
        raise UnknownShape(f"its config has {design}, which autolaunch does not model")
    layers = number(config, "num_hidden_layers", "n_layer", "num_layers", "n_layers")
    if layers > _MAX_LAYERS:
        raise UnknownShape(f"it has over {_MAX_LAYERS} layers")
    hidden = number(config, "hidden_size", "n_embd", "d_model")
    heads = number(config, "num_attention_heads", "n_head", "n_heads")
    kinds = _layer_kinds(config, layers)
    dense_width = number(
        config, "intermediate_size", "ffn_hidden_size", "n_inner", default=4 * hidden
    )
    experts = number(config, "n_routed_experts", "num_experts", "num_local_experts", default=0)
    expert_width = number(config, "moe_intermediate_size", default=dense_width)
    active = number(config, "num_experts_per_tok", "experts_per_token", default=1)
    vocab = number(config, "vocab_size", "padded_vocab_size")
    in_experts = 3 * experts * expert_width * hidden * layers
    attention = _attention(config, kinds, heads, hidden)
    if not attention:
        raise UnknownShape("it has no attention layers")
    return Shape(
        layers,
        hidden,
        heads,
        vocab,
        max(dense_width, active * expert_width if experts else 0),
        attention,
        _state_bytes(config, hidden) * (kinds.count("state") or layers * _is_parallel(config)),
        in_experts / (in_experts + 4 * hidden * hidden * layers + 2 * vocab * hidden),
        active if experts else 0,
        number(config, "num_nextn_predict_layers", "mtp_num_hidden_layers", default=0),
        bool(config.get("tie_word_embeddings")),
    )


def _is_parallel(config: Config) -> bool:
    """Falcon-H1 runs attention and Mamba side by side in every layer."""
    return config.get("model_type") == "falcon_h1"


def _layer_kind(name: object) -> str:
    for kind, names in _KINDS.items():
        if name in names:
            return kind
    raise UnknownShape(f"it has layers of type {name}")


def _layer_kinds(config: Config, layers: int) -> list[str]:
    keys = ("layer_types", "layers_block_type", "hybrid_override_pattern")
    names = next(filter(None, map(config.get, keys)), None)
    if isinstance(names, list | str):
        return [_layer_kind(name) for name in names[:layers]]

    def every(period: int, others: str) -> list[str]:
        return ["full" if (i + 1) % period == 0 else others for i in range(layers)]

    linear = config.get("linear_attn_config")
    listed = linear.get("full_attn_layers") if isinstance(linear, dict) else None
    listed = listed or config.get("attn_layer_indices") or config.get("full_attn_idxs")
    if isinstance(listed, list):
        return ["full"] * len(listed) + ["state"] * (layers - len(listed))
    if period := number(config, "full_attention_interval", "attn_layer_period", default=0):
        return every(period, "state")
    # In MiniMax's list, 1 stands for full attention.
    is_mixed = config.get("attn_type_list") not in (None, [], [1] * layers)
    recurrent_keys = (key for key in config if key.startswith(_RECURRENT_KEYS) and config[key])
    if is_mixed or (not _is_parallel(config) and any(recurrent_keys)):
        raise UnknownShape("its recurrent layers are laid out in an unknown way")
    if config.get("attention_chunk_size"):
        return every(4, "window")
    if not config.get("sliding_window") or config.get("use_sliding_window") is False:
        return ["full"] * layers
    return every(number(config, "sliding_window_pattern", default=layers + 1), "window")


def _attention(config: Config, kinds: list[str], heads: int, hidden: int) -> tuple[Layers, ...]:
    kinds = kinds[: len(kinds) - number(config, "num_kv_shared_layers", default=0)]
    if rank := number(config, "kv_lora_rank", default=0):
        width = rank + number(config, "qk_rope_head_dim", default=0)
        # Sparse attention keeps an FP8 index key per token, with one float32 scale per 128.
        index = number(config, "index_head_dim", default=0)
        # Where several layers share one choice of tokens, only the first of them keeps an index.
        index_bytes = (index + index // 32) // number(config, "index_topk_freq", default=1)
        return (Layers(kinds.count("full") or 1, 1, width, None, True, index_bytes),)
    single = config.get("multi_query") and not config.get("new_decoder_architecture")
    kv_keys = ("num_key_value_heads", "num_kv_heads", "n_head_kv", "multi_query_group_num")
    kv_heads = 1 if single else number(config, *kv_keys, default=heads)
    even_split = hidden // heads or 1
    key = number(config, "head_dim", "attention_head_dim", "kv_channels", default=even_split)
    width = key + number(config, "v_head_dim", default=key)
    full_heads = number(config, "num_global_key_value_heads", default=kv_heads)
    full_width = 2 * number(config, "global_head_dim", default=0) or width
    groups = [Layers(kinds.count("full"), full_heads, full_width)]
    if "window" in kinds:
        window = number(config, "sliding_window", "attention_chunk_size")
        groups.append(Layers(kinds.count("window"), kv_heads, width, window))
    return tuple(group for group in groups if group.count)


def _state_bytes(config: Config, hidden: int) -> int:
    """Returns the size of one layer's convolution window and recurrent state, for one sequence."""
    if value_heads := number(config, "linear_num_value_heads", default=0):
        key = number(config, "linear_key_head_dim")
        values = value_heads * number(config, "linear_value_head_dim")
        channels = 2 * key * number(config, "linear_num_key_heads") + values
        kernel, state = number(config, "linear_conv_kernel_dim", default=4), values * key
    elif isinstance(linear := config.get("linear_attn_config"), dict):
        inner = number(linear, "num_heads") * number(linear, "head_dim")
        channels, state = 3 * inner, inner * number(linear, "head_dim")
        kernel = number(linear, "short_conv_kernel_size", default=4)
    else:
        size = number(config, "mamba_d_state", "ssm_state_size", "state_size", default=0)
        heads = number(config, "mamba_num_heads", "mamba_n_heads", default=0)
        by_heads = heads * number(config, "mamba_head_dim", "mamba_d_head", default=0)
        inner = by_heads or hidden * number(config, "mamba_expand", default=2 if size else 1)
        channels = inner + 2 * size * number(config, "mamba_n_groups", "n_groups", default=0)
        kernel = number(config, "mamba_d_conv", "conv_kernel", "conv_L_cache", default=4)
        state = inner * size
    wide = "float32" in (config.get("mamba_ssm_dtype"), config.get("mamba_ssm_cache_dtype"))
    return 2 * channels * (kernel - 1) + state * (4 if wide else 2)
