"""`--observe` runs the command exactly as given, and says what the supervisor would have done."""

import contextlib
from dataclasses import replace

from autolaunch.core import events
from autolaunch.core.causes import Exit
from autolaunch.core.failure import Failure
from autolaunch.discovery import fix_values
from autolaunch.messages import fixes, words
from autolaunch.planning import planner
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.problem import Problem
from autolaunch.planning.rewriting import Repairs
from autolaunch.process.control import Control
from autolaunch.supervisor import preflight, turns, unwatched
from autolaunch.supervisor.guards import Guards
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.remembering import Remembered
from autolaunch.supervisor.report import Report

_LONGEST_PAUSE_S = 20
"""An engine that outlives a failure is checked again after this long."""


class Observer:
    def __init__(self, known: Knowledge, report: Report, control: Control) -> None:
        self._known, self._report, self._control = known, report, control
        self._guards = Guards(known, report.warn)
        self._remembered = Remembered(known, report.warn, read_only=True)
        self._has_served_once = False

    def run(self) -> int:
        """Returns the engine's own exit status, if it has ended by itself."""
        known, report, control = self._known, self._report, self._control
        known.read_machine()
        report.survive("planning", self._tell_first_decision, None)
        known.take_repairs(Repairs(migrates=False))
        if known.options.choose_gpus:
            known.read_machine()  # the GPUs of the command as given, and not the chosen ones
        limits, memory = known.inputs.limits, known.inputs.memory
        plan = report.survive("planning", lambda: Problem.of(limits, memory).as_given(), Plan())
        known.claims.warn = report.warn
        turns.begin(known, plan, control, report)
        report.launching(1, plan)
        with (
            contextlib.closing(known.claims),
            contextlib.closing(self._guards),
            Launch(known, plan, report.console, control) as launch,
        ):
            failure = unwatched.after_an_error(launch, report, lambda: self._watch(launch))
            if failure:
                launch.record(failure=failure)
            else:
                report.stopping(launch.grace_s, control.stop_signal)
        if failure is None:
            report.stopped(None)
            is_unverified = known.options.once and not self._has_served_once
            return 128 + (control.stop_signal or 0) if is_unverified else Exit.OK
        report.failed(launch.attempt, failure)
        report.survive("planning", lambda: self._tell_next_decision(launch.attempt), None)
        report.ended(failure, status := _exit_status(launch))
        return status

    def _watch(self, launch: Launch) -> Failure | None:
        """Watches until the engine has ended. Returns None if it is to be stopped on request."""
        control, report = self._control, self._report
        pause_s = min(_LONGEST_PAUSE_S, self._known.options.stall_timeout)
        while failure := self._serve(launch):
            if control.wait_until(lambda: launch.tree.ended or control.stopping, pause_s):
                return None if control.stopping else failure
            report.observed("stop", f"stopped the engine: {report.summary(failure)}", failure.cause)
            report.tell(events.Waiting("for the engine, which is left running"))
            if failure.cause == "hardware":  # it has been said, and would hide all else
                self._guards.ignored |= {"health"}
            launch.listen_again()
        return None

    def _serve(self, launch: Launch) -> Failure | None:
        # These are imported late, so that the engine starts first.
        from autolaunch.supervisor import serving, startup, verify

        report = self._report
        ready = startup.watch(launch, self._guards, report.progress)
        if not isinstance(ready, verify.Ready):
            return ready
        attempt = launch.settle(ready.context)
        if failure := planner.below_minimum(self._known.inputs, [attempt]):
            report.observed("stop", f"stopped the engine: {failure.lines[0]}", failure.cause)
        turns.end(self._known, report)
        report.serving(launch, ready, [launch.record(answered=True, verified=True)])
        self._has_served_once = self._known.options.once
        return None if self._has_served_once else serving.watch(launch, ready, self._guards, report)

    def _tell_first_decision(self) -> None:
        known, warn = self._known, self._report.warn
        self._remembered.recall()
        self._report.not_understood()
        refusal = preflight.choose_gpus(known, self._remembered, warn)
        refusal = refusal or preflight.port_refusal(known, warn) or preflight.refusal(known, warn)
        decision = refusal or preflight.first_decision(known.inputs, self._remembered)[1]
        self._tell(decision, "refused the command", "changed the command")

    def _tell_next_decision(self, attempt: Attempt) -> None:
        known, warn = self._known, self._report.warn
        preflight.write_out_recipe(known, self._remembered, attempt.failure, warn)
        failure = attempt.failure and fix_values.filled(
            attempt.failure, known.workload, known.caches
        )
        decision = planner.plan(known.inputs, [replace(attempt, failure=failure)])
        if not self._tell(decision, "failed as well", "started it again, with changes"):
            self._report.observed("restart", "started it again, unchanged", None)

    def _tell(self, decision: Plan | Refusal, if_refused: str, if_changed: str) -> bool:
        """Returns whether there was anything to tell."""
        report = self._report
        if isinstance(decision, Refusal):
            summary = report.summary(decision.failure, decision.reason)
            report.observed("refuse", f"{if_refused}: {summary}", decision.failure.cause)
            return True
        inputs = replace(self._known.inputs, repairs=decision.repairs)
        edits = [words.edit_line(inputs.workload, edit, {}) for edit in decision.edits]
        if edits := [*fixes.announcements(inputs.edits), *edits]:
            command_line = words.planned_command_line(inputs, decision)
            report.observed("change", f"{if_changed}: {words.listed(edits)}", None, command_line)
        return bool(edits)


def _exit_status(launch: Launch) -> int:
    """Returns the status as a shell would report it."""
    status = launch.tree.exit_status
    if launch.tree.exec_error or status is None:
        return Exit.ENVIRONMENT if launch.tree.exec_error else Exit.TRY_AGAIN
    return 128 - status if status < 0 else status
