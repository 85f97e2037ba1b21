"""Between two launches: keeps the evidence, paces retries and restarts, and asks the planner."""

import collections
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from autolaunch.core import own_errors
from autolaunch.core.failure import CAUSES, ConfigError, Exit, Failure
from autolaunch.core.settings import Settings
from autolaunch.discovery.job import Job
from autolaunch.planning import planner
from autolaunch.planning.evidence import Attempt, Plan, Refusal
from autolaunch.process.control import Control
from autolaunch.supervisor import preflight, resources
from autolaunch.supervisor.remembering import Memory
from autolaunch.supervisor.report import Report

T = TypeVar("T")
_HOUR_S = 3600
_EVIDENCE_KEPT = 24


class Decider:
    def __init__(self, job: Job, report: Report, control: Control) -> None:
        self._job, self._report, self._control = job, report, control
        self._memory = Memory(job, report.warn)
        self._asked = job.request
        self._restarts: collections.deque[float] = collections.deque()
        self._last: Attempt | None = None
        self._last_plan = Plan(Settings())
        self.evidence: list[Attempt] = []
        self.launches = 0
        """Since the start, or since a server was last verified."""

    def decide(self) -> Plan | Refusal:
        job, last = self._job, self._last
        failure = last.failure if last else None
        if failure and failure.cause == "hardware":
            return Refusal(failure, CAUSES[failure.cause].exit_code)
        if last and last.verified and failure and (refusal := self._pace_restart(failure)):
            return refusal
        if last and (refusal := self._follow_config_file()):
            return refusal
        last = self._last
        control, report = self._control, self._report
        job.read_devices()
        if last is None:
            self._survive("recalling earlier starts", self._recall, None)
        self._survive(
            "reading the recipe",
            lambda: preflight.write_out_recipe(job, self._memory, failure, report.warn),
            None,
        )
        if last is None:
            report.not_understood()
        if refusal := self._survive(
            "checking", lambda: resources.prepare(job, control, report, first=last is None), None
        ):
            return refusal
        decision = self._survive(
            "planning",
            lambda: resources.wait_for_neighbours(job, self._plan, control, report),
            self._without_a_planner(),
        )
        if isinstance(decision, Refusal):
            return self._with_floor_explained(decision)
        left = job.options.max_attempts - self.launches
        if failure and left <= 0:
            return Refusal(failure, Exit.TRY_AGAIN, f"--max-attempts {self.launches} is spent")
        if left == 1 and self.launches > 1:
            last_resort = self._survive(
                "planning",
                lambda: planner.last_resort(job.request, job.engine, self.evidence),
                None,
            )
            decision = last_resort or decision
        if decision.retries:
            self._back_off(decision.retries)
        self.launches += 1
        self._last_plan = decision
        return decision

    def below_floor(self, attempt: Attempt) -> Failure | None:
        self._forget_if_upgraded()
        job, evidence = self._job, [*self.evidence, attempt]
        return self._survive(
            "the check of the context",
            lambda: planner.below_floor(job.request, job.engine, evidence),
            None,
        )

    def can_improve_on(self, attempt: Attempt) -> bool:
        job, evidence = self._job, [*self.evidence, attempt]
        spare = self.launches + 2 <= job.options.max_attempts
        return spare and self._survive(
            "planning", lambda: planner.can_improve(job.request, job.engine, evidence), False
        )

    def accept(self, attempt: Attempt) -> None:
        """It serves."""
        before = self._memory.last_context
        if before and attempt.context and before != attempt.context:
            self._report.warn(
                f"the context is {attempt.context:,} tokens, and was {before:,} last time"
            )
        self._memory.keep([*self.evidence, attempt], verified=attempt)
        self.launches = 0

    def note(self, attempt: Attempt) -> None:
        """It has failed. A container may be killed long before the tree and its memory are gone."""
        self._forget_if_upgraded()
        self._memory.keep([*self.evidence, attempt])

    def add(self, attempt: Attempt) -> None:
        """It has ended."""
        self._forget_if_upgraded()
        self._last = attempt
        kept = self.evidence
        if attempt.verified:
            kept = [earlier for earlier in kept if earlier.failure]
        if attempt.verified and attempt.failure:
            # Of restarts that teach nothing, only the last is kept, so that they crowd nothing out.
            kept = list(filter(planner.is_lasting, kept))
        self.evidence = [*kept, attempt][-_EVIDENCE_KEPT:]
        self._memory.keep(self.evidence)

    def _plan(self, job: Job) -> Plan | Refusal:
        if self._last is None:
            self.evidence, decision = preflight.first_decision(job, self._memory)
            return decision
        return planner.plan(job.request, job.engine, self.evidence)

    def _without_a_planner(self) -> Plan | Refusal:
        """The first attempt is the command as given, and a server that died starts as it was."""
        last = self._last
        if last and last.failure and not last.verified:
            return Refusal(last.failure, CAUSES[last.failure.cause].exit_code)
        return replace(self._last_plan, retries=0) if last else Plan(Settings())

    def _survive(self, step: str, work: Callable[[], T], otherwise: T) -> T:
        return own_errors.survive(step, work, otherwise, self._report.warn)

    def _recall(self) -> None:
        preflight.recall(self._job, self._memory)
        if record := self._memory.record:
            self._report.remembering(record.context, len(record.attempts))

    def _follow_config_file(self) -> Refusal | None:
        try:
            edited = self._job.reread_arguments()
        except ConfigError as error:
            return Refusal(Failure("bad_arguments"), error.exit_code, str(error))
        if edited:
            self._report.config_edited()
            self._last = None
            self._forget()
            self._job.inspect()
        return None

    def _forget_if_upgraded(self) -> None:
        if self._memory.is_outdated():
            self._forget()

    def _forget(self) -> None:
        """Undoes `_recall`, and drops what has been learnt since."""
        self._memory.record, self.evidence, self._job.request = None, [], self._asked

    def _with_floor_explained(self, refusal: Refusal) -> Refusal:
        floor = self._job.request.min_context
        if refusal.failure.family != "memory" or floor == self._asked.min_context:
            return refusal
        note = (
            f"the minimum of {floor:,} tokens is 95% of the context that was verified before; "
            "--min-context or `autolaunch forget` lifts it"
        )
        return replace(refusal, reason="; ".join(filter(None, [refusal.reason, note])))

    def _pace_restart(self, failure: Failure) -> Refusal | None:
        now, most = self._control.now(), self._job.options.max_restarts
        while self._restarts and now - self._restarts[0] > _HOUR_S:
            self._restarts.popleft()
        if len(self._restarts) >= most:
            return Refusal(failure, Exit.TRY_AGAIN, f"--max-restarts {most} is spent for this hour")
        self._restarts.append(now)
        self._report.restarting(len(self._restarts))
        self._back_off(len(self._restarts))
        return None

    def _back_off(self, failures: int) -> None:
        self._report.waiting("backing off")
        self._control.back_off(failures)
