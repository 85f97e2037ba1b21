"""Describes where to find the model that a command names."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from autolaunch.models.shape import Config


@dataclass(frozen=True)
class Source:
    name: str
    cwd: str = "."
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    revision: str | None = None
    cache: str | None = None
    token: str | None = field(default=None, repr=False)
    overrides: Config = field(default_factory=dict)
    gguf: str | None = None
    """For a GGUF model, this names the quant or file to load. "" means the default one."""
