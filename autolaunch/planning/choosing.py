"""Chooses the fewest idle GPUs that hold a command's context and concurrency.

Sets of GPUs are tried from the smallest up, each with the evidence of its own placement. So a
shortfall that an attempt has measured rules its placement out, and the next larger one follows.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from autolaunch.core.hardware import Gpu, Machine
from autolaunch.engines.workload import Workload
from autolaunch.planning import parallel_sizes, planner
from autolaunch.planning.decision import Refusal
from autolaunch.planning.evidence import Attempt, on_placement
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.outlook import Outlook, outlook
from autolaunch.planning.rewriting import Choice

_NAMING_FLAGS = ("device_ids", "first_gpu", "gpu_step", "devices", "main_gpu", "tensor_split")


@dataclass(frozen=True)
class Offer:
    cards: Sequence[Gpu]
    """The GPUs that may be taken, the preferred ones first."""
    distances: Mapping[tuple[int, int], int] = field(default_factory=dict)
    may_resize: bool = False
    """Parallel sizes that the user has set may grow, as they may in advice."""


class Candidate(NamedTuple):
    cards: tuple[Gpu, ...]
    choice: Choice
    outlook: Outlook


def obstacle(inputs: Inputs) -> str | None:
    """Returns why no GPUs can be chosen for this command, as a clause."""
    workload = inputs.workload
    if workload.on_cpu:
        return "the engine runs on the CPU"
    if workload.ranks.several_nodes or workload.ranks.remote:
        return "the command's ranks may run on other machines"
    if named := [key for key in _NAMING_FLAGS if key in workload.arguments.values]:
        return f"the command names its GPUs with {workload.label(named[0])}"
    if workload.adapter.runs_a_recipe(workload):
        return "the engine's own recipe decides how many it needs"
    pinned = sorted(name for name in inputs.limits.pinned_targets if "VISIBLE_DEVICES" in name)
    return f"{pinned[0]} is pinned" if pinned else None


def choose(inputs: Inputs, offer: Offer, evidence: Sequence[Attempt]) -> Candidate | None:
    """Returns the first placement that holds, or else the best, or else the largest.

    `inputs` has no choice yet. It returns None if the command needs more GPUs than are offered.
    """
    best: Candidate | None = None
    for cards, choice in _placements(inputs, offer):
        if best and best.outlook.serves and choice.sizes and _is_sized_by_user(inputs, offer):
            break  # a size is added to the user's own only if nothing serves without it
        if is_ruled_out(choice, evidence):
            continue
        candidate = judged(inputs, cards, choice, evidence)
        if candidate.outlook.holds:
            return candidate
        if best is None or candidate.outlook.beats(best.outlook) or _is_larger(candidate, best):
            best = candidate
    return best


def judged(
    inputs: Inputs, cards: Sequence[Gpu], choice: Choice, evidence: Sequence[Attempt]
) -> Candidate:
    placed = _placed(inputs, cards, choice)
    own = on_placement(evidence, choice, placed.placement.device)
    return Candidate(tuple(cards), choice, outlook(placed, own))


def again(
    inputs: Inputs, offer: Offer, old: Choice, evidence: Sequence[Attempt]
) -> Candidate | None:
    """Returns the placement of an earlier start: on the same GPUs, or else on others like them."""
    same = [card for name in old.cards for card in offer.cards if card.identity == name]
    found = [(same, old)] if [card.kind for card in same] == list(old.kinds) else []
    alike = (one for one in _placements(inputs, offer) if one[1].is_like(old))
    cards, choice = next(itertools.chain(found, alike), (None, old))
    return judged(inputs, cards, choice, evidence) if cards else None


def may_leave(inputs: Inputs, evidence: Sequence[Attempt]) -> bool:
    """A failure that is not about memory keeps its GPUs, unless its ranks may have caused it."""
    last, choice = evidence[-1], inputs.repairs.choice
    if last.failure is None or last.verified or last.failure.family == "memory":
        return last.cause not in ("host_oom", "context_exceeds_model") or last.verified
    is_suspect = choice in _failed_by_ranks(evidence)
    return is_suspect and isinstance(planner.plan(inputs, evidence), Refusal)


def is_ruled_out(choice: Choice, evidence: Sequence[Attempt]) -> bool:
    """A pipeline that has failed says nothing against tensor parallelism on more GPUs."""
    return any(
        "pp" in dict(choice.sizes)
        if "pp" in dict(failed.sizes)
        else len(choice.cards) >= len(failed.cards)
        for failed in _failed_by_ranks(evidence)
    )


def describe(cards: Sequence[Gpu], sizes: Mapping[str, int]) -> Choice:
    kinds, names = tuple(card.kind for card in cards), tuple(card.identity for card in cards)
    return Choice(names, kinds, tuple(sizes.items()))


def _placed(inputs: Inputs, cards: Sequence[Gpu], choice: Choice) -> Inputs:
    repairs = inputs.repairs._replace(choice=choice)
    return replace(inputs, machine=Machine(tuple(cards)), repairs=repairs)


def _placements(inputs: Inputs, offer: Offer) -> Iterator[tuple[tuple[Gpu, ...], Choice]]:
    """Yields them by their number of GPUs, and for each number the GPUs that are alike first."""
    kinds: dict[str, list[Gpu]] = {}
    for card in offer.cards:
        kinds.setdefault(card.kind, []).append(card)
    # CUDA puts the newest and largest cards first too, so the raw command would get those.
    groups = sorted(kinds.values(), key=lambda group: _rank(group[0]), reverse=True)
    whole = [card for card in offer.cards if card.instance is None]  # no MIG slice has peers
    whole.sort(key=lambda card: card.total_bytes, reverse=True)
    for count in range(1, max(len(whole), 1) + 1):
        if (sizes := _sizes(inputs, count, offer)) is None:
            continue
        usable = (one for one in groups if len(one) >= count and (count == 1 or one[0] in whole))
        sets = [_closest(group, count, offer.distances) for group in usable]
        if len({card.kind for card in whole[:count]}) > 1:
            sets.append(_in_order(whole[:count]))
        yield from ((cards, describe(cards, sizes)) for cards in sets)


def _sizes(inputs: Inputs, count: int, offer: Offer) -> dict[str, int] | None:
    """Returns the parallel sizes to write for this many GPUs, or None if no sizes fill them."""
    workload, flags = inputs.workload, inputs.workload.flags
    if workload.ranks.spreads:
        return {} if count == 1 or not workload.ranks.positions else None
    factor, rest = divmod(count, workload.ranks.gpus)
    if rest or factor == 1:
        return None if rest else {}
    free = _free_sizes(inputs, offer)
    for by_tensor in range(factor if "tp" in free else 1, 0, -1):
        by_pipeline, rest = divmod(factor, by_tensor)
        tp, pp = flags.tp * by_tensor, flags.pp * by_pipeline
        has_pipeline = "pp" in free and parallel_sizes.can_pipeline(workload, pp)
        divides = by_tensor == 1 or parallel_sizes.divides(workload, tp)
        if not rest and divides and (by_pipeline == 1 or has_pipeline):
            return {k: n for k, n in (("tp", tp), ("pp", pp)) if n != getattr(flags, k)}
    return None


def _free_sizes(inputs: Inputs, offer: Offer) -> set[str]:
    workload = inputs.workload
    taken = () if offer.may_resize else workload.arguments.values
    return {
        key
        for key in ("tp", "pp")
        if key not in {*taken, *inputs.limits.pinned_targets} and _takes_sizes(workload, key)
    }


def _takes_sizes(workload: Workload, key: str) -> bool:
    """With DP attention, SGLang's other sizes have to divide the tensor parallel size."""
    return workload.can_write(key) and not workload.flags.dp_attention


def _is_sized_by_user(inputs: Inputs, offer: Offer) -> bool:
    return not offer.may_resize and bool({"tp", "pp"} & inputs.workload.arguments.values.keys())


def _closest(
    cards: Sequence[Gpu], count: int, distances: Mapping[tuple[int, int], int]
) -> tuple[Gpu, ...]:
    """Grows a set from each card by its nearest one, and takes the set with the best worst link."""

    def spread(some: Collection[Gpu], card: Gpu) -> tuple[int, int]:
        links = [distances.get((one.index, card.index), 0) for one in some]
        return max(links), sum(links)

    def grown(seed: Gpu) -> tuple[tuple[int, int], list[Gpu]]:
        some, rest, worst, total = [seed], [card for card in cards if card is not seed], 0, 0
        while len(some) < count:
            nearest = min(rest, key=lambda card: spread(some, card))
            far, added = spread(some, nearest)
            worst, total = max(worst, far), total + added
            some.append(nearest)
            rest.remove(nearest)
        return (worst, total), some

    return _in_order(min(map(grown, cards), key=lambda pair: pair[0])[1])


def _in_order(cards: Sequence[Gpu]) -> tuple[Gpu, ...]:
    return tuple(sorted(cards, key=lambda card: card.index))


def _rank(card: Gpu) -> tuple[tuple[int, int], int]:
    return card.capability or (0, 0), card.total_bytes


def _is_larger(one: Candidate, best: Candidate) -> bool:
    """Where no estimate says that anything serves, the most memory has the best chance."""
    ours, theirs = (sum(card.free_bytes for card in each.cards) for each in (one, best))
    return not best.outlook.serves and ours > theirs


def _failed_by_ranks(evidence: Sequence[Attempt]) -> list[Choice]:
    """Returns the placements on several GPUs that never served, and last failed as ranks do."""
    choices = dict.fromkeys(filter(None, (one.repairs.choice for one in evidence)))
    found = []
    for choice in choices:
        own = [one for one in evidence if choice.is_like(one.repairs.choice)]
        if own[-1].blames_ranks and not any(one.verified for one in own):
            found.append(choice)
    return found
