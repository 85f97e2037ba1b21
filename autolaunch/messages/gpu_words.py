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
    cards, outlook, is_one = named(found.cards), found.outlook, len(found.cards) == 1
    if is_remembered:
        return f"for {cards}, as remembered"
    if after and after.cause == "hardware":
        return f"to move to {cards} after the hardware fault"
    if is_shared:
        return f"for {cards}, with the most free memory, since too few GPUs are idle"
    if not outlook.serves:
        return f"for {cards}, the most idle memory there is, though it is unlikely to be enough"
    load = f"a context of {outlook.context:,} tokens" if outlook.context else "the model"
    fact = f"for {cards}, which {'is' if is_one else 'are'} idle and should hold {load}"
    return f"{fact}; the last attempt's GPUs did not" if after and outlook.holds else fact


def advice(found: Candidate, command_line: str) -> str:
    outlook, is_one = found.outlook, len(found.cards) == 1
    load = f"a context of {outlook.context:,} tokens" if outlook.context else "the model"
    return (
        f"{named(found.cards)} {'is' if is_one else 'are'} idle, and should hold {load}. "
        f"Let autolaunch pick with --choose-gpus, or run: {command_line}"
    )
