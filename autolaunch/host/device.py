"""Several cards as the one device that the planner reckons with."""

from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core.settings import Device
from autolaunch.host.gpus import Gpu


def pooled(cards: Sequence[Gpu]) -> Device:
    total, free = sum(c.total_bytes for c in cards), sum(c.free_bytes for c in cards)
    return replace(tightest(cards), total_bytes=max(total, 1), free_bytes=free, count=len(cards))


def tightest(cards: Sequence[Gpu]) -> Device:
    """The smallest card sets the pool, and the fullest one limits the fraction."""
    smallest = min(cards, key=lambda card: card.total_bytes)
    free_share = min(card.free_bytes / max(card.total_bytes, 1) for card in cards)
    capabilities = [card.capability for card in cards if card.capability]
    return Device(
        smallest.name,
        max(smallest.total_bytes, 1),
        int(smallest.total_bytes * free_share),
        min(capabilities, default=None),
        unified=smallest.unified,
    )
