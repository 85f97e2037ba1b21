"""Reads which of the GPUs are idle and healthy, and writes the variables that select some."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from autolaunch.core import blocking
from autolaunch.core.hardware import Gpu
from autolaunch.core.units import GIB, size
from autolaunch.host import amd, gpus, health, links
from autolaunch.planning.choosing import Candidate, Offer
from autolaunch.planning.evidence import DRIFT_BYTES
from autolaunch.planning.rewriting import Choice
from autolaunch.supervisor.knowledge import Knowledge

_HEALTH_TIMEOUT_S = 5
# A desktop takes up to about this much of a card, and a driver before 510 counts its own reserve.
_IDLE_SHARE, _IDLE_BYTES = 0.05, 2 * GIB


def is_idle(card: Gpu) -> bool:
    """On unified memory, what is in use says nothing of the GPU."""
    held_bytes = card.total_bytes - card.free_bytes
    return card.unified or held_bytes <= min(_IDLE_SHARE * card.total_bytes, _IDLE_BYTES)


class Survey:
    def __init__(
        self,
        known: Knowledge,
        env: Mapping[str, str],
        as_before: Sequence[Gpu] = (),
        absent: Sequence[Gpu] | None = None,
    ) -> None:
        """`as_before` are readings from before our own engine took memory, and `absent` are the
        cards of `plan --gpu`."""
        self._known, self._is_here = known, absent is None
        installed = (gpus.installed(known.workload.platform) or []) if absent is None else absent
        self._installed = list(installed)
        earlier = {card.identity: card for card in as_before}
        offered = gpus.offered(self._installed, env if self._is_here else {})
        discrete = [card for card in offered if not amd.is_integrated(card.gfx or "")]
        self.cards = [earlier.get(card.identity, card) for card in discrete or offered]
        self._findings = self._read_health() if self._is_here and self.cards else []
        self.healthy = [card for card in self.cards if not self._fault(card)]
        self._distances = links.distances(self.healthy) if self._is_here else {}

    def offer(self, cards: Sequence[Gpu], may_resize: bool = False) -> Offer:
        """Among equal cards, those without a warning come first, and then the emptiest."""
        warned = {finding.gpu for finding in self._findings}
        others = self._known.claims.others() if self._is_here else []

        def rank(card: Gpu) -> tuple[bool, int, int]:
            held = (card.total_bytes - card.free_bytes) // DRIFT_BYTES
            return card.index in warned, held, sum(other.uses(card) for other in others)

        return Offer(sorted(cards, key=rank), self._distances, may_resize)

    def unclaimed(self) -> list[Gpu]:
        taken = self._known.claims.taken(self.healthy) if self._is_here else []
        return [card for card in self.healthy if card not in taken]

    def written(self, candidate: Candidate, reason: str) -> Choice:
        env = self._known.inputs.given.command.env if self._is_here else {}
        variables = gpus.selecting(self._installed, env, candidate.cards)
        return candidate.choice._replace(variables=tuple(variables.items()), reason=reason)

    def why_not_idle(self) -> list[str]:
        """Returns a clause for each GPU that cannot be had."""
        others, found = self._known.claims.others() if self._is_here else [], []
        for card in self.cards:
            claim = next((other for other in others if other.uses(card)), None)
            if fault := self._fault(card):
                found.append(fault)
            elif claim:
                port = f" (port {claim.port})" if claim.port else ""
                found.append(f"another server{port} has GPU {card.index}")
            elif not is_idle(card):
                held = size(card.total_bytes - card.free_bytes)
                found.append(f"other processes hold {held} of GPU {card.index}")
        return found

    def _fault(self, card: Gpu) -> str | None:
        if card.error or not card.total_bytes:
            return f"GPU {card.index} cannot be read"
        if card.index in self._known.faulty_cards:
            return f"GPU {card.index} has had a hardware fault"
        own = (one for one in self._findings if one.gpu == card.index and one.level == "fault")
        return next((one.message for one in own), None)

    def _read_health(self) -> list[health.Finding]:
        if "health" in self._known.options.ignored:
            return []
        readable = [replace(card, slices=()) for card in self.cards if not card.error]
        try:
            read = functools.partial(health.current_findings, readable)
            return blocking.within(_HEALTH_TIMEOUT_S, read)
        except TimeoutError:
            return []
