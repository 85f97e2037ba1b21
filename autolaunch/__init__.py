"""Starts vLLM, SGLang, TensorRT-LLM or llama.cpp, and repairs its settings until it serves.

The names in `__all__` are the whole Python interface; every submodule is private. Nothing is
imported until it is used, since the keeper and the signal handlers must be there quickly.

A command is a list of words, or a string that is split as a shell would split it. The options are
those of the command line, and take the same text or a Python value: `min_context="8k"`,
`pin=["max-model-len"]`, `profile=Path("own.yaml")`. Wrong usage raises `ValueError`.
"""

from __future__ import annotations

import contextlib
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from autolaunch.api.diagnose import Diagnosis
    from autolaunch.api.plan import Preview
    from autolaunch.api.serve import Server
    from autolaunch.api.size import Sizes
    from autolaunch.core.failure import LaunchError

    Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

__all__ = ["LaunchError", "diagnose", "plan", "serve", "size"]


def diagnose(
    log: str | bytes | os.PathLike[str],
    *,
    engine: str | None = None,
    command: Sequence[str] | str = (),
    profile: Paths | None = None,
) -> Diagnosis:
    """Names the cause of the last failure in an engine's output. A `str` is never a file's name."""
    from autolaunch.api import diagnose as diagnosis
    from autolaunch.core.options import Options
    from autolaunch.diagnosis.saved_log import CHUNK_BYTES

    if isinstance(log, os.PathLike):
        from autolaunch.cli.diagnose import read_chunks

        chunks = read_chunks(os.path.abspath(log))
    else:
        data = log.encode(errors="replace") if isinstance(log, str) else log
        chunks = (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))
    with _using(profile):
        return diagnosis.diagnose(chunks, Options(engine=engine), _words(command), os.environ)


def plan(
    command: Sequence[str] | str,
    *,
    gpu: str | None = None,
    request_tokens: int | str = 2048,
    weights: int | str | None = None,
    profile: Paths | None = None,
    **options: Any,
) -> Preview:
    """Works out the first attempt without making it. The result has the fields of `plan --json`."""
    from autolaunch.api.plan import REQUEST_TOKENS, preview
    from autolaunch.core.options import from_keywords, read, size_or_0, tokens_or_0

    length = read("request_tokens", request_tokens, tokens_or_0) or REQUEST_TOKENS
    chosen, weights_bytes = from_keywords(options), read("weights", weights, size_or_0)
    with _using(profile):
        return preview(_words(command), os.environ, chosen, gpu, length, weights_bytes)


def size(
    command: Sequence[str] | str,
    *,
    users: int | str,
    request_tokens: int | str | None = None,
    gpu: Sequence[str] | str = (),
    weights: int | str | None = None,
    profile: Paths | None = None,
    **options: Any,
) -> Sizes:
    """Finds the least set-up on each card for a load. It has the fields of `size --json`."""
    from autolaunch.api import size as sizes
    from autolaunch.core.options import from_keywords, read, size_or_0

    load = (
        read("users", users, sizes.read_users) or read("users", 0, sizes.read_users),
        read("request_tokens", request_tokens, sizes.read_tokens),
    )
    gpus = read("gpu", [gpu] if isinstance(gpu, str) else gpu or (), list)
    chosen, weights_bytes = from_keywords(options), read("weights", weights, size_or_0)
    with _using(profile):
        return sizes.size(_words(command), os.environ, chosen, *load, gpus, weights_bytes)


def serve(command: Sequence[str] | str, *, profile: Paths | None = None, **options: Any) -> Server:
    """Starts and repairs the engine, and returns once it is ready, or raises `LaunchError`."""
    from autolaunch.api.serve import Server
    from autolaunch.core.options import from_keywords

    with contextlib.ExitStack() as held:
        held.enter_context(_using(profile, is_server=True))
        return Server(_words(command), from_keywords(options), held)


def _words(command: Sequence[str] | str) -> Sequence[str]:
    from autolaunch.core import shell_words

    if isinstance(command, os.PathLike):  # a model's folder
        return [os.fspath(command)]
    return shell_words.split(command) if isinstance(command, str) else command


_calls: list[tuple[list[str], bool]] = []
"""For each call in progress, its profiles and whether it is a server's."""


@contextlib.contextmanager
def _using(profile: Paths | None, is_server: bool = False) -> Iterator[None]:
    """Profiles are loaded for the whole process. They are a server's until it ends,
    except while `plan` or `diagnose` runs with others.
    """
    from autolaunch import profiles
    from autolaunch.core.failure import UsageError
    from autolaunch.core.options import read
    from autolaunch.diagnosis import rules

    def switch(old: list[str], new: list[str]) -> None:
        if old != new:
            rules.index.cache_clear()
            profiles.use(new)

    given = [profile] if isinstance(profile, str | os.PathLike) else profile or []
    paths = read("profile", given, lambda each: [os.path.abspath(one) for one in each])
    others = list(_calls)
    if any(theirs != paths and (is_server or not serves) for theirs, serves in others):
        raise UsageError("servers or calls that run at the same time must have the same profile=")
    _calls.append((paths, is_server))
    try:
        switch(others[-1][0] if others else [], paths)
        yield
    finally:
        _calls.remove((paths, is_server))
        with contextlib.suppress(UsageError):  # The next call that needs those profiles says so.
            switch(paths, _calls[-1][0] if _calls else [])


def __getattr__(name: str) -> Any:
    if name != "LaunchError":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from autolaunch.core.failure import LaunchError

    return LaunchError
