"""Locates this package, its profiles, and the user's folders for config, data and state."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
IMPORT_ROOT = str(PACKAGE.parent)
"""A child interpreter needs this folder on its path to import the package."""
# The shipped profiles are inside the package in a wheel, and beside it in a checkout.
_IN_WHEEL = PACKAGE / "profiles/shipped"
PROFILES = _IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parent / "profiles"
_XDG_DEFAULTS = {"CONFIG": "~/.config", "DATA": "~/.local/share", "STATE": "~/.local/state"}


def engine_names() -> list[str]:
    """Returns the engines that have a profile."""
    return sorted((path.stem for path in (PROFILES / "engines").glob("*.yaml")), reverse=True)


def named(kind: str) -> Path | None:
    """Returns our folder in XDG_<kind>_HOME. The XDG specification ignores a relative path."""
    home = os.environ.get(f"XDG_{kind}_HOME", "")
    return Path(home, "autolaunch") if os.path.isabs(home) else None


def users(kind: str) -> Path:
    return named(kind) or Path(os.path.expanduser(_XDG_DEFAULTS[kind]), "autolaunch")
