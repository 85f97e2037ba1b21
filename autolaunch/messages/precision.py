"""Names the number formats of a model's weights and of its KV cache."""

import re

from autolaunch.engines import costs
from autolaunch.engines.memory_model import MemoryModel

# The first that occurs in the checkpoint's quantization settings applies.
_STORED = {
    "mxfp4": r"mxfp4",
    "nvfp4": r"nvfp4",
    "fp4": r"fp4",
    "int4": r"int4|w4|4bit': True|bits\W{1,4}4",
    "fp8": r"fp8|float-quantized",
    "int8": r"int8|w8|8bit': True|bits\W{1,4}8",
}
_FLOATS = {"half": "fp16", "float16": "fp16", "float": "fp32", "float32": "fp32"}


def of_weights(memory: MemoryModel) -> str:
    workload, config = memory.workload, memory.workload.model.config
    if workload.adapter.reads_gguf:
        return "gguf"
    if not workload.model.quantized:
        return workload.flags.quantization or _of_floats(memory)
    stored = str(config.get("quantization_config") or config.get("compression_config"))
    stored += str(config.get("expert_dtype"))  # the experts are most of the weights
    return next((name for name, sign in _STORED.items() if re.search(sign, stored, re.I)), "stored")


def of_cache(memory: MemoryModel) -> str:
    settings = memory.settings({})
    if memory.workload.adapter.reads_gguf:
        return settings.kv_dtype or "f16"
    name = (settings.kv_dtype or "auto").partition("_")[0]
    if costs.cache_element_bytes(memory, settings) >= 2:
        return _of_floats(memory)
    return "fp8" if name == "auto" else name


def _of_floats(memory: MemoryModel) -> str:
    """A card below compute capability 8.0 has no bfloat16, and float32 is served in 16 bits."""
    workload, capability = memory.workload, memory.device and memory.device.capability
    if (dtype := workload.flags.dtype) not in (None, "auto"):
        return _FLOATS.get(str(dtype), "bf16")
    is_old = capability and capability < (8, 0)
    return "fp16" if is_old or workload.model.stored_dtype == "float16" else "bf16"
