"""Why a launch failed, as data, and the exit code that follows from it."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field


class Exit(enum.IntEnum):
    OK = 0
    NO = 1
    USAGE = 2
    ENVIRONMENT = 69
    HARDWARE = 74
    TRY_AGAIN = 75
    CANNOT = 78


class InputError(ValueError):
    """Something that the user gave cannot be used. The text names the cause."""

    exit_code = Exit.USAGE


class UsageError(InputError):
    """Wrong use of autolaunch."""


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
class Cause:
    family: str | None
    exit_code: Exit
    summary: str


def _memory(summary: str, exit_code: Exit = Exit.CANNOT) -> Cause:
    return Cause("memory", exit_code, summary)


def _environment(summary: str, exit_code: Exit = Exit.ENVIRONMENT) -> Cause:
    return Cause("environment", exit_code, summary)


CAUSES = {
    "context_exceeds_kv": _memory("the context does not fit the KV pool"),
    "context_exceeds_model": _memory("the context is above the model's limit"),
    "no_kv_memory": _memory("no memory is left for the KV pool"),
    "free_memory_short": _memory("too little memory is free", Exit.TRY_AGAIN),
    "oom_weights": _memory("out of memory for the weights"),
    "oom_profile": _memory("out of memory in profiling or warm-up"),
    "oom_kv_alloc": _memory("out of memory allocating the KV pool"),
    "oom_graph": _memory("out of memory in CUDA graph capture"),
    "oom_serving": _memory("out of memory on a request"),
    "pool_exhausted": _memory("the KV pool ran out under load"),
    "seqs_exceed_cache": _memory("more sequences than the state cache holds"),
    "host_oom": _memory("out of host memory, or killed", Exit.TRY_AGAIN),
    "no_device": _environment("no usable GPU"),
    "driver_mismatch": _environment("the driver does not match the engine's build"),
    "toolchain": _environment("a program, library or package is missing or broken"),
    "nccl": _environment("the ranks cannot communicate"),
    "shm": _environment("too little shared memory"),
    "model_load": _environment("the model cannot be loaded"),
    "unsupported": _environment("not supported by this engine or GPU", Exit.CANNOT),
    "port_in_use": _environment("the address is in use"),
    "bad_arguments": _environment("the engine rejects its arguments", Exit.CANNOT),
    "hardware": Cause("hardware", Exit.HARDWARE, "a hardware fault"),
    "hang": Cause(None, Exit.TRY_AGAIN, "the engine hangs"),
    "unknown": Cause(None, Exit.TRY_AGAIN, "the engine failed for no known reason"),
}


PHASES = (
    *("config", "init", "weights", "compile", "profile", "graph_trial", "kv_alloc", "graph"),
    *("warmup", "http", "ready", "serving"),
)
"""Of a launch, in the order in which it passes them."""


@dataclass(frozen=True)
class Failure:
    cause: str
    lines: tuple[str, ...] = ()
    """The engine's own words, or ours where it said nothing."""
    phase: str | None = None
    numbers: Mapping[str, float] = field(default_factory=dict)
    lever: str | None = None
    """The setting that the message itself points at."""
    transient: bool = False
    advice: str | None = None

    @property
    def family(self) -> str | None:
        return CAUSES[self.cause].family
