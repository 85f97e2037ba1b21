"""Runs calls that can hang: on a dead mount, a stuck driver or another program."""

import concurrent.futures
import contextlib
import json
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T], then: Callable[[], None] = lambda: None) -> Future[T]:
    """Runs the work in a daemon thread, which cannot delay our exit as an executor's would."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        then()

    threading.Thread(target=run, daemon=True).start()
    return future


def within(timeout_s: float, work: Callable[[], T]) -> T:
    try:
        return in_background(work).result(timeout_s)
    except concurrent.futures.TimeoutError:  # a class of its own in Python 3.10
        raise TimeoutError from None


def program(argv: Sequence[str], env: Mapping[str, str], timeout_s: float, stdin: str = "") -> Any:
    """Runs a program, and returns the JSON on its last line of output, or None if it fails."""
    try:
        return json.loads((output(argv, env, timeout_s, stdin) or "").splitlines()[-1])
    except (ValueError, IndexError):
        return None


def output(
    argv: Sequence[str], env: Mapping[str, str], timeout_s: float, stdin: str = ""
) -> str | None:
    """Runs a program, and returns its standard output, or None if it fails."""
    import sh  # imported late: it would add a third to the time that `plan` takes

    failures = (sh.ErrorReturnCode, sh.TimeoutException, sh.CommandNotFound, sh.ForkException)
    with contextlib.suppress(*failures, OSError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # fork() with threads; exec follows
        paths = env["PATH"].split(":") if "PATH" in env else None
        printed = sh.Command(argv[0], paths)(
            *argv[1:], _env=dict(env), _in=stdin or "\n", _timeout=timeout_s, _tty_out=False
        )
        return str(printed)
    return None
