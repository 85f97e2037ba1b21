"""Chooses the folder that holds the state."""

import contextlib
import os
from pathlib import Path

from autolaunch import state
from autolaunch.core import blocking, folders
from autolaunch.host import namespaces
from autolaunch.models import caches

_SYSTEM_UNITS = Path("/var/lib")


def folder(state_dir: str | None, download_dir: str | None = None) -> Path:
    # systemd joins several state directories with colons.
    if chosen := state_dir or os.environ.get("STATE_DIRECTORY", "").partition(":")[0]:
        return Path(chosen)
    default = folders.users("STATE")
    if not folders.named("STATE") and namespaces.inside():
        with contextlib.suppress(OSError):
            return blocking.within(state.TIMEOUT_S, lambda: _persistent(default, download_dir))
    return default


def of_units() -> list[Path]:
    """Returns the state folders of generated units, whether they are the system's or the user's."""
    # Before version 254, systemd kept a user's StateDirectory= with their configuration.
    homes = (_SYSTEM_UNITS, folders.users("STATE").parent, folders.users("CONFIG").parent)
    return [path for home in homes for path in sorted(home.glob("autolaunch-*")) if path.is_dir()]


def _persistent(default: Path, download_dir: str | None) -> Path:
    """Returns the first candidate that is on a volume, and so outlives the container."""
    hub, *others = caches.every_cache(os.environ)
    # Hugging Face's tools warn about unknown folders inside the cache, so its parent comes first.
    homes = [*([hub.parent] if hub.name == "hub" else []), hub, *others, download_dir]
    choices = [default, *(Path(home, ".autolaunch") for home in homes if home)]
    return next(filter(namespaces.on_volume, choices), default)
