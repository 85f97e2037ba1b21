"""What every plan is made from: the workload, the machine, and the limits that the user sets."""

import functools
import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from autolaunch import profiles
from autolaunch.core.edit import Edit
from autolaunch.core.failure import UsageError
from autolaunch.core.hardware import Machine, Placement
from autolaunch.core.options import Options
from autolaunch.core.settings import SETTINGS
from autolaunch.engines import arguments
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.planning import concurrency
from autolaunch.planning.placement import place
from autolaunch.planning.rewriting import Repairs, Rewritten, rewrite

START_TO_START_SHARE = 0.05
"""Two starts of one command have differed by this much of the KV cache."""


class Limits(NamedTuple):
    min_context: int | None = None
    min_concurrency: int = 1
    """The requests that each replica must run at once."""
    pinned: frozenset[str] = frozenset()
    allowed: frozenset[str] = frozenset()
    memory_bytes: int | None = None
    reserve_bytes: int | None = None
    preflight: bool = True
    remembered_context: int | None = None
    """An earlier start served this context, so clients may rely on it."""
    pinned_targets: frozenset[str] = frozenset()
    """Every flag and variable that is pinned, where `pinned` has only the memory settings."""

    @classmethod
    def of(cls, options: Options, workload: Workload) -> "Limits":
        targets = frozenset(_pinned_target(name, workload) for name in options.pin)
        return cls(
            options.min_context,
            concurrency.per_replica(options.min_concurrency, workload),
            targets.intersection(SETTINGS),
            frozenset(options.allow),
            options.memory,
            options.reserve,
            preflight=not options.no_preflight,
            pinned_targets=targets,
        )

    @property
    def limits_memory(self) -> bool:
        return bool(self.memory_bytes or self.reserve_bytes)


@dataclass(frozen=True)
class Inputs:
    given: Workload
    """The command as the user gave it."""
    machine: Machine
    limits: Limits
    repairs: Repairs = field(default_factory=Repairs)

    @functools.cached_property
    def rewritten(self) -> Rewritten:
        return rewrite(self.given, self.repairs, self.limits.pinned_targets)

    @property
    def workload(self) -> Workload:
        """The command after its migrations and fixes."""
        return self.rewritten.workload

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self.rewritten.edits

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


def _pinned_target(name: str, workload: Workload) -> str:
    """Returns the key of a profile's flag, or else the name of the flag or the variable."""
    profile, bare = workload.profile, name.lstrip("-")
    for flag in profile.flags.values():
        if flag.variable == name:
            return flag.key
    if re.fullmatch(r"[A-Z][A-Z0-9]*_[A-Z0-9_]+|PATH|CC|no_proxy", name):
        return name
    lists = profiles.read(f"understood/{profile.name}")["flags"].values()
    known = {*workload.arguments.words, *(flag for names in lists for flag in names)}
    for word in dict.fromkeys((name, f"--{bare}", f"--{bare.replace('_', '-')}", f"-{bare}")):
        identity = arguments.identify(word, profile, None)
        if word.startswith("-") and (identity in known or identity in profile.flags):
            return identity
    ours = (workload.label(key).lstrip("-") for key in SETTINGS if key in profile.flags)
    raise UsageError(
        f"--pin {name}: no such flag of {profile.title} is known. "
        f"The memory settings that autolaunch may change are {', '.join(ours)}"
    )
