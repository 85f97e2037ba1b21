"""Reads an engine's own YAML config file, and writes an edited copy of it."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from autolaunch.core import yaml_file
from autolaunch.core.edit import Edit
from autolaunch.core.failure import ConfigError
from autolaunch.core.yaml_file import Loader
from autolaunch.engines.workload import Workload

_LARGEST_KIB = 1024


def read(path: Path) -> dict[Any, Any]:
    return yaml_file.read(path, _LARGEST_KIB, _load, ConfigError)


@contextlib.contextmanager
def with_private_copy(workload: Workload) -> Iterator[Workload]:
    """The user's own file is never edited. The copy can be read only by its owner."""
    if not workload.config_changes:
        yield workload
        return
    with contextlib.ExitStack() as stack:
        try:
            copy = stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".yaml"))
            yaml.safe_dump(dict(workload.config), copy, sort_keys=False)
            copy.flush()
        except OSError as error:
            raise ConfigError(f"no copy of the YAML file can be written: {error}") from None
        yield workload.edited([Edit.set("config", copy.name)])


def _load(data: bytes) -> dict[Any, Any]:
    try:
        config = yaml.load(data, Loader)
        repr(config)  # Python prints no number of over 4,300 digits
    except (ValueError, LookupError, AttributeError, OverflowError):  # as from `!!bool maybe`
        raise yaml_file.Wrong(": not valid YAML: a bad value") from None
    if not isinstance(config, dict | None):
        raise yaml_file.Wrong(" must hold `flag: value` lines")
    return config or {}
