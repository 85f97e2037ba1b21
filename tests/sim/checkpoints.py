"""Model presets, and their folders: a config.json and sparse safetensors files."""

import json
import struct

from .simengine.scenario import Model

MODELS = {
    "Qwen3-8B": Model("Qwen/Qwen3-8B", 16_381_470_720, 36, 4096, 12288, 32, 8, 40960),
    "32B": Model("sim/dense-32B", 65_524_246_528, 64, 5120, 25600, 64, 8, 40960),
    "70B": Model("sim/dense-70B", 141_107_412_992, 80, 8192, 28672, 64, 8, 131072, vocab=128256),
    "tiny": Model("sim/tiny", 269_030_016, 30, 576, 1536, 8, 4, 8192, head_dim=64, vocab=49152),
    "GLM-5-NVFP4": Model(
        "sim/GLM-5-NVFP4",
        400_000_000_000,
        layers=78,
        hidden=6144,
        intermediate=12288,
        heads=64,
        kv_heads=64,
        context=202752,
        head_dim=64,
        vocab=154880,
        kv_lora_rank=512,
        architecture="GlmMoeDsaForCausalLM",
        model_type="glm_moe_dsa",
        quantization="NVFP4",
    ),
}
SHARD_BYTES = 50 * 10**9


def write_checkpoint(folder, model):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(_config(model), indent=2))
    starts = range(0, model.weight_bytes, SHARD_BYTES)
    weight_map = {}
    for index, start in enumerate(starts):
        tensor = f"model.layers.{index}.mlp.up_proj.weight"
        weight_map[tensor] = f"model-{index + 1:05}-of-{len(starts):05}.safetensors"
        size = min(SHARD_BYTES, model.weight_bytes - start)
        _write_shard(folder / weight_map[tensor], tensor, size, bool(model.quantization))
    listing = {"metadata": {"total_size": model.weight_bytes}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(listing))


def _config(model):
    config = {
        "architectures": [model.architecture],
        "model_type": model.model_type,
        "torch_dtype": "bfloat16",
        "num_hidden_layers": model.layers,
        "hidden_size": model.hidden,
        "intermediate_size": model.intermediate,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_dim,
        "max_position_embeddings": model.context,
        "vocab_size": model.vocab,
    }
    if model.kv_lora_rank:
        config |= {"kv_lora_rank": model.kv_lora_rank, "qk_rope_head_dim": model.head_dim}
    if model.experts:
        config |= {
            "num_experts": model.experts,
            "num_experts_per_tok": model.active_experts,
            "moe_intermediate_size": model.intermediate // model.active_experts,
        }
    if model.window:
        config |= {"sliding_window": model.window, "sliding_window_pattern": model.period}
    if model.state_heads:
        config |= {
            "full_attention_interval": model.period,
            "linear_num_value_heads": model.state_heads,
            "linear_num_key_heads": 16,
            "linear_key_head_dim": 128,
            "linear_value_head_dim": 128,
            "mamba_ssm_dtype": "float32",
        }
    if model.quantization:
        config["quantization_config"] = {
            "quant_method": "modelopt",
            "quant_algo": model.quantization,
        }
    return config


def _write_shard(path, tensor, size, packed):
    dtype, width = ("U8", 1) if packed else ("BF16", 2)
    size -= size % width
    entry = {"dtype": dtype, "shape": [size // width], "data_offsets": [0, size]}
    header = json.dumps({"__metadata__": {"format": "pt"}, tensor: entry}).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + size)
