"""What every plan is made from: the workload, the machine, and the limits that the user sets."""

import functools
import math
from dataclasses import dataclass

from autolaunch.core.failure import UsageError
from autolaunch.core.hardware import Machine, Placement
from autolaunch.core.options import Options
from autolaunch.core.settings import SETTINGS
from autolaunch.engines import arguments
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.planning.placement import place

START_TO_START_SHARE = 0.05
"""Two starts of one command have differed by this much of the KV cache."""


@dataclass(frozen=True)
class Limits:
    min_context: int | None = None
    min_concurrency: int = 1
    pinned: frozenset[str] = frozenset()
    allowed: frozenset[str] = frozenset()
    memory_bytes: int | None = None
    reserve_bytes: int | None = None
    preflight: bool = True
    remembered_context: int | None = None
    """An earlier start served this context, so clients may rely on it."""

    @classmethod
    def of(cls, options: Options, workload: Workload) -> "Limits":
        return cls(
            options.min_context,
            options.min_concurrency,
            frozenset(filter(None, (_pinned_setting(name, workload) for name in options.pin))),
            frozenset(options.allow),
            options.memory,
            options.reserve,
            preflight=not options.no_preflight,
        )

    @property
    def limits_memory(self) -> bool:
        return bool(self.memory_bytes or self.reserve_bytes)


@dataclass(frozen=True)
class Inputs:
    workload: Workload
    machine: Machine
    limits: Limits

    @functools.cached_property
    def placement(self) -> Placement:
        return place(self.workload, self.machine)

    @functools.cached_property
    def memory(self) -> MemoryModel:
        return self.workload.adapter.memory_model(self.workload, self.placement)

    @property
    def shares_host_memory(self) -> bool:
        return self.workload.on_cpu or any(card.unified for card in self.placement.cards)


def minimum_after(served_context: int | None) -> int:
    """Returns the minimum context of a command that has served this one."""
    return math.ceil((served_context or 0) * (1 - START_TO_START_SHARE))


def _pinned_setting(name: str, workload: Workload) -> str | None:
    """Returns None for a flag that is the engine's, but that we would never change."""
    profile, command, bare = workload.profile, workload.command, name.lstrip("-")
    for flag in profile.flags.values():
        if flag.variable == name:
            return flag.key
    for word in dict.fromkeys((name, f"--{bare}", f"--{bare.replace('_', '-')}", f"-{bare}")):
        if found := arguments.resolve(word, profile, None):
            return found[0].key if found[0].key in SETTINGS else None
    if bare in (word.partition("=")[0].lstrip("-") for word in command.argv[command.start :]):
        return None
    ours = (workload.label(key).lstrip("-") for key in SETTINGS if key in profile.flags)
    raise UsageError(
        f"--pin {name}: no such flag of {profile.title} is known. "
        f"Those that autolaunch may change are {', '.join(ours)}"
    )
