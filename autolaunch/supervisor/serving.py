"""Watches a ready server. Its log alone never stops it, since clients' prompts appear there."""

from autolaunch.core import events
from autolaunch.core.failure import Failure
from autolaunch.supervisor.guards import Guards
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.liveness import Liveness
from autolaunch.supervisor.report import Report
from autolaunch.supervisor.step import Step
from autolaunch.supervisor.verify import Ready

# Waking up is most of an idle supervisor's CPU use. An exit, a traceback or a signal also wakes it.
_PAUSE_S, _ALERT_PAUSE_S = 2.5, 1.0


def watch(launch: Launch, ready: Ready, guards: Guards, report: Report) -> Failure | None:
    """Returns the server's failure, or None once a stop is requested."""
    control = launch.control
    timeout_s = launch.options.hang_timeout or launch.options.stall_timeout
    launch.answered()
    watching = Step("watching for hangs", report.warn)
    liveness = watching.run(lambda: Liveness(launch, ready, report.while_serving))
    while not control.stopping:
        if launch.tree.ended:
            # A service manager may signal us and the engine together.
            return None if control.wait_until(lambda: control.stopping, 0.1) else launch.diagnose()
        launch.catch_up()
        if failure := guards.check(launch) or (liveness and watching.run(liveness.step)):
            return failure
        report.tell(events.Tick())
        is_suspect = liveness and not watching.off and liveness.may_be_failing
        is_alert = launch.known.inputs.shares_host_memory or is_suspect
        pause_s = _ALERT_PAUSE_S if is_alert else _PAUSE_S
        control.pause(min(pause_s, timeout_s / 20))
    return None
