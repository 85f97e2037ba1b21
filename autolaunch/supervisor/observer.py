"""`--observe`: runs the command exactly as given, and says what the supervisor would have done."""

import contextlib
from dataclasses import replace

from autolaunch.core import own_errors
from autolaunch.core.failure import Exit, Failure
from autolaunch.core.options import CHECKS
from autolaunch.core.settings import Settings
from autolaunch.diagnosis import advice
from autolaunch.discovery.job import Job
from autolaunch.messages import words
from autolaunch.planning import planner
from autolaunch.planning.evidence import Attempt, Plan, Refusal
from autolaunch.planning.problem import Problem
from autolaunch.process.control import Control
from autolaunch.supervisor import preflight, serving, startup, unwatched
from autolaunch.supervisor.guards import Guards
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.remembering import Memory
from autolaunch.supervisor.report import Report
from autolaunch.supervisor.verify import Ready

_LONGEST_PAUSE_S = 20
"""After a failure that the engine may outlive, before it is checked again."""


class Observer:
    def __init__(self, job: Job, report: Report, control: Control) -> None:
        self._job, self._report, self._control = job, report, control
        self._guards = Guards(job, report.warn)
        self._qualified = False

    def run(self) -> int:
        """Returns the engine's own exit status, if it has ended by itself."""
        job, report, control = self._job, self._report, self._control
        job.read_devices()
        own_errors.survive("planning", self._tell_first_decision, None, report.warn)
        plan = own_errors.survive(
            "planning",
            lambda: Problem(job.request, job.engine, ()).as_typed(),
            Plan(Settings()),
            report.warn,
        )
        report.launching(1, plan)
        with contextlib.closing(self._guards), Launch(job, plan, report.console, control) as launch:
            job.has_launched = True
            failure = unwatched.after_an_error(launch, report, lambda: self._watch(launch))
            if failure:
                launch.record(failure=failure)
            else:
                report.stopping(launch.grace_s, control.stop_signal)
        if failure is None:
            report.stopped(None)
            unverified = job.options.once and not self._qualified
            return 128 + (control.stop_signal or 0) if unverified else Exit.OK
        report.failed(launch.attempt)
        own_errors.survive("planning", lambda: self._tell_next(launch.attempt), None, report.warn)
        status = _exit_status(launch)
        report.ended(failure, status)
        return status

    def _watch(self, launch: Launch) -> Failure | None:
        """Until the engine has ended. Returns None once it is to be stopped on request."""
        control, pause_s = self._control, min(_LONGEST_PAUSE_S, self._job.options.stall_timeout)
        while failure := self._start_and_serve(launch):
            if control.wait_until(lambda: launch.tree.ended or control.stopping, pause_s):
                return None if control.stopping else failure
            summary = advice.summary(failure, self._job.engine.profile.name)
            self._report.observed("stop", f"stopped the engine: {summary}", failure.cause)
            self._report.waiting("for the engine, which is left running")
            if failure.cause == "hardware":  # it has been said, and would hide all else
                self._job.options = replace(self._job.options, ignore=CHECKS)
            launch.listen_again()
        return None

    def _start_and_serve(self, launch: Launch) -> Failure | None:
        job, report = self._job, self._report
        ready = startup.watch(launch, self._guards, report.progress)
        if not isinstance(ready, Ready):
            return ready
        attempt = launch.settle(ready.context)
        if failure := planner.below_floor(job.request, job.engine, [attempt]):
            report.observed("stop", f"stopped the engine: {failure.lines[0]}", failure.cause)
        report.serving(launch, ready, [launch.record(answered=True, verified=True)])
        self._qualified = job.options.once
        return None if self._qualified else serving.watch(launch, ready, self._guards, report)

    def _tell_first_decision(self) -> None:
        job, warn = self._job, self._report.warn
        memory = Memory(job, warn, read_only=True)
        preflight.recall(job, memory)
        self._report.not_understood()
        refusal = preflight.port_refusal(job, warn) or preflight.refusal(job, warn)
        decision = refusal or preflight.first_decision(job, memory)[1]
        if isinstance(decision, Refusal):
            self._tell_refusal("refused the command", decision)
        elif decision.changes:
            self._tell_changes("changed the command", decision)

    def _tell_next(self, attempt: Attempt) -> None:
        job, warn = self._job, self._report.warn
        preflight.write_out_recipe(job, Memory(job, warn, read_only=True), attempt.failure, warn)
        decision = planner.plan(job.request, job.engine, [attempt])
        if isinstance(decision, Refusal):
            self._tell_refusal("failed as well", decision)
        elif decision.changes:
            self._tell_changes("started it again, with changes", decision)
        else:
            self._report.observed("restart", "started it again, unchanged")

    def _tell_refusal(self, action: str, refusal: Refusal) -> None:
        summary = advice.summary(refusal.failure, self._job.engine.profile.name)
        text = ": ".join(filter(None, [action, summary, refusal.reason]))
        self._report.observed("refuse", text, refusal.failure.cause)

    def _tell_changes(self, action: str, plan: Plan) -> None:
        engine = self._job.engine
        changes = [words.change_line(engine, change, {}) for change in plan.changes]
        command_line = words.command_line(engine, plan.values)
        self._report.observed("change", f"{action}: {words.listed(changes)}", None, command_line)


def _exit_status(launch: Launch) -> int:
    """As a shell would report it."""
    status = launch.tree.exit_status
    if launch.tree.exec_error or status is None:
        return Exit.ENVIRONMENT if launch.tree.exec_error else Exit.TRY_AGAIN
    return 128 - status if status < 0 else status
