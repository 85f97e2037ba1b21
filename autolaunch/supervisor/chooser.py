"""`--choose-gpus` places each attempt, and claims its GPUs so that no other server chooses them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from autolaunch.core.causes import Exit
from autolaunch.core.failure import Failure
from autolaunch.core.hardware import Gpu
from autolaunch.messages import gpu_words
from autolaunch.planning import choosing
from autolaunch.planning.choosing import Candidate
from autolaunch.planning.decision import Refusal
from autolaunch.planning.evidence import Attempt, on_placement
from autolaunch.planning.inputs import Inputs
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.remembering import Remembered
from autolaunch.supervisor.survey import Survey, is_idle

_NONE_IDLE = (
    "Start it when enough GPUs are free, or let it wait for them with --wait-for-gpu S. "
    "With --memory SIZE or --reserve SIZE it may share a GPU that is in use."
)
_KEPT_ELSEWHERE = 24
_ALL_FAULTY = "`autolaunch doctor` says what to do about each GPU."


class Chooser:
    def __init__(
        self,
        known: Knowledge,
        remembered: Remembered,
        warn: Callable[[str], None],
        absent: Sequence[Gpu] | None = None,
    ) -> None:
        """`absent` are the cards of `plan --gpu`."""
        self._known, self._remembered, self._warn, self._absent = known, remembered, warn, absent
        self._cards: tuple[Gpu, ...] = ()
        """The chosen GPUs, as they were before the attempt."""
        self._may_claim = False
        self.is_crowded = False
        """GPUs that are in use would have served better than those that could be had."""

    def place_first(self, may_claim: bool, may_wait: bool = False) -> Refusal | None:
        """With `may_wait`, nothing is taken for as long as `is_crowded` is true."""
        record = self._remembered.record
        self._may_claim, self.is_crowded, self._cards = may_claim, False, ()
        inputs, survey = self._unplaced(), self._survey()
        obstacle = choosing.obstacle(inputs) or (None if survey.cards else "no GPU can be read")
        if obstacle:
            self._warn(f"--choose-gpus is not applied, since {obstacle}")
            return None
        evidence = list(record.attempts) if record and inputs.limits.preflight else []
        served = [one.repairs.choice for one in evidence if one.verified]
        old = served[-1] if served and self._remembered.has_same_limits else None

        def pick(unclaimed: Sequence[Gpu]) -> Candidate | None:
            offer = survey.offer([card for card in unclaimed if is_idle(card)])
            before = old and choosing.again(inputs, offer, old, evidence)
            if before and before.outlook.holds:
                return before
            found = self._best(survey, unclaimed, evidence)
            if not (found and found.outlook.serves):  # old failures alone never refuse a start
                found = self._best(survey, unclaimed, [a for a in evidence if not a.blames_ranks])
            self.is_crowded = self._would_be_better_alone(survey, found)
            if (
                before
                and before.outlook.serves
                and found
                and not found.outlook.beats(before.outlook)
            ):
                found = before
            is_of_use = found and (found.outlook.serves or not self.is_crowded)
            return found if is_of_use and not (may_wait and self.is_crowded) else None

        if found := self._claimed(survey, pick):
            self._take(survey, found, is_remembered=bool(old and found.choice.is_same(old)))
            self._keep_others(evidence)
            if self.is_crowded:
                self._warn(f"more GPUs would serve better, but {'; '.join(survey.why_not_idle())}")
            return None
        return self._refusal(survey) if inputs.limits.preflight else None

    def place_next(
        self, evidence: Sequence[Attempt], is_last_attempt: bool
    ) -> list[Attempt] | None:
        """Returns the evidence that holds for the next attempt, or None if no GPU is spare."""
        known, last = self._known, evidence[-1]
        is_faulty = last.cause == "hardware"
        if is_faulty and not any(card.index in known.faulty_cards for card in self._cards):
            known.faulty_cards.update(card.index for card in self._cards)  # only the log told of it
        if not (self._is_choosing and (is_faulty or choosing.may_leave(known.inputs, evidence))):
            return None if is_faulty else list(evidence)
        # After a fault nobody has waited for the memory of the other ranks to come back.
        survey = self._survey(as_before=is_faulty)
        everything = [*self._remembered.elsewhere, *evidence]

        def pick(unclaimed: Sequence[Gpu]) -> Candidate | None:
            return self._better(survey, unclaimed, everything, is_last_attempt and not is_faulty)

        if (found := self._claimed(survey, pick)) is None:
            return None if is_faulty else list(evidence)
        if (choice := known.inputs.repairs.choice) and choosing.is_ruled_out(choice, evidence):
            known.take_repairs(evidence[0].repairs)  # the fixes for those ranks did not help
        self._take(survey, found, after=last)
        self._keep_others(everything)
        return on_placement(everything, known.inputs.repairs.choice, known.inputs.placement.device)

    def can_improve(self, evidence: Sequence[Attempt]) -> bool:
        """Returns whether other GPUs are worth stopping the server that has just been verified."""
        known, choice = self._known, self._known.inputs.repairs.choice
        if not (self._is_choosing and choice):
            return False
        everything, cards = [*self._remembered.elsewhere, *evidence], known.inputs.placement.cards
        present = choosing.judged(self._unplaced(), cards, choice, everything).outlook
        if present.holds:
            return False
        survey = self._survey(as_before=True)
        found = self._better(survey, survey.unclaimed(), everything, False)
        return found is not None and found.outlook.beats(present)

    @property
    def _is_choosing(self) -> bool:
        """An engine may show only in its log that it runs on the CPU."""
        return bool(self._cards) and not self._known.workload.on_cpu

    def _better(
        self,
        survey: Survey,
        unclaimed: Sequence[Gpu],
        evidence: Sequence[Attempt],
        must_have_served: bool,
    ) -> Candidate | None:
        """Returns other GPUs than the present ones, if there is a reason to go there."""
        inputs, choice = self._unplaced(), self._known.inputs.repairs.choice
        assert choice
        ours = [card for card in survey.healthy if card.identity in choice.cards]
        present = None
        if len(ours) == len(choice.cards) and not choosing.is_ruled_out(choice, evidence):
            present = choosing.judged(inputs, ours, choice, evidence)
            is_alone = all(map(is_idle, ours)) or inputs.limits.limits_memory
            if present.outlook.holds and is_alone:
                return None
        offer = survey.offer([card for card in unclaimed if is_idle(card)])
        served = [one.repairs.choice for one in evidence if one.verified]
        if must_have_served and served and served[-1]:
            found = choosing.again(inputs, offer, served[-1], evidence)
        else:
            found = choosing.again(inputs, offer, choice, evidence) if present is None else None
            if not (found and found.outlook.holds) or choosing.is_ruled_out(choice, evidence):
                found = self._best(survey, unclaimed, evidence)
        if not (found and found.outlook.serves) or found.choice.is_same(choice):
            return None
        is_better = present is None or found.outlook.holds or found.outlook.beats(present.outlook)
        return found if is_better or must_have_served else None

    def _best(
        self, survey: Survey, unclaimed: Sequence[Gpu], evidence: Sequence[Attempt]
    ) -> Candidate | None:
        """The user who limits the memory means to share a GPU, if no idle one is left."""
        inputs, idle = self._unplaced(), [card for card in unclaimed if is_idle(card)]
        found = choosing.choose(inputs, survey.offer(idle), evidence)
        if inputs.limits.limits_memory and not (found and found.outlook.serves):
            return choosing.choose(inputs, survey.offer(survey.healthy), evidence)
        return found

    def _would_be_better_alone(self, survey: Survey, found: Candidate | None) -> bool:
        if found and found.outlook.holds:
            return False
        emptied = [replace(card, free_bytes=card.total_bytes) for card in survey.healthy]
        record = self._remembered.record
        evidence = record.attempts if record else ()
        alone = choosing.choose(self._unplaced(), survey.offer(emptied), evidence)
        return bool(alone and (found is None or alone.outlook.beats(found.outlook)))

    def _refusal(self, survey: Survey) -> Refusal | None:
        """If the machine has too few GPUs for the command, the usual checks say so."""
        clauses = "; ".join(survey.why_not_idle())
        if self.is_crowded:
            failure = Failure("free_memory_short", advice=_NONE_IDLE)
            return Refusal(failure, Exit.TRY_AGAIN, f"too few GPUs are idle: {clauses}")
        if len(survey.healthy) < self._unplaced().workload.ranks.gpus <= len(survey.cards):
            failure = Failure("hardware", advice=_ALL_FAULTY)
            return Refusal(failure, Exit.HARDWARE, f"too few GPUs are healthy: {clauses}", "health")
        return None

    def _claimed(
        self, survey: Survey, pick: Callable[[Sequence[Gpu]], Candidate | None]
    ) -> Candidate | None:
        if not self._may_claim:
            return pick(survey.unclaimed())
        picks: list[Candidate | None] = []

        def cards(unclaimed: list[Gpu]) -> Sequence[Gpu]:
            picks.append(found := pick(unclaimed))
            return found.cards if found else self._cards

        self._known.claims.choose(survey.healthy, cards)
        return picks[-1]

    def _take(
        self,
        survey: Survey,
        found: Candidate,
        is_remembered: bool = False,
        after: Attempt | None = None,
    ) -> None:
        known, self._cards = self._known, found.cards
        is_shared = not all(is_idle(card) and card in survey.unclaimed() for card in found.cards)
        reason = gpu_words.reason(found, is_remembered, is_shared, after)
        known.take_repairs(known.inputs.repairs._replace(choice=survey.written(found, reason)))
        known.read_machine(None if self._absent is None else found.cards)

    def _keep_others(self, evidence: Sequence[Attempt]) -> None:
        choice = self._known.inputs.repairs.choice
        assert choice
        others = [one for one in evidence if not choice.is_like(one.repairs.choice)]
        lasting = [one for one in others if one.is_lasting or one.blames_ranks]
        self._remembered.elsewhere = lasting[-_KEPT_ELSEWHERE:]

    def _survey(self, as_before: bool = False) -> Survey:
        env = self._unplaced().workload.command.env
        return Survey(self._known, env, self._cards if as_before else (), self._absent)

    def _unplaced(self) -> Inputs:
        inputs = self._known.inputs
        return replace(inputs, repairs=inputs.repairs._replace(choice=None))
