"""The loop: plan, launch, watch, verify, serve; on a failure add evidence and plan again."""

import contextlib

from autolaunch.core import own_errors
from autolaunch.core.failure import Exit, Failure
from autolaunch.discovery.job import Job
from autolaunch.planning.evidence import Plan, Refusal
from autolaunch.process.control import Control
from autolaunch.supervisor import resources, serving, startup, unwatched
from autolaunch.supervisor.decider import Decider
from autolaunch.supervisor.guards import Guards
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.report import Report
from autolaunch.supervisor.verify import Ready


class Supervisor:
    def __init__(self, job: Job, report: Report, control: Control) -> None:
        self._job, self._report, self._control = job, report, control
        self._decider = Decider(job, report, control)
        self._guards = Guards(job, report.warn)
        self._qualified = False

    def run(self) -> int:
        """Returns the exit code."""
        with contextlib.closing(self._guards):
            while not self._finished:
                decision = self._decider.decide()
                if self._finished:
                    break
                if isinstance(decision, Refusal):
                    self._report.gave_up(decision, self._decider.evidence)
                    return decision.exit_code
                self._attempt(decision)
        job, evidence, warn = self._job, self._decider.evidence, self._report.warn
        self._report.stopped(
            own_errors.survive(
                "planning", lambda: resources.unfinished_repair(job, evidence), None, warn
            )
        )
        unverified = self._job.options.once and not self._qualified
        return 128 + (self._control.stop_signal or 0) if unverified else Exit.OK

    @property
    def _finished(self) -> bool:
        return self._control.stopping or self._qualified

    def _attempt(self, plan: Plan) -> None:
        report, before = self._report, self._job.gpus
        report.launching(self._decider.launches, plan)
        with Launch(self._job, plan, report.console, self._control) as launch:
            self._job.has_launched = True
            failure = unwatched.after_an_error(
                launch, report, lambda: self._start_and_serve(launch)
            )
            if failure:
                launch.record(failure=self._guards.hardware() or failure)
                attempt = launch.settle(launch.attempt.context)
                self._decider.note(attempt)
                report.failed(attempt)
            elif self._finished:
                report.stopping(launch.grace_s, self._control.stop_signal)
        self._decider.add(
            own_errors.survive(
                "the wait for GPU memory",
                lambda: resources.after(launch, before, self._decider.evidence, report),
                launch.attempt,
                report.warn,
            )
        )

    def _start_and_serve(self, launch: Launch) -> Failure | None:
        ready = startup.watch(launch, self._guards, self._report.progress)
        if not isinstance(ready, Ready):
            return ready
        if failure := self._decider.below_floor(launch.settle(ready.context)):
            launch.record(answered=False)
            return failure
        attempt = launch.record(answered=True, verified=True)
        if self._decider.can_improve_on(attempt):
            self._report.taking_back(attempt)
            return None
        self._decider.accept(attempt)
        self._report.serving(launch, ready, [*self._decider.evidence, attempt])
        self._qualified = self._job.options.once
        return None if self._qualified else serving.watch(launch, ready, self._guards, self._report)
