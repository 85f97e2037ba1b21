"""What the planner decides: a plan for the next attempt, or a refusal to make one."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autolaunch.core.causes import Exit
from autolaunch.core.edit import Edit
from autolaunch.core.failure import Failure
from autolaunch.core.hardware import Placement
from autolaunch.core.settings import Settings
from autolaunch.planning.rewriting import Repairs


@dataclass(frozen=True)
class Plan:
    settings: Settings = field(default_factory=Settings)
    edits: tuple[Edit, ...] = ()
    placement: Placement = field(default_factory=Placement)
    min_context: int = 0
    wanted_context: int | None = None
    """A server with a shorter context than this has been reduced."""
    retries: int = 0
    """How often these very settings have just failed for a reason that can pass by itself."""
    is_last_resort: bool = False
    """Nothing better passed, so these settings, which once answered, are not put under load."""
    repairs: Repairs = field(default_factory=Repairs)
    """These are made first, and `edits` are made to their result."""

    @property
    def changes(self) -> dict[str, Any]:
        return {edit.target: edit.new for edit in self.edits}


class Refusal(NamedTuple):
    failure: Failure
    exit_code: Exit
    reason: str | None = None
    check: str | None = None
    """The name under which --ignore would turn this refusal into a warning."""

    @classmethod
    def after(cls, failure: Failure, reason: str | None = None) -> "Refusal":
        return cls(failure, failure.exit_code, reason)
