"""Why an attempt failed, as data, and the errors that autolaunch raises."""

from dataclasses import dataclass, field

from autolaunch.core.causes import CAUSES, Exit
from autolaunch.core.fix import Fix
from autolaunch.core.measurements import Measurements

PHASES = (
    *("config", "init", "weights", "compile", "profile", "graph_trial", "kv_alloc", "graph"),
    *("warmup", "http", "ready", "serving"),
)
"""An engine passes through these in this order."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The text names the cause."""

    exit_code = Exit.USAGE


class UsageError(InputError):
    """An option or a command is not one that autolaunch takes."""


class ConfigError(InputError):
    """The config file that the command names cannot be read, so neither can the engine read it."""

    exit_code = Exit.CANNOT


class LaunchError(RuntimeError):
    """No server could be brought up."""

    def __init__(self, message: str, cause: str, exit_code: int) -> None:
        super().__init__(message, cause, exit_code)
        self.cause, self.exit_code = cause, int(exit_code)

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Failure:
    cause: str
    lines: tuple[str, ...] = ()
    """These are the engine's own words, or ours where it said nothing."""
    phase: str | None = None
    numbers: Measurements = field(default_factory=Measurements)
    lever: str | None = None
    """The setting that the engine's message points at."""
    transient: bool = False
    advice: str | None = None
    fixes: tuple[Fix, ...] = ()
    """These changes may cure it. They are to be tried in this order."""

    @property
    def family(self) -> str | None:
        return CAUSES[self.cause].family

    @property
    def exit_code(self) -> Exit:
        return CAUSES[self.cause].exit_code
