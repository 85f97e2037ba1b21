"""Finds a config and a size for a model's name."""

import json
from collections.abc import Mapping
from pathlib import Path

from autolaunch.models import shape
from autolaunch.models.shape import Config
from recipes import names
from recipes.stand_in import ConfigSource, SizeSource, StandIn

# Four-bit checkpoints carry scales and keep some layers wider. Published ones of DeepSeek-R1,
# Kimi-K2 and Qwen3.5-397B take 0.58 to 0.63 bytes for each parameter.
_BYTES_PER_PARAMETER = {4: 0.6, 8: 1.0, 16: 2.0}
_FORMATS = {4: {"quant_method": "modelopt", "quant_algo": "NVFP4"}, 8: {"quant_method": "fp8"}}


class Library:
    """Names are compared without regard to case. What is added later replaces what was there."""

    def __init__(self) -> None:
        self._configs: dict[str, Config] = {}
        self._sizes: dict[str, int] = {}
        self._parameter_counts: dict[str, str] = {}
        self._precisions: dict[str, str] = {}

    def add_folder(self, folder: Path) -> None:
        """Reads three layouts, at any depth; docs/benchmarks.md describes them."""
        for path in sorted(folder.rglob("*--*_config.json")):
            if not path.name.endswith("_hf_quant_config.json"):
                self._add(path.name.removesuffix("_config.json"), json.loads(path.read_text()))
        for path in sorted(folder.rglob("*--*/meta.json")):
            config = json.loads(path.with_name("config.json").read_text())
            self._add(path.parent.name, config, json.loads(path.read_text())["weight_bytes"])
        for path in sorted(folder.rglob("*.jsonl")):
            for record in map(json.loads, path.read_text().splitlines()):
                if isinstance(name := record.get("model"), str):
                    self._add(name, record.get("config"), record.get("weight_bytes"))

    def add_facts(self, parameter_counts: Mapping[str, str], precisions: Mapping[str, str]) -> None:
        self._parameter_counts |= {names.stem(n): text for n, text in parameter_counts.items()}
        self._precisions |= {name.lower(): text for name, text in precisions.items()}

    def find(self, name: str) -> StandIn | None:
        name = name.lower()
        if not (siblings := _siblings(name, self._configs)):
            return None
        bits = self._bits(name)
        nearest = max(siblings, key=lambda other: (other == name, self._bits(other) == bits))
        config = self._configs[nearest]
        if self._bits(nearest) != bits:
            config = _in_format(config, bits)
        source = ConfigSource.OWN if nearest == name else ConfigSource.SIBLING
        if name in self._sizes:
            return StandIn(config, source, self._sizes[name], SizeSource.OWN)
        if size := self._sibling_bytes(name, bits):
            return StandIn(config, source, size, SizeSource.SIBLING)
        if size := self._computed_bytes(name, config, bits):
            return StandIn(config, source, size, SizeSource.COMPUTED)
        return None

    def errors_of_computed_sizes(self) -> list[float]:
        """Computes the size of each quantized model that has a recorded one, and compares them."""
        errors = []
        for name in self._sizes.keys() & self._configs.keys():
            bits = self._bits(name)
            if bits < 16 and (size := self._computed_bytes(name, self._configs[name], bits)):
                errors.append(size / self._sizes[name] - 1)
        return sorted(errors)

    def _add(self, name: str, config: Config | None, weights_bytes: int | None = None) -> None:
        name = name.replace("--", "/").lower()
        if isinstance(config, dict):
            self._configs[name] = config
        if weights_bytes:
            self._sizes[name] = weights_bytes

    def _bits(self, name: str) -> int:
        """The width of most weights. A name that states none has the format of the original."""
        originals = (n for n in _siblings(name, self._configs) if not names.format_bits(n))
        config = shape.flatten(
            self._configs.get(name) or self._configs.get(next(originals, ""), {})
        )
        for text in (name, config.get("expert_dtype"), self._precisions.get(name)):
            if bits := names.format_bits(text or ""):
                return bits
        quantization = config.get("quantization_config")
        return (names.format_bits(json.dumps(quantization)) or 4) if quantization else 16

    def _sibling_bytes(self, name: str, bits: int) -> int | None:
        alike = (other for other in _siblings(name, self._sizes) if self._bits(other) == bits)
        return next((self._sizes[other] for other in alike), None)

    def _computed_bytes(self, name: str, config: Config, bits: int) -> int | None:
        """The embedding table and the output layer stay in 16 bits."""
        stem = names.stem(name)
        parameters = (
            (self._sibling_bytes(name, 16) or 0) / 2
            or names.parameter_count(self._parameter_counts.get(stem, stem))
            or (self._sibling_bytes(name, 8) if bits != 8 else None)
        )
        if not parameters:
            return None
        inner = shape.flatten(config)
        tables = inner.get("vocab_size", 0) * inner.get("hidden_size", 0)
        tables *= 1 if inner.get("tie_word_embeddings") else 2
        return int(2 * tables + (parameters - tables) * _BYTES_PER_PARAMETER[bits])


def _siblings(name: str, known: Mapping[str, object]) -> list[str]:
    stem = names.stem(name)
    return [other for other in known if names.stem(other) == stem]


def _in_format(config: Config, bits: int) -> Config:
    """The config of a sibling in another format, as it would be in this one."""
    converted = {
        key: _in_format(value, 16) if isinstance(value, dict) else value
        for key, value in config.items()
        if key != "quantization_config"
    }
    return converted if bits == 16 else {**converted, "quantization_config": _FORMATS[bits]}
