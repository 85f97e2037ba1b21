"""Resets the descriptors and signals that this process inherits, and handles stop signals."""

import os
import signal
import sys
from collections.abc import Callable

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_early: list[int] = []


def reset_inherited_state() -> None:
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:  # so that no pipe becomes stdout
        os.set_inheritable(fd, True)
    os.close(fd)
    for name, number, mode in (("stdin", 0, "r"), ("stdout", 1, "w"), ("stderr", 2, "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(number, mode, closefd=False))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def hold_stop_signals() -> None:
    on_stop_signal(_early.append)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def on_stop_signal(handler: Callable[[int], None]) -> None:
    """Installs the handler, and passes it the signals that arrived during start-up."""
    for signum in _STOP_SIGNALS:
        under_nohup = signum == signal.SIGHUP and signal.getsignal(signum) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(signum, lambda number, _: handler(number))
    for number in list(_early):
        handler(number)


def ignore_stop_signals() -> None:
    """Python removes its handlers as it exits, and a late signal would replace our exit code."""
    for signum in _STOP_SIGNALS:
        signal.signal(signum, signal.SIG_IGN)
