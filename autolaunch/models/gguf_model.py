"""Derives a model's shape and size from its GGUF files."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from autolaunch.models import gguf
from autolaunch.models.shape import Config, Layers, Model, Shape, UnknownShape, number

_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")
DEFAULT_QUANT = "Q4_K_M"
# llama.cpp never loads a file as the main model if its name contains one of these.
_COMPANIONS = ("mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-")
# Every nth layer sees the whole context. llama.cpp has these in its code, not in the file.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gpt-oss": 2, "cohere2": 4, "phi3": 1, "llama": 1}
_UNKNOWN_DESIGNS = ("attention.shared_kv_layers", "attention.key_length_swa", "wkv.head_size")
_MAX_LAYERS = 4096


def choose(files: Mapping[str, Path], wanted: str) -> Path | None:
    """Returns the cached file that llama.cpp loads for a file name or a quant ("" is the default).

    The keys of `files` are paths in the repository. llama.cpp chooses among all the files of the
    repository, so it does not load a file just because that is the only one in the cache.
    """
    if wanted.endswith(".gguf"):
        return files.get(wanted) or files.get(wanted.replace("/", "_"))  # the older, flat cache
    quant = rf"{re.escape(wanted or DEFAULT_QUANT)}[-.]"
    for name in sorted(files):
        is_companion = any(word in Path(name).name for word in _COMPANIONS)
        is_later_shard = (shard := _SHARD.fullmatch(name)) and int(shard[2]) != 1
        if re.search(quant, name, re.IGNORECASE) and not (is_companion or is_later_shard):
            # To llama.cpp F16 also matches BF16, and then the hub's order of files decides.
            is_whole_word = re.search(rf"(?<![a-z0-9]){quant}", name, re.IGNORECASE)
            return files[name] if is_whole_word else None
    return None


def read(path: Path, projector_bytes: int = 0) -> Model:
    """The model's config holds the architecture's GGUF keys, without their prefix."""
    try:
        header = gguf.read(path)
    except gguf.BadHeader as error:
        return damaged(f"{path.name} {error}")
    metadata, tensors = header.metadata, header.tensor_bytes
    architecture = str(metadata.get("general.architecture"))
    prefix = f"{architecture}."
    config = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
    config.setdefault("vocab_size", metadata.get("tokenizer.ggml.tokens"))
    config |= {"model_type": architecture, "projector_bytes": projector_bytes}
    # The input embeddings stay in host memory, unless they are also the output layer.
    config["host_bytes"] = tensors.get("token_embd.weight", 0) * ("output.weight" in tensors)
    files = _shards(path)
    if missing := next((file for file in files if not file.is_file()), None):
        return damaged(f"its shard {missing.name} is missing")
    if header.cut_short:
        return damaged(f"{path.name} is truncated")
    weights_bytes = sum(file.stat().st_size for file in files)
    try:
        return Model(config, weights_bytes, _shape(config))
    except UnknownShape as error:
        return Model(config, weights_bytes, None, f"its shape is unknown: {error}")


def damaged(reason: str) -> Model:
    return Model(unknown=reason, damaged=True)


def head_sizes(config: Config) -> tuple[int, int]:
    """Returns the number of cached elements per head, for the key and for the value."""
    heads = max(_per_layer(config, "attention.head_count", 1)) or 1
    plain = number(config, "embedding_length") // heads or 1
    key = number(config, "attention.key_length", default=plain)
    latent = "attention.key_length_mla" in config
    return key, 0 if latent else number(config, "attention.value_length", default=plain)


def _shards(path: Path) -> list[Path]:
    if not (shard := _SHARD.fullmatch(path.name)):
        return [path]
    numbers = range(1, int(shard[3]) + 1)
    return [path.with_name(f"{shard[1]}-{n:05}-of-{shard[3]}.gguf") for n in numbers]


def _shape(config: Config) -> Shape:
    if design := next((key for key in _UNKNOWN_DESIGNS if config.get(key)), None):
        raise UnknownShape(f"its header has {design}, which autolaunch does not model")
    if config.get("attention.causal") is False:
        raise UnknownShape("it is an encoder, which has no KV cache")
    layers = number(config, "block_count") - number(config, "nextn_predict_layers", default=0)
    if not 0 < layers <= _MAX_LAYERS:
        raise UnknownShape(f"it has {layers} layers")
    heads = _per_layer(config, "attention.head_count", layers)
    kv_key = "attention.head_count_kv"
    kv_heads = _per_layer(config, kv_key, layers) if kv_key in config else heads
    if period := number(config, "full_attention_interval", default=0):
        kv_heads = [n * ((i + 1) % period == 0) for i, n in enumerate(kv_heads)]
    width = sum(head_sizes(config))
    kinds = Counter(zip(kv_heads, _windows(config, layers), strict=False))
    attention = tuple(Layers(n, h, width, window) for (h, window), n in kinds.items() if h)
    if not attention:
        raise UnknownShape("it has no attention layers")
    hidden = number(config, "embedding_length")
    dense = _per_layer(config, "feed_forward_length", layers, default=4 * hidden)
    return Shape(
        layers,
        hidden,
        max(heads) or 1,
        number(config, "vocab_size"),
        max(dense),
        attention,
        _state_bytes(config) * (kv_heads.count(0) or layers),
    )


def _per_layer(config: Config, key: str, layers: int, default: int | None = None) -> list[int]:
    value = config.get(key)
    if isinstance(value, list) and value and all(isinstance(n, int) and n >= 0 for n in value):
        return value[:layers] if layers > 1 else value
    return [number(config, key, default=default)] * layers


def _windows(config: Config, layers: int) -> list[int | None]:
    if not (window := number(config, "attention.sliding_window", default=0)):
        return [None] * layers
    key = "attention.sliding_window_pattern"
    if isinstance(pattern := config.get(key), list):
        return [window if slides else None for slides in pattern]
    period = number(config, key, default=_WINDOW_PERIODS.get(config["model_type"]))
    return [window if (i + 1) % period else None for i in range(layers)]


def _state_bytes(config: Config) -> int:
    """Returns the size of one recurrent layer's float32 state, for one request slot."""
    kernel, inner, state, groups = (
        number(config, f"ssm.{key}", default=0)
        for key in ("conv_kernel", "inner_size", "state_size", "group_count")
    )
    return 4 * (max(kernel - 1, 0) * (inner + 2 * groups * state) + state * inner)
