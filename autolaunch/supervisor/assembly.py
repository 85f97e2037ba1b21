"""Puts a supervisor together, for the command line and for `serve()`."""

import contextlib
from collections.abc import Mapping, Sequence

from autolaunch.discovery.job import Job
from autolaunch.integrations import termination_log
from autolaunch.integrations.event_file import PASSING, EventFile
from autolaunch.integrations.systemd.notify import Notifier
from autolaunch.process.control import Control
from autolaunch.process.relay import Console
from autolaunch.state.history import History
from autolaunch.supervisor.loop import Supervisor
from autolaunch.supervisor.observer import Observer
from autolaunch.supervisor.report import Listener, Report


def supervise(
    job: Job,
    control: Control,
    listeners: Sequence[Listener] = (),
    service_env: Mapping[str, str] | None = None,
) -> int:
    """Returns the exit code, once nothing of the engine is left.

    `service_env` has systemd's variables, if this process is the service's to speak for.
    """
    with contextlib.ExitStack() as stack:
        console = Console()
        stack.callback(console.close, control)
        ours: list[Listener] = []
        # First, so that /ready already agrees when anyone else hears of a change.
        if address := job.status_address():
            from autolaunch.integrations.status_port import StatusPort  # slow to import

            ours.append(stack.enter_context(contextlib.closing(StatusPort(*address))))
        if service_env and service_env.get("NOTIFY_SOCKET"):
            notifier = Notifier(job, service_env, console.say)
            ours.append(stack.enter_context(contextlib.closing(notifier)))
        if (service_env or job.options.termination_log) and (path := termination_log.path(job)):
            log = termination_log.TerminationLog(path, job)
            ours.append(stack.enter_context(contextlib.closing(log)))
        if job.options.events:
            ours.append(stack.enter_context(contextlib.closing(EventFile(job.options.events))))
        history = History(job.state_folder, (*PASSING, "phase"))
        ours.append(stack.enter_context(contextlib.closing(history)))
        job.inspect()
        report = Report(job, console, [*ours, *listeners])
        report.started()
        return (Observer if job.options.observe else Supervisor)(job, report, control).run()
