"""Which folder holds the state."""

import contextlib
import os
from pathlib import Path

from autolaunch import state
from autolaunch.core import blocking, folders
from autolaunch.host import namespaces
from autolaunch.models import caches


def folder(state_dir: str | None, download_dir: str | None = None) -> Path:
    # systemd joins several state directories with colons.
    if chosen := state_dir or os.environ.get("STATE_DIRECTORY", "").partition(":")[0]:
        return Path(chosen)
    usual = folders.users("STATE")
    if not folders.named("STATE") and namespaces.inside():
        with contextlib.suppress(OSError):
            return blocking.within(state.TIMEOUT_S, lambda: _lasting(usual, download_dir))
    return usual


def _lasting(usual: Path, download_dir: str | None) -> Path:
    """The first that the next container will find again."""
    hub, *others = caches.every_cache(os.environ)
    # Beside the hub's cache if that can be: its tools complain of strangers within it.
    homes = [*([hub.parent] if hub.name == "hub" else []), hub, *others, download_dir]
    choices = [usual, *(Path(home, ".autolaunch") for home in homes if home)]
    return next(filter(namespaces.on_volume, choices), usual)
