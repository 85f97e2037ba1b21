"""A folder that has a model's config and size, and none of its weights."""

import enum
import json
import struct
from dataclasses import dataclass
from pathlib import Path

from autolaunch.models.shape import Config


class ConfigSource(enum.Enum):
    OWN = "their own config"
    SIBLING = "a sibling's config"


class SizeSource(enum.Enum):
    OWN = "their own recorded size"
    SIBLING = "a sibling's recorded size"
    COMPUTED = "a computed size"


@dataclass(frozen=True)
class StandIn:
    config: Config
    config_source: ConfigSource
    weights_bytes: int
    size_source: SizeSource

    @property
    def basis(self) -> str:
        return f"{self.config_source.value} and {self.size_source.value}"

    def write(self, folder: Path) -> None:
        """The weights are one sparse file, which takes no room on disk."""
        (folder / "config.json").write_text(json.dumps(self.config))
        size = self.weights_bytes
        tensor = {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}
        header = json.dumps({"weight": tensor}).encode()
        with (folder / "model.safetensors").open("wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            file.truncate(file.tell() + size)
