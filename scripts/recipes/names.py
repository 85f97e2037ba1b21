"""Tells from a model's name which other models have its shape, and how wide its weights are."""

import functools
import re

_FORMAT_BITS = {
    4: re.compile(r"(?i)fp4|int4|awq|w4a"),
    8: re.compile(r"(?i)fp8|int8|w8a"),
    16: re.compile(r"(?i)bf16"),
}
# These parts of a name tell the maker, the format, the tuning or the date, and not the shape.
_NOT_THE_SHAPE = re.compile(
    r"^(nvidia|meta|vllm)-"
    r"|-(instruct|thinking|reasoning|preview|exp|dspark|it|jp|base|\d{4,6})\b"
    r"|-(\w*fp[48]|int[48]|bf16|awq|gptq|qat|quantized|quark|w\da\d+|w-mxfp4)\b.*"
)
# Each of these releases was trained on from the one that it maps to, or is of the same series and
# size. The table is model-labelled.
_SAME_SHAPE = {
    "deepseek-r1": "deepseek-v3",
    "deepseek-v3.1": "deepseek-v3",
    "glm-4.5": "glm-4.7",
    "glm-4.6": "glm-4.7",
    "glm-4.6v": "glm-4.5v",
    "kimi-k2.6": "kimi-k2.5",
    "kimi-k2.7-code": "kimi-k2.5",
    "laguna-xs.2": "laguna-xs-2.1",
    "llama-3.3-70b": "llama-3.1-70b",
    "macaron-v1-coding-venti": "glm-5.2",
    "minimax-m2": "minimax-m2.5",
    "minimax-m2.1": "minimax-m2.5",
    "minimax-m2.7": "minimax-m2.5",
    "muse-glimmer": "muse-glimmer-30b",
    "qwen3guard-gen-0.6b": "qwen3-0.6b",
    "qwen3guard-gen-4b": "qwen3-4b",
    "qwen3guard-gen-8b": "qwen3-8b",
    "translategemma-27b": "gemma-3-27b",
}
_COUNT = re.compile(r"(?i)(?:^|-)(\d+(?:\.\d+)?)([mbt])\b")
_COUNT_UNITS = {"m": 1e6, "b": 1e9, "t": 1e12}


@functools.cache
def stem(name: str) -> str:
    """Models with the same stem are siblings: they are taken to have the same shape."""
    short = _NOT_THE_SHAPE.sub("", name.rpartition("/")[2].lower())
    return _SAME_SHAPE.get(short, short)


def format_bits(text: str) -> int | None:
    return next((bits for bits, words in _FORMAT_BITS.items() if words.search(text)), None)


def parameter_count(text: str) -> float | None:
    """Both `30B` and `qwen3-30b-a3b` give 30 billion."""
    count = _COUNT.search(text)
    return float(count[1]) * _COUNT_UNITS[count[2].lower()] if count else None
