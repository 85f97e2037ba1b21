"""An engine's own YAML config file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from autolaunch.core import yaml_file
from autolaunch.core.failure import ConfigError
from autolaunch.core.yaml_file import Loader

_LARGEST_KIB = 1024


def read(path: Path) -> dict[Any, Any]:
    return yaml_file.read(path, _LARGEST_KIB, _load, ConfigError)


def _load(data: bytes) -> dict[Any, Any]:
    try:
        config = yaml.load(data, Loader)
        repr(config)  # Python prints no number of over 4,300 digits
    except (ValueError, LookupError, AttributeError, OverflowError):  # as from `!!bool maybe`
        raise yaml_file.Wrong(": not valid YAML: a bad value") from None
    if not isinstance(config, dict | None):
        raise yaml_file.Wrong(" must hold `flag: value` lines")
    return config or {}


def as_flags(config: dict[Any, Any]) -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, bool):
            yield f"--{key}" if value else f"--no-{key}"
        elif isinstance(value, list):
            yield from (f"--{key}", *(str(v) for v in value if not isinstance(v, list | dict)))
        elif isinstance(value, dict):
            yield from (f"--{key}", json.dumps(value, default=str, skipkeys=True))
        else:
            yield from (f"--{key}", str(value))
