"""Servers take turns on a GPU, because an engine sizes its KV cache by how the free memory changes.

A turn begins before an attempt is planned. It lasts through any repairs, and ends once the server
has answered its test request, which is the last step that allocates memory.
"""

from collections.abc import Sequence

from autolaunch.core import events
from autolaunch.core.hardware import Gpu
from autolaunch.core.units import size
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import DRIFT_BYTES
from autolaunch.planning.footprint import footprint_bytes
from autolaunch.process.control import Control
from autolaunch.state.claims import HEARTBEAT_S, Claim, Claims, Stage
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.report import Report

LONGEST_WAIT_S = 600.0
"""This is the wait for each server that is ahead, unless --wait-for-gpu is longer."""
FROZEN_S = 20 * HEARTBEAT_S
_POLL_S = 0.2
_SETTLED_S, _LONGEST_SETTLING_S = 1.0, 15.0


def take_turn(known: Knowledge, control: Control, report: Report) -> int:
    """Returns the bytes that servers which were passed have planned, and have yet to allocate."""

    def work() -> int:
        take(known, known.inputs.placement.cards, control, report)
        return _reserved_bytes(known)

    return report.survive("taking turns", work, 0)


def take(known: Knowledge, cards: Sequence[Gpu], control: Control, report: Report) -> None:
    """Claims the cards, and returns when it is this server's turn on all of them."""
    claims = known.claims
    if not cards:
        return
    has_moved = _identities(cards) != _identities(claims.turn_cards)
    if claims.stage == Stage.SETTLED or has_moved or _was_passed(claims):
        claims.queue_for(cards)
    elif claims.stage == Stage.STARTING:
        return
    # A rank that waited here would keep its peers waiting on other nodes, perhaps in a circle.
    if known.options.observe or known.workload.ranks.several_nodes:
        claims.enter(Stage.STARTING)
        return
    wait = _Wait(known, cards, control, report)
    wait.run()
    if wait.saw_a_server_go:
        _let_memory_settle(known, control)
    elif claims.taken(cards):  # It may have finished its start since the GPUs were read.
        known.read_machine()


def _reserved_bytes(known: Knowledge) -> int:
    cards = known.inputs.placement.cards
    missing = (
        card.free_bytes - left
        for other in (known.claims.others() if cards else ())
        for card in cards
        if other.stage == Stage.STARTING and (left := other.leaves_bytes(card)) is not None
    )
    return most if (most := max(missing, default=0)) > DRIFT_BYTES else 0


def begin(known: Knowledge, plan: Plan, control: Control, report: Report) -> None:
    """This comes just before the launch, since a plan may have moved to other cards."""

    def work() -> None:
        take(known, known.inputs.placement.cards, control, report)
        _reserve(known, plan)

    report.survive("taking turns", work, None)


def queue_again(known: Knowledge, report: Report) -> None:
    """A server that has died queues at once, so that no newcomer takes the memory it frees."""
    if known.claims.stage == Stage.SETTLED and (cards := known.claims.cards):
        report.survive("taking turns", lambda: known.claims.queue_for(cards), None)


def end(known: Knowledge, report: Report) -> None:
    """The claim on the cards stays."""

    def work() -> None:
        known.leave_free(0)
        if known.claims.stage != Stage.SETTLED:
            known.claims.enter(Stage.SETTLED)
            known.claims.reserve(lambda card: None)

    report.survive("taking turns", work, None)


def _reserve(known: Knowledge, plan: Plan) -> None:
    """Tells any server that stops waiting for us how much memory to leave alone."""
    inputs, device = known.inputs, known.inputs.placement.device
    planned = footprint_bytes(inputs.memory, plan.settings) if known.claims.cards else None
    others = (inputs.limits.reserve_bytes or 0) - (known.options.reserve or 0)

    def leaves_bytes(card: Gpu) -> float | None:
        if not (planned and device):
            return None
        share = card.free_bytes / max(device.free_bytes, 1) if device.count > 1 else 1
        return card.free_bytes - others - planned * share

    known.claims.reserve(leaves_bytes)


def reservation_words(reserved: int, fits: bool) -> str:
    fact = f"another server has planned to use {size(reserved)} that is still free"
    return f"{fact}, " + ("which is added to --reserve" if fits else "but this one needs it too")


class _Wait:
    def __init__(
        self, known: Knowledge, cards: Sequence[Gpu], control: Control, report: Report
    ) -> None:
        self._claims, self._cards = known.claims, cards
        self._control, self._report = control, report
        self._longest_s = max(LONGEST_WAIT_S, known.options.wait_for_gpu)
        self._heard: dict[int, tuple[int, float]] = {}
        """Each server's last heartbeat, and when it was first seen. No clock is shared."""
        self._told: set[tuple[int, str]] = set()
        self._awaited: tuple[int, float] | None = None
        self._overdue: set[int] = set()
        self.saw_a_server_go = False

    def run(self) -> None:
        claims, control = self._claims, self._control
        ahead = self._ahead()
        # Servers that come later queue behind us, so even a made-up queue has an end.
        began = control.now()
        deadline = began + self._longest_s * (len(ahead) + 1)
        while not control.stopping:
            if not ahead:
                # Each says that it starts before it looks. Of two at once, one sees the other.
                claims.enter(Stage.STARTING)
                if not (ahead := self._ahead()):
                    break
                claims.enter(Stage.WAITING)
            if control.now() > deadline:
                self._report.warn("no longer waiting for a turn, since others keep taking it")
                break
            self._await(ahead[0])
            ahead = self._ahead()
        claims.enter(Stage.STARTING)
        if self._awaited and not control.stopping:
            self._report.say(f"going on after a wait of {control.now() - began:.0f} s")

    def _await(self, other: Claim) -> None:
        now = self._control.now()
        if self._awaited is None or self._awaited[0] != other.server:
            self._awaited = other.server, now
        if now - self._awaited[1] > self._longest_s:
            self._overdue.add(other.server)
            self._pass(other, f"is not ready after {self._longest_s:g} s (see --wait-for-gpu)")
            return
        if self._is_new(other, "waiting"):
            doing = "is starting" if other.stage == Stage.STARTING else "is first in line"
            self._report.say(
                f"waiting up to {self._longest_s:g} s for a turn on {self._shared(other)}, "
                f"where {_name(other)} {doing}"
            )
        self._report.tell(events.Waiting("for its turn on the GPU"))
        self._control.pause(_POLL_S)

    def _ahead(self) -> list[Claim]:
        """Returns the servers to wait for, in their order. One order for all cards has no cycle."""
        claims, now = self._claims, self._control.now()
        others = [one for one in claims.others() if any(map(one.uses, self._cards))]
        self.saw_a_server_go |= bool(self._heard.keys() - {other.server for other in others})
        found, heard, self._heard = [], self._heard, {}
        for other in others:
            is_earlier = (other.ticket, other.server) < (claims.ticket, claims.server)
            if not (other.stage == Stage.STARTING or (other.stage == Stage.WAITING and is_earlier)):
                continue
            heartbeat, since = heard.get(other.server, (None, now))
            since = since if heartbeat == other.heartbeat else now
            self._heard[other.server] = other.heartbeat, since
            if now - since > FROZEN_S:
                self._pass(other, f"has been frozen for {FROZEN_S:g} s")
            elif other.server not in self._overdue:
                found.append(other)
        return sorted(found, key=lambda one: (one.stage != Stage.STARTING, one.ticket, one.server))

    def _pass(self, other: Claim, why: str) -> None:
        if self._is_new(other, "passed"):
            self._report.warn(f"no longer waiting for {_name(other)}, which {why}")

    def _is_new(self, other: Claim, message: str) -> bool:
        is_new = (other.server, message) not in self._told
        self._told.add((other.server, message))
        return is_new

    def _shared(self, other: Claim) -> str:
        return "GPU " + ", ".join(str(card.index) for card in self._cards if other.uses(card))


def _was_passed(claims: Claims) -> bool:
    """A server that came later has stopped waiting for us, and must not be disturbed now."""
    later = (one for one in claims.others() if one.ticket > claims.ticket)
    return claims.stage == Stage.STARTING and any(
        one.stage == Stage.STARTING and any(map(one.uses, claims.turn_cards)) for one in later
    )


def _let_memory_settle(known: Knowledge, control: Control) -> None:
    """A killed server's claim goes before its memory does, and vLLM fails if memory comes free."""
    free: list[int] = []
    changed = control.now()

    def has_settled() -> bool:
        nonlocal free, changed
        known.read_machine()
        now = [card.free_bytes // DRIFT_BYTES for card in known.inputs.placement.cards]
        if now != free:
            free, changed = now, control.now()
        return control.stopping or control.now() - changed > _SETTLED_S

    control.wait_until(has_settled, _LONGEST_SETTLING_S)


def _identities(cards: Sequence[Gpu]) -> set[tuple[int, str]]:
    return {(card.index, card.uuid) for card in cards}


def _name(other: Claim) -> str:
    facts = [f"{name} {n}" for name, n in (("port", other.port), ("pid", other.pid)) if n]
    return "another server" + (f" ({', '.join(facts)})" if facts else "")
