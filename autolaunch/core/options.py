"""What the user asks of autolaunch itself. docs/command-line.md gives the meanings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from autolaunch.core import folders, units, versions
from autolaunch.core.failure import UsageError

REPEATABLE = ("pin", "allow", "ignore")
REMEDIES = ("more-memory", "fp8-kv", "fp8-weights", "fewer-media")
PROBES = ("full", "prefill", "request", "health")
CHECKS = (
    *("engine", "command", "driver", "devices", "health", "xid", "topology", "cuda", "capability"),
    *("shm", "nccl", "model", "tokenizer", "checksums", "disk", "space", "port"),
)


@dataclass(frozen=True, kw_only=True)
class Options:
    min_context: int | None = None
    min_concurrency: int = 1
    pin: Sequence[str] = ()
    memory: int | None = None
    reserve: int | None = None
    allow: Sequence[str] = ()
    max_attempts: int = 6
    max_restarts: int = 5
    no_preflight: bool = False
    stall_timeout: float = 600
    stop_timeout: float | None = None
    wait_for_gpu: float = 0
    status_port: str | int | None = None
    probe: str | None = None
    once: bool = False
    engine: str | None = None
    engine_version: str | None = None
    events: str | None = None
    state_dir: str | None = None
    termination_log: str | None = None
    observe: bool = False
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("memory", "reserve"):
            if isinstance(given := getattr(self, name), str):
                try:
                    object.__setattr__(self, name, units.parse(given))
                except ValueError as error:
                    raise UsageError(f"{flag(name)} wants {error}, not {given!r}") from None
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and not (_is_number(value) and value >= least):
                raise UsageError(f"{flag(name)} must be a number, {least} or more, not {value!r}")
        for name in REPEATABLE:
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
        for remedy in self.allow:
            _check_choice("allow", remedy, REMEDIES)
        for check in self.ignore:
            _check_choice("ignore", check, CHECKS)
        if self.observe and self.probe is None:  # a long prefill could end the server
            object.__setattr__(self, "probe", "request")
        if self.probe is not None:
            _check_choice("probe", self.probe, PROBES)
        if self.engine is not None:
            _check_choice("engine", self.engine, folders.engine_names())
        if self.engine_version is not None and not versions.parse(self.engine_version):
            raise UsageError(f"--engine-version wants the form 0.32.0, not {self.engine_version!r}")

    @property
    def ignored(self) -> frozenset[str]:
        """The checks whose faults are only warnings."""
        return frozenset(self.ignore)


_LEAST = {
    "min_context": 1,
    "min_concurrency": 1,
    "memory": 1,
    "reserve": 0,
    "max_attempts": 1,
    "max_restarts": 0,
    "stall_timeout": 0.1,
    "stop_timeout": 0,
    "wait_for_gpu": 0,
}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < math.inf and abs(value) < 1 << 63


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{flag(name)} takes one of {', '.join(choices)}, not {value!r}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
