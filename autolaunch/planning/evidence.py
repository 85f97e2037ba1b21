"""The attempts that have been made, and the settings that each of them really ran with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from autolaunch.core.failure import Failure
from autolaunch.core.hardware import Device
from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import AUTO, Changes, Settings
from autolaunch.core.units import MIB
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning.rewriting import Choice, Repairs

DRIFT_BYTES = 256 * MIB
"""Two readings of free GPU memory that differ by less than this count as the same."""
_MAY_COME_FROM_MORE_RANKS = ("bad_arguments", "unsupported", "nccl", "shm", "hang", "unknown")


@dataclass(frozen=True)
class Attempt:
    changes: Changes
    measured: Measurements = field(default_factory=Measurements)
    device: Device | None = None
    failure: Failure | None = None
    answered: bool = False
    """A short request passed, whatever happened under load."""
    verified: bool = False
    context: int | None = None
    """The context that it served, if it got that far."""
    repairs: Repairs = field(default_factory=Repairs)
    time: float = 0
    """When it failed, in seconds since 1970, or else 0."""

    @property
    def cause(self) -> str | None:
        return self.failure.cause if self.failure else None

    @property
    def is_lasting(self) -> bool:
        """A later start can learn from this attempt."""
        failure = self.failure
        if failure is None or self.verified:
            return self.verified
        if failure.transient or failure.cause == "free_memory_short":
            return False
        rejects_our_change = self.changes and failure.cause in ("bad_arguments", "unsupported")
        return failure.family == "memory" or bool(rejects_our_change)

    @property
    def blames_ranks(self) -> bool:
        """The parallel sizes that --choose-gpus added may have kept it from starting."""
        is_wider = self.repairs.choice and self.repairs.choice.sizes
        return bool(is_wider) and not self.verified and self.cause in _MAY_COME_FROM_MORE_RANKS

    def repeats(self, earlier: "Attempt") -> bool:
        """Returns whether the same allocation failed with the same memory left, despite a cut."""
        now, then = (
            (a.cause, a.measured.tried_bytes, a.measured.left_bytes) for a in (self, earlier)
        )
        is_cut = self.changes != earlier.changes and not (self.verified or earlier.verified)
        return is_cut and now == then and all(now)

    def ended_with(self, afterwards: Device | None) -> "Attempt":
        """A process that came or went during the attempt is no evidence against its settings."""
        if self.device is None or afterwards is None or same_free_memory(self.device, afterwards):
            return replace(self, device=self.device or afterwards)
        attempt = replace(self, device=min(self.device, afterwards, key=lambda d: d.free_bytes))
        if self.cause in ("context_exceeds_kv", "no_kv_memory"):
            return attempt.as_transient()
        return attempt

    def as_transient(self) -> "Attempt":
        failure = self.failure and replace(self.failure, transient=True)
        return replace(self, measured=Measurements(), failure=failure)


@dataclass(frozen=True, eq=False)
class Tried:
    """An attempt, with the memory as it was then and the settings that were in force."""

    attempt: Attempt
    memory: MemoryModel
    settings: Settings


def same_free_memory(then: Device | None, now: Device | None) -> bool:
    if then is None or now is None:
        return True
    # What a host has available is never twice the same.
    drift = 0.1 * now.total_bytes if now.is_host_memory else DRIFT_BYTES
    return abs(now.free_bytes - then.free_bytes) <= drift


def on_placement(
    evidence: Sequence[Attempt], choice: Choice | None, device: Device | None
) -> list[Attempt]:
    """Returns the attempts that hold for the chosen GPUs, as if they had been made there."""
    if choice is None:
        return [one for one in evidence if one.repairs.choice is None]
    found = []
    for one in evidence:
        then, is_faulty = one.repairs.choice, one.cause == "hardware"
        if not (then and choice.is_like(then)) or (is_faulty and not one.verified):
            continue
        if choice.is_same(then) or same_free_memory(one.device, device):
            repairs = one.repairs._replace(choice=choice)
            found.append(replace(one, repairs=repairs, failure=None if is_faulty else one.failure))
    return found


def replay(memory: MemoryModel, attempt: Attempt) -> Tried:
    then = memory.on(attempt.device) if attempt.device else memory
    return Tried(attempt, then, settings_in_force(then, attempt.changes, [attempt]))


def settings_in_force(
    memory: MemoryModel, changes: Changes, evidence: Sequence[Attempt]
) -> Settings:
    """Where an attempt has logged a default, that replaces our idea of it."""
    defaults: dict[str, Any] = {}
    settings, given = memory.settings(changes), memory.workload.flags.settings()
    for attempt in evidence:
        log, changed = attempt.measured, dict(attempt.changes)
        if changed.get("context") == AUTO and log.context is not None:
            del changed["context"]  # it logs the model's own length before it fits one
        for key, kind, value in (
            ("fraction", float, log.fraction),
            ("context", int, log.context or log.failed_context or log.advertised_context),
            ("batch_tokens", int, log.batch_tokens),
            ("seqs", int, log.seqs),
        ):
            if value and value > 0 and key not in {*changed, *changes, *given}:
                defaults.setdefault(key, kind(memory.as_flag(key, value, settings)))
    return replace(settings, **defaults)
