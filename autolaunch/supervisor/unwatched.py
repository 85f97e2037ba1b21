"""Keeps an engine running after an error of our own has ended the watch over it."""

from collections.abc import Callable

from autolaunch.core import events, own_errors
from autolaunch.core.failure import Failure
from autolaunch.supervisor import turns
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.report import Report

_PAUSE_S = 1.0


def after_an_error(
    launch: Launch, report: Report, watch: Callable[[], Failure | None]
) -> Failure | None:
    """Calls `watch`. If that raises, this waits until the engine ends or a stop is requested."""
    try:
        return watch()
    except Exception as error:
        if launch.options.once:  # nobody is waiting for a server, only for the verdict
            raise
        report.warn(f"the engine runs on unwatched, after {own_errors.describe(error)}")
    turns.end(launch.known, report)
    report.unwatched(launch)
    while not (launch.tree.ended or launch.control.stopping):
        report.tell(events.Tick())
        launch.control.pause(_PAUSE_S)
    if launch.control.stopping:
        return None
    return report.survive("the diagnosis", launch.diagnose, Failure("unknown"))
