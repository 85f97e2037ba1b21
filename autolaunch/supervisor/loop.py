"""The loop: plan, launch, watch, verify and serve. A failure adds evidence for the next plan."""

import contextlib

from autolaunch.core.causes import Exit
from autolaunch.core.failure import Failure
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.process.control import Control
from autolaunch.supervisor import resources, turns, unwatched
from autolaunch.supervisor.decider import Decider
from autolaunch.supervisor.guards import Guards
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.report import Report


class Supervisor:
    def __init__(self, known: Knowledge, report: Report, control: Control) -> None:
        self._known, self._report, self._control = known, report, control
        self._decider = Decider(known, report, control)
        self._guards = Guards(known, report.warn)
        self._has_served_once = False
        known.claims.warn = report.warn

    def run(self) -> int:
        """Returns the exit code."""
        with contextlib.closing(self._guards), contextlib.closing(self._known.claims):
            while not self._is_finished:
                decision = self._decider.decide()
                if isinstance(decision, Plan):
                    turns.begin(self._known, decision, self._control, self._report)
                if self._is_finished:
                    break
                if isinstance(decision, Refusal):
                    self._report.gave_up(decision, self._decider.evidence)
                    return decision.exit_code
                self._attempt(decision)
        self._report.stopped(
            self._report.survive("planning", self._decider.unfinished_repair, None)
        )
        is_unverified = self._known.options.once and not self._has_served_once
        return 128 + (self._control.stop_signal or 0) if is_unverified else Exit.OK

    @property
    def _is_finished(self) -> bool:
        return self._control.stopping or self._has_served_once

    def _attempt(self, plan: Plan) -> None:
        report, decider, before = self._report, self._decider, self._known.inputs.placement.cards
        report.launching(decider.attempts, plan)
        with Launch(self._known, plan, report.console, self._control) as launch:
            failure = unwatched.after_an_error(launch, report, lambda: self._serve(launch))
            if failure:
                turns.queue_again(self._known, report)
                failure = self._guards.hardware() or failure
                launch.record(failure=failure)
                decider.note_failure(launch.settle(launch.attempt.context))
                report.failed(launch.attempt, failure)
            elif self._is_finished:
                report.stopping(launch.grace_s, self._control.stop_signal)
        ended = report.survive(
            "the wait for GPU memory",
            lambda: resources.after(launch, before, decider.evidence, report),
            launch.attempt,
        )
        decider.add(ended)

    def _serve(self, launch: Launch) -> Failure | None:
        # These are imported late, so that the engine starts first even where cores are scarce.
        launch.tree.wait_until_started()
        from autolaunch.supervisor import serving, startup, verify

        ready = startup.watch(launch, self._guards, self._report.progress)
        if not isinstance(ready, verify.Ready):
            return ready
        if failure := self._decider.below_minimum(launch.settle(ready.context)):
            launch.record(answered=False)
            return failure
        attempt = launch.record(answered=True, verified=True)
        if self._decider.can_improve_on(attempt):
            self._report.taking_back(attempt)
            return None
        self._decider.accept(attempt)
        if not self._known.options.once:  # which keeps its turn until its memory is free again
            turns.end(self._known, self._report)
        self._report.serving(launch, ready, [*self._decider.evidence, attempt])
        self._has_served_once = self._known.options.once
        return (
            None if self._is_finished else serving.watch(launch, ready, self._guards, self._report)
        )
