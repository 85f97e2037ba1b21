"""Replaces this process with the engine's command, as if it had been run without autolaunch."""

import contextlib
import os
import signal
from collections.abc import Mapping, Sequence

from autolaunch.cli import output
from autolaunch.integrations.systemd import notify


def become(command: Sequence[str], env: Mapping[str, str]) -> None:
    """Returns only if the program cannot be run."""
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    for signum in ignored_by_python:
        signal.signal(signum, signal.SIG_DFL)
    with contextlib.suppress(OSError):
        os.execvpe(command[0], list(command), env)
    for signum in ignored_by_python:
        signal.signal(signum, signal.SIG_IGN)


def become_after(reason: str, command: Sequence[str], env: Mapping[str, str]) -> None:
    output.complain(f"warning: the command runs as given and unsupervised, after {reason}")
    if address := os.environ.get("NOTIFY_SOCKET"):
        # Nothing will report to systemd from now on, so its start timeout and watchdog must end.
        with contextlib.suppress(OSError):
            notify.send(address, "READY=1\nWATCHDOG_USEC=0\nSTATUS=running unsupervised")
    become(command, env)
