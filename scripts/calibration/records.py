"""Reads the published start-ups into one form, and plans each of them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import published
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning.decision import Plan
from autolaunch.planning.forecast import Forecast, forecast
from knowing import known_of

OLDER, MODERN, COLLECTED = "measurements.jsonl", "modern.jsonl", "startups.yaml"


@dataclass(frozen=True, eq=False)
class Startup:
    file: str
    id: str
    engine: str
    version: str | None
    gpu: str
    args: list[str]
    config: dict[str, Any]
    weight_bytes: int
    logged: dict[str, float]

    @property
    def is_dense(self) -> bool:
        config = self.config
        has_windows = config.get("sliding_window") and config.get("use_sliding_window") is not False
        others = ("expert", "text_config", "vision_config")
        return not (has_windows or any(word in key for key in config for word in others))

    def memory(self, scratch: Path) -> MemoryModel:
        """A start-up that states no version is planned as the newest."""
        folder = published.write_model(scratch / self.id, self.config, self.weight_bytes)
        command = [*published.HEADS[self.engine], folder, *self.args]
        known = known_of(command, {"PATH": ""}, self.gpu, engine_version=self.version)
        return known.inputs.memory

    def error(self, found: Forecast) -> float:
        """Returns the relative error in tokens, or in bytes where no tokens were published."""
        if tokens := self.logged.get("kv_tokens"):
            return found.cache_tokens / tokens - 1
        return found.cache_bytes / 2**30 / self.logged["kv_gib"] - 1

    def is_in_range(self, found: Forecast) -> bool:
        low, high = found.cache_tokens_range
        return low <= max(found.cache_tokens, 1) / (1 + self.error(found) or 1e-9) <= high

    def cache_bytes(self, memory: MemoryModel) -> float:
        """Returns the size of the KV cache that has the logged tokens, or else the logged size."""
        if not (tokens := self.logged.get("kv_tokens")):
            return self.logged["kv_gib"] * 2**30
        settings, large = memory.settings({}), 2**44
        return large * tokens / memory.logged_tokens(settings, large, settings.context)

    def share_of_card(self, memory: MemoryModel, found: Forecast) -> float:
        """Returns by how much the KV cache was overestimated."""
        true_bytes = self.cache_bytes(memory)
        if self.file == OLDER:  # the tokens of some of these were counted in another way
            true_bytes = self.logged["kv_gib"] * 2**30
        return (found.cache_bytes - true_bytes) / memory.device.total_bytes


def as_given(memory: MemoryModel) -> Forecast:
    found = forecast(memory, Plan(memory.settings({}), (), memory.placement, 1, None), 1)
    assert found, memory.not_understood
    return found


def shared(folder: Path) -> Iterator[Startup]:
    for file in (OLDER, MODERN):
        for record in map(json.loads, (folder / file).read_text().splitlines()):
            if file == OLDER:
                model = folder / "models" / record["model"].replace("/", "--")
                record |= json.loads((model / "meta.json").read_text())
                record["config"] = json.loads((model / "config.json").read_text())
            yield Startup(
                file,
                record["id"],
                record["engine"],
                record.get("planned_as") or record["version"],
                f"{record['gpu_count']}x{record['gpu']}",
                record["args"],
                record["config"],
                record["weight_bytes"],
                record["observed"],
            )


def collected() -> Iterator[Startup]:
    data = yaml.safe_load(Path(__file__).with_name(COLLECTED).read_text())
    for one in data["startups"]:
        model = data["models"][one["model"]]
        config = {"dtype": "bfloat16", **data["shapes"][model["shape"]]}
        config |= {"quantization_config": model["format"]} if "format" in model else {}
        engine, version = one["engine"].split()
        args, size = one["args"].split(), model["bytes"]
        yield Startup(
            COLLECTED, one["id"], engine, version, one["gpu"], args, config, size, one["logged"]
        )
