"""Derives the numbers that decide a model's memory use from its Hugging Face config."""

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from autolaunch.models import parameters
from autolaunch.models.config import Config as Config
from autolaunch.models.config import UnknownShape as UnknownShape
from autolaunch.models.config import flatten as flatten
from autolaunch.models.config import number as number
from autolaunch.models.config import scaled_length as scaled_length
from autolaunch.models.parameters import Experts, Parameters


@dataclass(frozen=True)
class Layers:
    """A group of attention layers whose KV cache has the same layout."""

    count: int
    heads: int
    width: int
    """This counts the elements per token and head: the key plus the value, or MLA's latent."""
    window: int | None = None
    latent: bool = False
    index_width: float = 0
    """Sparse attention keeps a key of this many elements to choose by, on average over layers."""
    selected: int | None = None
    """Sparse attention reads this many entries of the cache for each new token."""
    compression: int = 1
    """One entry of the cache stands for this many tokens."""
    expanded_width: int = 0
    """A prefill expands MLA's latent to this many elements for each query head."""


class State(NamedTuple):
    """What the Mamba or linear-attention layers keep for one sequence. Sizes are of one layer."""

    layers: int = 0
    window_elements: int = 0
    """The convolution's window, which has the model's type."""
    recurrent_elements: int = 0
    recurrent_dtype: str | None = None
    """The type that the config names or the design needs."""

    def layer_bytes(self, dtype: str | None = None) -> int:
        width = 4 if (dtype or self.recurrent_dtype) == "float32" else 2
        return 2 * self.window_elements + width * self.recurrent_elements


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
    state: State = field(default_factory=State)
    experts: Experts = field(default_factory=Experts)
    parameters: Parameters = field(default_factory=Parameters)
    predictor_layers: int = 0
    tied: bool = False
    streams: int = 1
    """Hyper-connections carry this many hidden states from layer to layer."""

    @property
    def expert_share(self) -> float:
        """The routed experts have this share of the layers' parameters."""
        return self.parameters.experts / (self.parameters.experts + self.parameters.others)

    @property
    def is_compressed(self) -> bool:
        return any(group.compression > 1 for group in self.attention)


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

    @functools.cached_property
    def format(self) -> str:
        """Names the checkpoint's quantization, in words such as `modelopt nvfp4`."""
        found = self.config.get("quantization_config")
        keys = ("quant_method", "quant_algo", "format")
        words = [found.get(key) for key in keys] if isinstance(found, dict) else []
        return " ".join(word.lower() for word in words if isinstance(word, str))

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


_KINDS = {
    "full": ("full_attention", "attention", "global_attention", "deepseek_sparse_attention", "*"),
    "window": ("sliding_attention", "chunked_attention", "local_attention"),
    "state": ("linear_attention", "mamba", "conv", "M"),
    "none": ("mlp", "moe", "-", "E"),
}
_UNKNOWN_DESIGNS = (
    "is_encoder_decoder",
    "cross_attention_layers",
    "hybrid_layer_pattern",
    "per_layer_config",
    "sparse_attention_config",
)
_RECURRENT_KEYS = ("mamba", "ssm_", "linear_", "state_size")
_MAX_LAYERS = 4096
# DeepSeek-V4's layers keep a window only, or also every 4th or 128th token. The 4th has an index.
_COMPRESSIONS, _INDEXED_COMPRESSION = (0, 4, 128), 4


def read(config: Config) -> Shape:
    if design := next((key for key in _UNKNOWN_DESIGNS if config.get(key)), None):
        raise UnknownShape(f"its config has {design}, which autolaunch does not model")
    listed = config.get("layers_block_type")
    keys = ("num_hidden_layers", "n_layer", "num_layers", "n_layers")
    layers = number(config, *keys, default=len(listed) if isinstance(listed, list) else None)
    if layers > _MAX_LAYERS:
        raise UnknownShape(f"it has over {_MAX_LAYERS} layers")
    hidden, heads = number(config, *parameters.HIDDEN_KEYS), number(config, *parameters.HEAD_KEYS)
    kinds = _layer_kinds(config, layers)
    width_keys = ("dense_intermediate_size", "intermediate_size", "ffn_hidden_size", "n_inner")
    experts = parameters.experts(config, layers, hidden)
    dense_width = number(config, *width_keys, default=experts.width or 4 * hidden)
    attention = tuple(group for group in _attention(config, kinds, heads, hidden) if group.count)
    if not attention:
        raise UnknownShape("it has no attention layers")
    state = _state(config, hidden, kinds.count("state") or layers * _is_parallel(config))
    return Shape(
        layers,
        hidden,
        heads,
        number(config, "vocab_size", "padded_vocab_size"),
        max(dense_width, experts.active * experts.width),
        attention,
        state.layers * state.layer_bytes(),
        state,
        experts,
        parameters.count(config, experts, layers - kinds.count("state"), layers, dense_width),
        number(config, *parameters.PREDICTOR_KEYS, default=0),
        bool(config.get("tie_word_embeddings")),
        number(config, "hc_mult", default=1),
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

    if isinstance(local := config.get("local_layer_ids"), list):
        return ["window" if i in local else "full" for i in range(layers)]
    linear = config.get("linear_attn_config")
    listed = linear.get("full_attn_layers") if isinstance(linear, dict) else None
    listed = listed or config.get("attn_layer_indices") or config.get("full_attn_idxs")
    if isinstance(listed, list):
        return ["full"] * len(listed) + ["state"] * (layers - len(listed))
    period_keys = ("full_attention_interval", "attn_layer_period", "layer_group_size")
    if period := number(config, *period_keys, default=0):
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


def _attention(config: Config, kinds: list[str], heads: int, hidden: int) -> list[Layers]:
    kinds = kinds[: len(kinds) - number(config, "num_kv_shared_layers", default=0)]
    if ratios := config.get("compress_ratios"):
        return _compressed(config, ratios, len(kinds))
    full = kinds.count("full")
    index = _index_width(config, full or 1)
    block = number(config, "index_block_size", default=1)
    selected = block * number(config, "index_topk", default=0) or None
    if rank := number(config, "kv_lora_rank", default=0):
        width = rank + number(config, "qk_rope_head_dim", default=0)
        expanded = sum(number(config, k, default=0) for k in ("qk_nope_head_dim", "v_head_dim"))
        return [Layers(full or 1, 1, width, None, True, index, selected, 1, expanded)]
    single = config.get("multi_query") and not config.get("new_decoder_architecture")
    kv_keys = ("num_key_value_heads", "num_kv_heads", "n_head_kv", "multi_query_group_num")
    kv_heads = 1 if single else number(config, *kv_keys, default=heads)
    even_split = hidden // heads or 1
    key = number(config, "head_dim", "attention_head_dim", "kv_channels", default=even_split)
    width = key + number(config, "v_head_dim", default=key)
    if blocks := config.get("block_configs"):
        return [Layers(n, max(1, heads // group), width) for group, n in _groups(blocks).items()]
    full_heads = number(config, "num_global_key_value_heads", default=kv_heads)
    full_width = 2 * number(config, "global_head_dim", default=0) or width
    groups = [Layers(full, full_heads, full_width, None, False, index, selected)]
    if "window" in kinds:
        window = number(config, "sliding_window", "sliding_window_size", "attention_chunk_size")
        if key := number(config, "swa_head_dim", default=0):
            width = key + number(config, "swa_v_head_dim", default=key)
        kv_heads = number(config, "swa_num_key_value_heads", default=kv_heads)
        groups.append(Layers(kinds.count("window"), kv_heads, width, window))
    return groups


def _index_width(config: Config, layers: int) -> float:
    """Where several layers share one choice of tokens, only the first of them keeps an index."""
    width = number(config, "index_head_dim", default=0) / number(config, "index_kpool", default=1)
    if isinstance(types := config.get("indexer_types"), list):
        return width * min(sum(name in ("full", 1) for name in types) / layers, 1)
    return width / number(config, "index_topk_freq", default=1)


def _compressed(config: Config, ratios: object, layers: int) -> list[Layers]:
    if not isinstance(ratios, list) or any(ratio not in _COMPRESSIONS for ratio in ratios):
        raise UnknownShape("its config has compress_ratios that autolaunch does not model")
    width, groups = number(config, "head_dim"), []
    for ratio in filter(None, _COMPRESSIONS):
        keys = ("index_head_dim", "index_topk") if ratio == _INDEXED_COMPRESSION else ()
        index, selected = [number(config, key) for key in keys] or (0, None)
        count = ratios[:layers].count(ratio)
        groups.append(Layers(count, 1, width, None, True, index or 0, selected, ratio))
    return [*groups, Layers(layers, 1, width, number(config, "sliding_window"), True)]


def _groups(blocks: object) -> Counter[int]:
    """Counts the layers of a pruned model that still attend, by query heads for each KV head."""
    listed = blocks if isinstance(blocks, list) else [None]
    layers = [block.get("attention") if isinstance(block, dict) else None for block in listed]
    kept = [one for one in layers if isinstance(one, dict) and not one.get("window_length")]
    if len(kept) < len(layers):
        raise UnknownShape("its config has block_configs that autolaunch does not model")
    attending = (one for one in kept if not (one.get("no_op") or one.get("replace_with_linear")))
    return Counter(number(one, "n_heads_in_group") for one in attending)


def _state(config: Config, hidden: int, layers: int) -> State:
    if not layers:
        return State()
    named = config.get("mamba_ssm_dtype") or config.get("mamba_ssm_cache_dtype")
    dtype = named if isinstance(named, str) else None
    linear = config.get("linear_attn_config")
    if not isinstance(linear, dict) and config.get("linear_num_heads"):
        linear = {key: config.get(f"linear_{key}") for key in ("num_heads", "head_dim")}
    if value_heads := number(config, "linear_num_value_heads", default=0):  # gated delta net
        key = number(config, "linear_key_head_dim")
        values = value_heads * number(config, "linear_value_head_dim")
        channels = 2 * key * number(config, "linear_num_key_heads") + values
        kernel, state = number(config, "linear_conv_kernel_dim", default=4), values * key
    elif isinstance(linear, dict):  # Kimi's delta attention
        inner, dtype = number(linear, "num_heads") * number(linear, "head_dim"), "float32"
        channels, state = 3 * inner, inner * number(linear, "head_dim")
        kernel = number(linear, "short_conv_kernel_size", default=4)
    elif config.get("layer_group_size"):  # lightning attention
        channels, kernel = 0, 1
        state = number(config, *parameters.HEAD_KEYS) * number(config, "head_dim") ** 2
    else:
        size = number(config, "mamba_d_state", "ssm_state_size", "state_size", default=0)
        heads = number(config, "mamba_num_heads", "mamba_n_heads", default=0)
        by_heads = heads * number(config, "mamba_head_dim", "mamba_d_head", default=0)
        inner = by_heads or hidden * number(config, "mamba_expand", default=2 if size else 1)
        channels = inner + 2 * size * number(config, "mamba_n_groups", "n_groups", default=0)
        kernel = number(config, "mamba_d_conv", "conv_kernel", "conv_L_cache", default=4)
        state = inner * size
    return State(layers, channels * (kernel - 1), state, dtype)
