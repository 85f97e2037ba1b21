"""The machine as it was read, and the part of it that one engine will use."""

from dataclasses import dataclass, replace
from typing import NamedTuple


@dataclass(frozen=True)
class Gpu:
    index: int
    """The driver's number. A MIG slice has that of its card."""
    name: str
    total_bytes: int
    """Without the driver's reserve, as CUDA reports it. 0 where it cannot be read."""
    free_bytes: int
    capability: tuple[int, int] | None = None
    uuid: str = ""
    unified: bool = False
    slices: tuple["Gpu", ...] = ()
    holders: tuple[tuple[int, int], ...] = ()
    """Pid and bytes. In a container the pids are the host's."""
    vendor: str = "nvidia"
    gfx: str | None = None
    """AMD's name for the architecture, such as gfx942."""
    bus_id: str = ""
    driver: str = ""
    cuda: tuple[int, int] | None = None
    """The newest CUDA that the driver knows."""
    error: str | None = None
    """The driver's words for a card that it lists and cannot read."""
    instance: tuple[int, int] | None = None
    """The ids of a MIG slice's GPU instance and compute instance."""

    @property
    def identity(self) -> str:
        return self.uuid or str(self.index)

    @property
    def kind(self) -> str:
        """Evidence from one GPU holds for another of the same kind."""
        return f"{self.name}, {self.total_bytes >> 28 << 8} MiB"


@dataclass(frozen=True)
class Device:
    """The memory that an engine divides: that of one GPU, of several GPUs, or of the host."""

    name: str
    total_bytes: int
    """The size that CUDA reports, which leaves out the driver's reserve."""
    free_bytes: int
    capability: tuple[int, int] | None = None
    is_cpu: bool = False
    unified: bool = False
    limit_bytes: int | None = None
    """On a CPU, this is the most that one process may allocate."""
    count: int = 1
    """The number of GPUs that were added up, for an engine that spreads over them."""

    @property
    def is_host_memory(self) -> bool:
        return self.is_cpu or self.unified


@dataclass(frozen=True)
class Machine:
    cards: tuple[Gpu, ...] | None = None
    """Every GPU that the engine can see, in the engine's order, or None if none can be read."""
    host: Device | None = None
    """The host's memory, which is read for an engine that runs on the CPU."""
    logged: Device | None = None
    """The GPU as the engine's log describes it, for ranks whose GPUs cannot be read from here."""
    uncertain: str | None = None
    """Why these may not be the cards that the engine sees, as a clause for the operator."""

    def emptied(self) -> "Machine":
        """Returns this machine as it would be if no other process held GPU memory."""
        cards = self.cards and tuple(replace(c, free_bytes=c.total_bytes) for c in self.cards)
        return replace(self, cards=cards)


class Placement(NamedTuple):
    cards: tuple[Gpu, ...] = ()
    """The GPUs of this machine that the engine will use."""
    device: Device | None = None
    tensor_parallel: int = 1
    pipeline_parallel: int = 1
    has_ranks_elsewhere: bool = False
    """Ray or MPI starts ranks outside our process tree, and perhaps on other nodes."""
    uncertain: str | None = None
    """Why the engine may use other cards than these, as a clause for the operator."""
