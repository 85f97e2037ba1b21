"""Finds the fewest GPUs of one model that run a number of requests at once.

A set-up is some copies of one server, whose replicas each hold an equal share of the users.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from autolaunch.core.hardware import Gpu, Machine
from autolaunch.core.settings import Changes
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.planning import concurrency, layouts
from autolaunch.planning.capacity import Replica
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.layouts import Layout
from autolaunch.planning.placement import place

_SAVINGS = ("fp8-kv", "fp8-weights")


class Offer(NamedTuple):
    """The GPUs that a set-up may use."""

    gpu: Gpu
    per_server: int
    most: float = math.inf


class Setup(NamedTuple):
    layout: Layout
    servers: int
    """This many copies of the command run behind a load balancer."""
    memory: MemoryModel
    """Its workload is the finished command."""
    held: int
    """The requests that one replica runs at once."""

    @property
    def gpus(self) -> int:
        return self.servers * self.layout.gpus

    @property
    def caches(self) -> int:
        """With attention data parallelism, one copy of the model has several KV caches."""
        return self.servers * concurrency.replicas(self.memory.workload)


class _Candidate(NamedTuple):
    """The order of the fields is the order of preference."""

    gpus: int
    has_replicas: bool
    """Plain tensor parallelism decodes fastest, and every engine version can do it."""
    minus_users: int
    servers: int
    layout: Layout
    share: int
    """Each replica has to hold this many requests."""


class Sizer:
    def __init__(self, inputs: Inputs, users: int, tokens: int, any_gpu: Gpu) -> None:
        self._workload, self._users, self._tokens = inputs.workload, users, tokens
        self._limits = inputs.limits._replace(min_concurrency=1)
        self._commands: dict[Any, Workload] = {}
        pinned = self._limits.pinned_targets
        self._has_dp = "dp" in self._workload.profile.flags and "dp" not in pinned
        self._shares_experts = self._has_dp and self._replicas_share_weights(any_gpu)
        self._layouts = sorted(
            layouts.possible(self._workload, pinned, self._shares_experts), key=lambda one: one.gpus
        )

    def setups(self, offer: Offer) -> tuple[Setup | None, Setup | None]:
        """Returns the least set-up without savings, and one with them if that has fewer GPUs."""
        plain = self._least(offer, {})
        offer = offer._replace(most=plain.gpus - 1) if plain else offer
        savings = self._savings(offer.gpu) if offer.most else []
        least = self._least(offer, _combined(savings)) if savings else None
        if least and len(savings) > 1:  # one of them may be enough
            alone = (self._least(offer._replace(most=least.gpus), one) for one in savings)
            least = next(filter(None, alone), least)
        return plain, least

    def largest(self, offer: Offer, with_savings: bool) -> tuple[Layout, Replica] | None:
        """Returns the server that comes nearest, to say why nothing holds the load."""
        precision = _combined(self._savings(offer.gpu)) if with_savings else {}
        found = [(one, self._replica(offer.gpu, one, precision)) for one in self._within(offer)]

        def merit(server: tuple[Layout, Replica]) -> tuple[float, float]:
            layout, replica = server
            copies, room = min(offer.most, self._users * layout.gpus) // layout.gpus, replica.room
            held = copies * concurrency.replicas(replica.memory.workload) * replica.most()
            return held, room.cache_bytes if room else -math.inf

        return max(found, key=merit, default=None)

    def _least(self, offer: Offer, precision: Changes) -> Setup | None:
        """Checks the layout that promises most, and puts it back with more servers if it fails."""
        replicas: dict[Layout, Replica] = {}
        queue: list[_Candidate] = []

        def enqueue(layout: Layout, share: int) -> None:
            each = concurrency.replicas(replicas[layout].memory.workload)
            servers = math.ceil(self._users / each / share) if share else 0
            if 0 < servers * layout.gpus <= offer.most:
                users = servers * each * replicas[layout].most()
                share = math.ceil(self._users / each / servers)
                gpus, has_replicas = servers * layout.gpus, servers * each > 1
                heapq.heappush(
                    queue, _Candidate(gpus, has_replicas, -users, servers, layout, share)
                )

        for layout in [*self._within(offer), None]:
            # A layout that is still to come has at least its own number of GPUs.
            while queue and (layout is None or queue[0].gpus < layout.gpus):
                best = heapq.heappop(queue)
                replica = replicas[best.layout]
                if (share := replica.share_up_to(best.share)) < best.share:
                    enqueue(best.layout, share)
                elif setup := self._finished(offer, best, replica, precision):
                    return setup
            if layout:
                replicas[layout] = self._replica(offer.gpu, layout, precision)
                enqueue(layout, replicas[layout].most())
        return None

    def _within(self, offer: Offer) -> Iterator[Layout]:
        for layout in self._layouts:
            is_only_choice = len(self._layouts) == 1
            if layout.gpus <= offer.most and (layout.gpus <= offer.per_server or is_only_choice):
                yield layout

    def _finished(
        self, offer: Offer, found: _Candidate, replica: Replica, precision: Changes
    ) -> Setup | None:
        """The figures come from the command as it is printed, which is what `plan` would read."""
        forms = [(found.layout, found.servers, replica)]
        has_plain_replicas = self._has_dp and not (self._shares_experts or found.layout.is_as_given)
        if has_plain_replicas and found.servers > 1 and found.gpus <= offer.per_server:
            joined = found.layout._replace(dp=found.servers)
            forms.insert(0, (joined, 1, self._replica(offer.gpu, joined, precision)))
        for layout, servers, one in forms:
            for tuning in one.tunings(found.share):
                written = self._replica(offer.gpu, layout, {**precision, **tuning})
                if (held := written.held({})) >= found.share:
                    return Setup(layout, servers, written.memory, held)
        return None

    def _savings(self, gpu: Gpu) -> list[Changes]:
        """A change that only a config file can hold would be missing from the command."""
        memory = self._memory(gpu, self._layouts[0], {}) if self._layouts else None
        return [
            changes
            for changes in (memory.remedy(name) for name in _SAVINGS if memory)
            if changes
            and self._limits.pinned.isdisjoint(changes)
            and all(map(self._workload.can_write, changes))
            and self._command(self._layouts[0], changes).config_changes
            == self._command(self._layouts[0], {}).config_changes
        ]

    def _replicas_share_weights(self, gpu: Gpu) -> bool:
        shape = self._workload.model.shape
        if not (shape and shape.expert_share):
            return False
        one, two = (self._replica(gpu, Layout(dp=dp), {}).room for dp in (1, 2))
        return bool(one and two and two.weights_bytes < one.weights_bytes)

    def _replica(self, gpu: Gpu, layout: Layout, changes: Changes) -> Replica:
        return Replica(self._memory(gpu, layout, changes), self._limits, self._tokens)

    def _memory(self, gpu: Gpu, layout: Layout, changes: Changes) -> MemoryModel:
        workload = self._command(layout, changes)
        count = layout.gpus if workload.ranks.spreads else 1
        cards = (gpu,) * max(count, layouts.gpus_in_reach(workload))
        return workload.adapter.memory_model(workload, place(workload, Machine(cards)))

    def _command(self, layout: Layout, changes: Changes) -> Workload:
        """Reading a command costs more than its arithmetic, and many cards get the same one."""
        if (key := (layout, *changes.items())) not in self._commands:
            self._commands[key] = (
                self._command(layout, {}).with_settings(changes)
                if changes
                else layout.written(self._workload)
            )
        return self._commands[key]


def _combined(savings: Sequence[Changes]) -> Changes:
    return {key: value for one in savings for key, value in one.items()}
