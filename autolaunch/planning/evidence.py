"""What goes into a plan and what comes out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from autolaunch.core.failure import Exit, Failure
from autolaunch.core.settings import AUTO, SETTINGS, Device, Settings, Values
from autolaunch.engines.engine import Engine

DEFAULT_FLOOR = 2048
# Settings whose value in force an engine may log.
_LOGGED = {"fraction": float, "context": int, "batch_tokens": int, "seqs": int}


@dataclass(frozen=True)
class Request:
    min_context: int | None = None
    min_concurrency: int = 1
    pinned: frozenset[str] = frozenset()
    allowed: frozenset[str] = frozenset()
    memory_bytes: int | None = None
    reserve_bytes: int | None = None
    preflight: bool = True


@dataclass(frozen=True)
class Attempt:
    """One launch, as evidence."""

    changes: Values
    measured: Mapping[str, float] = field(default_factory=dict)
    device: Device | None = None
    failure: Failure | None = None
    answered: bool = False
    """A short request passed, whatever happened under load."""
    verified: bool = False
    context: int | None = None
    """What it served, if it got that far."""


@dataclass(frozen=True)
class Change:
    key: str
    old: Any
    new: Any
    reason: str


@dataclass(frozen=True)
class Plan:
    settings: Settings
    changes: tuple[Change, ...] = ()
    floor: int = 0
    wanted: int | None = None
    """The context that would be no concession."""
    retries: int = 0
    """How often these very settings have just failed for a reason that can pass by itself."""
    last_resort: bool = False
    """Nothing better passed, so these settings, which once answered, are not put under load."""

    @property
    def values(self) -> dict[str, Any]:
        return {change.key: change.new for change in self.changes}


@dataclass(frozen=True)
class Refusal:
    failure: Failure
    exit_code: Exit
    reason: str | None = None
    check: str | None = None
    """The name under which --ignore would turn this refusal into a warning."""


@dataclass(frozen=True)
class Tried:
    """An attempt, with the engine as it was then and the settings that it really had."""

    attempt: Attempt
    engine: Engine
    settings: Settings

    @property
    def cause(self) -> str | None:
        return self.attempt.failure.cause if self.attempt.failure else None


def replay(engine: Engine, evidence: Sequence[Attempt]) -> list[Tried]:
    tried = []
    for attempt in evidence:
        then = replace(engine, device=attempt.device) if attempt.device else engine
        tried.append(Tried(attempt, then, _in_force(then, attempt.changes, [attempt])))
    return tried


def baseline(engine: Engine, evidence: Sequence[Attempt]) -> Settings:
    """The settings of the command as typed."""
    return _in_force(engine, {}, evidence)


def differences(old: Settings, new: Settings) -> dict[str, Any]:
    return {key: getattr(new, key) for key in SETTINGS if getattr(new, key) != getattr(old, key)}


def _in_force(engine: Engine, changes: Values, evidence: Sequence[Attempt]) -> Settings:
    """Where a launch logged a default, that replaces our idea of it."""
    logged: dict[str, Any] = {}
    settings = engine.settings(changes)
    for attempt in evidence:
        n, changed = attempt.measured, dict(attempt.changes)
        measured = {"context": n.get("failed_context") or n.get("advertised_context", 0), **n}
        if changed.get("context") == AUTO and "context" in n:
            del changed["context"]  # it logs the model's own length before it fits one
        for key, kind in _LOGGED.items():
            ours = key in changed or key in changes or key in engine.typed
            if not ours and measured.get(key, 0) > 0:
                logged.setdefault(key, kind(engine.as_flag(key, measured[key], settings)))
    return replace(settings, **logged)
