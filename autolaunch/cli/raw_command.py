"""Steps aside: this process becomes the command, as if autolaunch had not been in front of it."""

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
        # Nobody is left to report to systemd, which would end the service for its silence.
        with contextlib.suppress(OSError):
            notify.send(address, "READY=1\nWATCHDOG_USEC=0\nSTATUS=running unsupervised")
    become(command, env)
