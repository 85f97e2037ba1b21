"""Supervises an LLM engine until it serves.

The names in `__all__` are the whole Python interface; every submodule is private. Nothing is
imported until it is used, since the keeper and the signal handlers must be there quickly.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from autolaunch.api.plan import Preview
    from autolaunch.api.serve import Server
    from autolaunch.core.failure import LaunchError
    from autolaunch.diagnosis import Diagnosis

__all__ = ["LaunchError", "diagnose", "plan", "serve"]


def diagnose(log: str | bytes, *, engine: str | None = None) -> Diagnosis:
    """The cause of the last launch's failure in an engine's output, or the cause `none`."""
    from autolaunch import diagnosis

    data = log.encode(errors="replace") if isinstance(log, str) else log
    step = diagnosis.CHUNK_BYTES
    return diagnosis.diagnose((data[at : at + step] for at in range(0, len(data), step)), engine)


def plan(
    command: Sequence[str] | str,
    *,
    gpu: str | None = None,
    request_tokens: int = 2048,
    **options: Any,
) -> Preview:
    """The first launch, worked out and not made. Its attributes are the fields of `plan --json`."""
    import os

    from autolaunch.api.plan import preview
    from autolaunch.core.options import Options

    return preview(command, os.environ, Options(**options), gpu, request_tokens)


def serve(command: Sequence[str] | str, **options: Any) -> Server:
    """Start and repair the engine, and return once it is verified; else raise `LaunchError`.

    The options are those of the command line: `min_context=8192`, `pin=["max-model-len"]`.
    """
    from autolaunch.api.serve import Server

    return Server(command, **options)


def __getattr__(name: str) -> Any:
    if name != "LaunchError":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from autolaunch.core.failure import LaunchError

    return LaunchError
