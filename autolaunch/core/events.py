"""What the supervisor tells its listeners, and the life cycle that follows from it.

The fields are those of the event file, which docs/monitoring.md describes. No event is compared
or printed, and leaving those methods out halves the time that this module takes to import.
"""

import dataclasses
import datetime
import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar


class State(enum.Enum):
    """Each value holds the state's name in `status`, and then its name on the status port."""

    PLANNING = "planning", "starting"
    STARTING = "starting", "starting"
    WAITING = "repairing", "waiting"
    SERVING = "serving", "ready"
    HANGING = "hanging", "hanging"
    STOPPING = "stopping", "stopping"

    def __init__(self, in_status: str, on_status_port: str) -> None:
        self.in_status, self.on_status_port = in_status, on_status_port


def _now() -> str:
    return datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds")


@dataclass(frozen=True, eq=False, repr=False)
class Event:
    name: ClassVar[str]
    state: ClassVar[State | None]
    """The state that this event begins, if it begins one."""
    is_recorded: ClassVar[bool]
    """A mere sign of life is written neither to the event file nor to the history."""
    time: str = field(default_factory=_now, kw_only=True)

    def __init_subclass__(cls, name: str, state: State | None = None, recorded: bool = True):
        cls.name, cls.state, cls.is_recorded = name, state, recorded

    def as_json(self) -> dict[str, Any]:
        return {"time": self.time, "event": self.name, **dataclasses.asdict(self)}


Listener = Callable[[Event], None]


@dataclass(frozen=True, eq=False, repr=False)
class Start(Event, name="start", state=State.PLANNING):
    engine: str
    version: str | None
    command: Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Remembered(Event, name="remembered"):
    attempts: int
    context: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Launched(Event, name="launch", state=State.STARTING):
    attempt: int
    command: Sequence[str]
    changes: Sequence[Mapping[str, Any]]
    command_line: str


@dataclass(frozen=True, eq=False, repr=False)
class Phase(Event, name="phase"):
    attempt: int
    phase: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Failed(Event, name="failure", state=State.WAITING):
    attempt: int
    cause: str
    family: str | None
    phase: str | None
    while_serving: bool
    summary: str
    evidence: Sequence[str]
    measured: Mapping[str, float]
    log: str | None = None
    """The file that holds the end of the attempt's output."""


@dataclass(frozen=True, eq=False, repr=False)
class TakeBack(Event, name="take_back", state=State.STARTING):
    attempt: int
    measured: Mapping[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Ready(Event, name="ready", state=State.SERVING):
    attempt: int
    url: str
    pid: int | None
    command: Sequence[str]
    command_line: str
    check: str = "nothing"
    verified: bool = False
    model: str | None = None
    context: int | None = None
    asked_context: int | None = None
    pool_tokens: int | None = None
    headroom_bytes: int | None = None
    concessions: Sequence[str] = ()
    reduced: Sequence[Mapping[str, Any]] = ()
    stages_s: Mapping[str, float] = field(default_factory=dict)
    """The seconds that this attempt spent in each stage of its start."""
    read_ahead_bytes: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Hanging(Event, name="hanging", state=State.HANGING):
    still_s: int


@dataclass(frozen=True, eq=False, repr=False)
class Recovered(Event, name="recovered", state=State.SERVING):
    still_s: int


@dataclass(frozen=True, eq=False, repr=False)
class Preemptions(Event, name="pressure"):
    preempted: int
    seconds: int
    running: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Paused(Event, name="paused"):
    message: str = "the engine is paused or asleep, and is left alone"


@dataclass(frozen=True, eq=False, repr=False)
class Resumed(Event, name="resumed"):
    message: str = "the engine is no longer paused"


@dataclass(frozen=True, eq=False, repr=False)
class Warned(Event, name="warning"):
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Observed(Event, name="observed"):
    action: str
    cause: str | None
    message: str
    command_line: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Restart(Event, name="restart"):
    restart: int


@dataclass(frozen=True, eq=False, repr=False)
class Stopping(Event, name="stopping", state=State.STOPPING):
    grace_s: float


@dataclass(frozen=True, eq=False, repr=False)
class Stopped(Event, name="stopped", state=State.STOPPING):
    next_command_line: str | None


@dataclass(frozen=True, eq=False, repr=False)
class GaveUp(Event, name="gave_up", state=State.STOPPING):
    cause: str
    family: str | None
    exit_code: int
    summary: str
    evidence: Sequence[str]
    advice: str
    options: Sequence[str] = ()
    log: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Waiting(Event, name="waiting", state=State.WAITING, recorded=False):
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Headroom(Event, name="headroom", recorded=False):
    headroom_bytes: int


class Progress(Event, name="progress", state=State.STARTING, recorded=False):
    """The engine's start-up has moved on."""


class Tick(Event, name="tick", recorded=False):
    """The supervisor is alive, and is watching a server."""
