"""Puts a choice of GPUs into words."""

from collections.abc import Sequence

from autolaunch.core.hardware import Gpu
from autolaunch.planning.choosing import Candidate
from autolaunch.planning.evidence import Attempt


def named(cards: Sequence[Gpu]) -> str:
    """For example: `GPU 3`, or `GPUs 4, 5 and 6`."""
    *others, last = (str(card.index) for card in cards)
    if cards[0].instance:
        return f"a MIG slice of GPU {last}"
    return f"GPUs {', '.join(others)} and {last}" if others else f"GPU {last}"


def reason(found: Candidate, is_remembered: bool, is_shared: bool, after: Attempt | None) -> str:
    """Completes the sentence that starts with the variable and the parallel sizes."""
    cards = named(found.cards)
    if is_remembered:
        return f"for {cards}, as remembered"
    if after and after.cause == "hardware":
        return f"to move to {cards} after the hardware fault"
    if is_shared:
        return f"for {cards}, with the most free memory, since too few GPUs are idle"
    if not found.outlook.serves:
        return f"for {cards}, the most idle memory there is, though it is unlikely to be enough"
    fact = f"for {cards}, which {_prospect(found)}"
    if after is None or (after.verified and after.failure):
        return fact
    is_short = after.failure is None or after.failure.family == "memory"
    return f"{fact}, since the last placement {'fell short' if is_short else 'did not start'}"


def advice(found: Candidate, command_line: str) -> str:
    fact = f"{named(found.cards)} {_prospect(found)}"
    return f"{fact}. Let autolaunch pick with --choose-gpus, or run: {command_line}"


def _prospect(found: Candidate) -> str:
    outlook = found.outlook
    load = f"a context of {outlook.context:,} tokens" if outlook.context else "the model"
    if outlook.gpu_share < 1:
        load = "part of the model"
    return f"{'is' if len(found.cards) == 1 else 'are'} idle and should hold {load}"
