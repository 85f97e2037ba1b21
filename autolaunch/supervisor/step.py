"""An error of our own turns one step of supervision off, and leaves the engine running."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Step:
    def __init__(self, activity: str, warn: Callable[[str], None]) -> None:
        """`activity` completes the words "no longer", as "watching for hangs" does."""
        self._activity, self._warn = activity, warn
        self.off = False

    def run(self, work: Callable[[], T]) -> T | None:
        """Returns what the work returns, or None from its first exception on."""
        if self.off:
            return None
        try:
            return work()
        except Exception as error:
            self.off = True
            self._warn(f"no longer {self._activity}, after a bug: {error!r}")
            return None
