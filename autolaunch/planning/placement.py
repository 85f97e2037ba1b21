"""Finds which of the visible GPUs the engine will use, and the memory that they give it."""

from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core.hardware import Device, Gpu, Machine, Placement
from autolaunch.engines.workload import Workload


def place(workload: Workload, machine: Machine) -> Placement:
    ranks, visible, flags = workload.ranks, machine.cards, workload.flags
    placement = Placement((), machine.logged, flags.tp, flags.pp, ranks.remote, machine.uncertain)
    if machine.host and workload.on_cpu:
        return placement._replace(device=machine.host, uncertain=None)
    if visible is None:
        return placement
    if ranks.positions:
        cards = tuple(visible[at] for at in ranks.positions if at < len(visible))
    else:
        cards = visible if ranks.spreads else visible[: ranks.gpus]
    is_short = len(cards) < ranks.gpus
    is_elsewhere = ranks.remote or (is_short and bool(cards))
    placement = placement._replace(cards=cards, has_ranks_elsewhere=is_elsewhere)
    # Where ranks may land on other machines, our cards say nothing about theirs.
    if cards and not is_elsewhere and all(card.total_bytes for card in cards):
        placement = placement._replace(device=_added_up(cards) if ranks.spreads else _least(cards))
    finds_more = not (ranks.spreads or workload.adapter.needs_local_gpus(workload, len(cards)))
    if ranks.remote or (is_short and finds_more):
        uncertain = "the GPUs (its ranks may run on GPUs that cannot be read from here)"
        return placement._replace(uncertain=uncertain)
    return placement


def _added_up(cards: Sequence[Gpu]) -> Device:
    total, free = sum(c.total_bytes for c in cards), sum(c.free_bytes for c in cards)
    return replace(_least(cards), total_bytes=total, free_bytes=free, count=len(cards))


def _least(cards: Sequence[Gpu]) -> Device:
    """The smallest card sets the size of the KV cache, and the fullest one limits the fraction."""
    smallest = min(cards, key=lambda card: card.total_bytes)
    free_share = min(card.free_bytes / card.total_bytes for card in cards)
    capability = min((card.capability for card in cards if card.capability), default=None)
    total = smallest.total_bytes
    return Device(
        smallest.name, total, int(total * free_share), capability, unified=smallest.unified
    )
