"""Puts a supervisor and its listeners together, for the command line and for `serve()`."""

import contextlib
from collections.abc import Mapping, Sequence

from autolaunch.core.events import Listener
from autolaunch.integrations import termination_log
from autolaunch.integrations.event_file import EventFile
from autolaunch.integrations.systemd.notify import Notifier
from autolaunch.process.control import Control
from autolaunch.process.relay import Console
from autolaunch.state.history import History
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.loop import Supervisor
from autolaunch.supervisor.observer import Observer
from autolaunch.supervisor.report import Report


def supervise(
    known: Knowledge,
    control: Control,
    listeners: Sequence[Listener] = (),
    service_env: Mapping[str, str] | None = None,
) -> int:
    """Returns the exit code, once nothing of the engine is left.

    `service_env` has systemd's variables, if this process may speak for the service.
    """
    options, service = known.options, known.service
    with contextlib.ExitStack() as stack:
        console = Console()
        stack.callback(console.close, control)
        ours: list[Listener] = []
        # This comes first, so that /ready already agrees when anyone else hears of a change.
        if address := service.status_address():
            from autolaunch.integrations.status_port import StatusPort  # slow to import

            ours.append(stack.enter_context(contextlib.closing(StatusPort(*address))))
        if service_env and service_env.get("NOTIFY_SOCKET"):
            notifier = Notifier(service, service_env, console.say)
            ours.append(stack.enter_context(contextlib.closing(notifier)))
        if path := options.termination_log or (service_env and termination_log.kubelets_path()):
            log = termination_log.TerminationLog(str(path), service)
            ours.append(stack.enter_context(contextlib.closing(log)))
        if options.events:
            ours.append(stack.enter_context(contextlib.closing(EventFile(options.events))))
        if options.on_event:
            from autolaunch.integrations.event_hook import EventHook  # slow to import

            env = known.workload.command.outer_env
            hook = EventHook(options.on_event, env, control, console.say)
            ours.append(stack.enter_context(contextlib.closing(hook)))
        ours.append(stack.enter_context(contextlib.closing(History(known.state_folder))))
        known.inspect()
        report = Report(known, console, [*ours, *listeners])
        report.started()
        return (Observer if options.observe else Supervisor)(known, report, control).run()
