"""An error in one of our own steps turns that step off. It never costs the engine its start."""

import os
from collections.abc import Callable
from typing import TypeVar

from autolaunch.core.failure import InputError

T = TypeVar("T")


def describe(error: Exception) -> str:
    if os.environ.get("AUTOLAUNCH_TRACEBACK"):
        import traceback

        traceback.print_exception(error)
    return f"an error in autolaunch ({type(error).__name__}: {error})"


def survive(step: str, work: Callable[[], T], otherwise: T, warn: Callable[[str], None]) -> T:
    """The result of `work`, or else `otherwise` after a warning. Bad input is still an error."""
    try:
        return work()
    except InputError:
        raise
    except Exception as error:
        warn(f"{step} is skipped after {describe(error)}")
        return otherwise
