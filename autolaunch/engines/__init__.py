"""Each engine's command line and memory arithmetic. Nothing here reads or writes a file."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autolaunch.engines.adapter import Adapter


def adapter_for(name: str) -> "Adapter":
    """The profile profiles/engines/NAME.yaml goes with `ADAPTER` in the module NAME."""
    adapter: Adapter = importlib.import_module(f"{__name__}.{name}").ADAPTER
    return adapter
