"""Keeps the evidence between attempts, paces retries and restarts, and asks the planner."""

import collections
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from autolaunch.core import events
from autolaunch.core.causes import Exit
from autolaunch.core.failure import ConfigError, Failure
from autolaunch.diagnosis import rules
from autolaunch.discovery import fix_values
from autolaunch.messages import words
from autolaunch.planning import crashes, planner
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.rewriting import Repairs
from autolaunch.process.control import Control
from autolaunch.supervisor import preflight, resources
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.remembering import Remembered
from autolaunch.supervisor.report import Report

if TYPE_CHECKING:
    from autolaunch.supervisor.chooser import Chooser

_HOUR_S = 3600
_EVIDENCE_KEPT = 24
_FUTILE_CUT = (
    "the server ran out of memory just as it did before the last reduction, so that is taken back. "
    "The likely cause is a leak in the engine, or another process that grows"
)
# A server that was stopped just before this start may still be giving its memory back.
_LEAST_WAIT_FOR_IDLE_S = 3


class Decider:
    def __init__(self, known: Knowledge, report: Report, control: Control) -> None:
        self._known, self._report, self._control = known, report, control
        self._remembered = Remembered(known, report.warn)
        self._restarts: collections.deque[float] = collections.deque()
        self._last: Attempt | None = None
        self._last_plan = Plan()
        self._chooser: Chooser | None = None
        self.evidence: list[Attempt] = []
        self.attempts = 0
        """The number of attempts since the start, or since a server was last verified."""

    def decide(self) -> Plan | Refusal:
        known, control, report = self._known, self._control, self._report
        failure = self._last.failure if self._last else None
        if failure and failure.cause == "hardware" and not self._move():
            spare = "no other GPUs are idle and healthy" if self._chooser else None
            return Refusal.after(failure, spare)
        if self._last and (refusal := self._pace_restart(self._last) or self._follow_config_file()):
            return refusal
        if refusal := self._read_and_check(failure):
            return refusal
        decision = report.survive(
            "planning",
            lambda: resources.wait_for_other_processes(known, self._plan, control, report),
            self._without_a_planner(),
        )
        if isinstance(decision, Refusal):
            return decision
        left = known.options.max_attempts - self.attempts
        if failure and left <= 0:
            return _used_up(failure, f"--max-attempts {self.attempts} is used up")
        if left == 1 and self.attempts > 1:
            last_resort = report.survive(
                "planning", lambda: planner.last_that_answered(known.inputs, self.evidence), None
            )
            decision = last_resort or decision
        if decision.retries:
            self._back_off(decision.retries)
        self.attempts, self._last_plan = self.attempts + 1, decision
        known.take_repairs(decision.repairs)
        return decision

    def below_minimum(self, attempt: Attempt) -> Failure | None:
        self._forget_if_upgraded()
        inputs, evidence = self._known.inputs, [*self.evidence, attempt]
        return self._report.survive(
            "the check of the context", lambda: planner.below_minimum(inputs, evidence), None
        )

    def can_improve_on(self, attempt: Attempt) -> bool:
        inputs, evidence = self._known.inputs, [*self.evidence, attempt]
        has_spare, chooser = self.attempts + 2 <= self._known.options.max_attempts, self._chooser

        def can_improve() -> bool:
            return planner.can_improve(inputs, evidence) or bool(
                chooser and chooser.can_improve(evidence)
            )

        return has_spare and self._report.survive("planning", can_improve, False)

    def accept(self, attempt: Attempt) -> None:
        """Remembers an attempt that goes on to serve."""
        before, now = self._remembered.last_context, attempt.context
        if before and now and before != now:
            self._report.warn(f"the context is {now:,} tokens, and was {before:,} last time")
        self._remembered.keep([*self.evidence, attempt], verified=attempt)
        self.attempts = 0

    def note_failure(self, attempt: Attempt) -> None:
        """A container may be killed long before the engine's processes and memory are gone."""
        self._forget_if_upgraded()
        self._remembered.keep([*self.evidence, attempt])

    def add(self, attempt: Attempt) -> None:
        """Adds an attempt that has ended to the evidence."""
        self._forget_if_upgraded()
        if failure := attempt.failure:
            filled = self._report.survive(
                "looking for fixes", lambda: self._with_fixes(failure), failure
            )
            attempt = replace(attempt, failure=filled, time=time.time())
        self._last, kept = attempt, self.evidence
        if attempt.verified:
            # Of restarts that teach nothing, only the last is kept, so that they crowd nothing out.
            kept = [one for one in kept if one.failure and (one.is_lasting or not attempt.failure)]
        self.evidence = [*kept, attempt][-_EVIDENCE_KEPT:]
        self._remembered.keep(self.evidence)
        if self._report.survive(
            "planning", lambda: crashes.ends_in_futile_cut(self.evidence), False
        ):
            self._report.warn(_FUTILE_CUT)

    def unfinished_repair(self) -> Plan | None:
        """Returns the repair that a stop has kept from being tried."""
        if not self.evidence or (self.evidence[-1].verified and not self.evidence[-1].failure):
            return None
        inputs, cards = self._known.inputs, self._last_plan.placement.cards
        # The last attempt's memory may not be back yet, so its cards count as they were before it.
        then = {card.uuid: card for card in cards}
        visible = inputs.machine.cards and tuple(then.get(c.uuid, c) for c in inputs.machine.cards)
        inputs = replace(inputs, machine=replace(inputs.machine, cards=visible))
        decision = planner.plan(inputs, self.evidence)
        is_repair = isinstance(decision, Plan) and (
            decision.edits or decision.repairs != inputs.repairs
        )
        return decision if isinstance(decision, Plan) and is_repair else None

    def _with_fixes(self, failure: Failure) -> Failure:
        workload = self._known.workload
        if failure.cause == "hang" and not failure.fixes:
            failure = replace(failure, fixes=rules.hang_fixes(workload.profile.name, failure.phase))
        return fix_values.filled(failure, workload, self._known.caches)

    def _read_and_check(self, failure: Failure | None) -> Refusal | None:
        known, report, is_first = self._known, self._report, self._last is None
        known.read_machine()
        if is_first:
            report.survive("recalling earlier starts", self._recall, None)
        report.survive(
            "reading the recipe",
            lambda: preflight.write_out_recipe(known, self._remembered, failure, report.warn),
            None,
        )
        if is_first and known.options.choose_gpus:
            if refusal := report.survive("choosing GPUs", self._choose_first, None):
                return refusal
        elif not (failure and failure.cause == "hardware"):
            self._move()
        if is_first:
            report.not_understood()
        return report.survive(
            "checking", lambda: resources.prepare(known, self._control, report, is_first), None
        )

    def _choose_first(self) -> Refusal | None:
        from autolaunch.supervisor.chooser import Chooser

        control, wait_s = self._control, self._known.options.wait_for_gpu
        chooser = self._chooser = Chooser(self._known, self._remembered, self._report.warn)
        began, is_told = control.now(), False
        while True:
            waited_s = control.now() - began
            may_wait = waited_s < wait_s
            refusal = chooser.place_first(may_claim=True, may_wait=may_wait)
            is_over = waited_s >= max(wait_s, _LEAST_WAIT_FOR_IDLE_S) or control.stopping
            if is_over or not (refusal and chooser.is_crowded):
                return refusal
            if may_wait and not is_told:
                self._report.say(f"waiting up to {wait_s:g} s, since {refusal.reason}")
                is_told = True
            self._report.tell(events.Waiting("for idle GPUs"))
            control.pause(1)

    def _move(self) -> bool:
        """Goes to other GPUs if they are better. Returns whether there are any to go on with."""
        chooser, evidence = self._chooser, self.evidence
        if not (chooser and evidence):
            return False
        is_last = self._known.options.max_attempts - self.attempts == 1
        kept = self._report.survive(
            "choosing GPUs", lambda: chooser.place_next(evidence, is_last), None
        )
        self.evidence = evidence if kept is None else kept
        return kept is not None

    def _plan(self, inputs: Inputs) -> Plan | Refusal:
        if self._last is None:
            self.evidence, decision = preflight.first_decision(inputs, self._remembered)
            return decision
        return planner.plan(inputs, self.evidence)

    def _without_a_planner(self) -> Plan | Refusal:
        """The first attempt is the command as given, and a server that died starts as it was."""
        last = self._last
        if last and last.failure and not last.verified:
            return Refusal.after(last.failure)
        return (
            replace(self._last_plan, retries=0)
            if last
            else Plan(repairs=self._known.inputs.repairs)
        )

    def _recall(self) -> None:
        if record := self._remembered.recall():
            self._report.say(words.remembered(record.context, len(record.attempts)))
            self._report.tell(events.Remembered(len(record.attempts), record.context))

    def _follow_config_file(self) -> Refusal | None:
        try:
            is_edited = self._known.reread_files()
        except ConfigError as error:
            return Refusal(Failure("bad_arguments"), error.exit_code, str(error))
        if is_edited:
            self._report.config_edited()
            self._last, self.evidence = None, []
            self._known.take_repairs(Repairs(migrates=self._known.inputs.limits.preflight))
            self._remembered.forget()
            self._known.inspect()
        return None

    def _forget_if_upgraded(self) -> None:
        if self._remembered.is_outdated():
            self._remembered.forget()
            self.evidence = []

    def _pace_restart(self, last: Attempt) -> Refusal | None:
        if not (last.verified and last.failure):
            return None
        now, most, restarts = self._control.now(), self._known.options.max_restarts, self._restarts
        while restarts and now - restarts[0] > _HOUR_S:
            restarts.popleft()
        if len(restarts) >= most:
            return _used_up(last.failure, f"--max-restarts {most} is used up for this hour")
        restarts.append(now)
        self._report.say(f"restart {len(restarts)} of at most {most} in this hour")
        self._report.tell(events.Restart(len(restarts)))
        self._back_off(len(restarts))
        return None

    def _back_off(self, failures: int) -> None:
        self._report.tell(events.Waiting("backing off"))
        self._control.back_off(failures)


def _used_up(failure: Failure, reason: str) -> Refusal:
    """A hardware fault keeps its exit code, so that nothing restarts the server on that GPU."""
    code = failure.exit_code if failure.cause == "hardware" else Exit.TRY_AGAIN
    return Refusal(failure, code, reason)
