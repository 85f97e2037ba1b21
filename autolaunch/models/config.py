"""Brings a Hugging Face config into one spelling, and reads numbers from it."""

from collections.abc import Mapping, Sequence
from typing import Any

from autolaunch import profiles

Config = Mapping[str, Any]


class UnknownShape(ValueError):
    pass


def flatten(config: Config) -> Config:
    """Lifts the language model's keys to the top, and applies profiles/configs.yaml."""
    merged = dict(config)
    for key in ("thinker_config", "text_config", "language_config", "llm_config"):
        if isinstance(inner := merged.get(key), dict):
            merged |= {k: v for k, v in inner.items() if v is not None}
    family = profiles.read("configs").get(str(merged.get("model_type")), {})
    keys = family.get("keys", {})
    found = {key: value for key, path in keys.items() if (value := _at(merged, path)) is not None}
    translated = {keys[key].partition(".")[0] for key in found}
    merged = {key: value for key, value in merged.items() if key not in translated} | found
    if (names := family.get("layers")) and isinstance(types := merged.get("layer_types"), list):
        merged["layer_types"] = [names.get(str(name), name) for name in types]
    return {**family.get("defaults", {}), **merged}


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


def scaled_length(config: Config, keys: Sequence[str], factor: object) -> int | None:
    """Returns the first of these lengths times a RoPE factor, or None if either is unusable."""
    if not isinstance(factor, int | float) or not 0 < factor < 1e6:
        return None
    try:
        return int(number(config, *keys) * factor) or None
    except UnknownShape:
        return None


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
