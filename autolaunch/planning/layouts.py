"""The ways in which one server can lay its model over several GPUs."""

from collections.abc import Iterator, Set
from typing import NamedTuple

from autolaunch.core.edit import Edit
from autolaunch.engines.workload import Workload
from autolaunch.planning import parallel_sizes

_POWERS_OF_TWO = (1, 2, 4, 8, 16, 32)
_MOST_GPUS = 4096
# The values of these flags were chosen for the command's own parallel sizes.
_TIED_TO_THE_SIZES = (
    *("--ep", "--ep-size", "--ep_size", "--expert-parallel-size", "--moe_expert_parallel_size"),
    *("--decode-context-parallel-size", "--attn-cp-size", "--moe-dp-size", "--tensor-split", "-ts"),
)


class Layout(NamedTuple):
    tp: int = 1
    pp: int = 1
    dp: int = 1
    splits_experts: bool = False
    """Each GPU holds whole experts, and not a slice of each."""
    is_as_given: bool = False

    @property
    def gpus(self) -> int:
        return self.tp * self.pp * self.dp

    def written(self, workload: Workload) -> Workload:
        if self.is_as_given:
            return workload
        flags, sizes = workload.flags, {"tp": self.tp, "dp": self.dp}
        edits = [Edit.set(key, n) for key, n in sizes.items() if n not in (1, getattr(flags, key))]
        edits += [Edit.remove(key) for key, n in sizes.items() if n == 1 < getattr(flags, key)]
        if self.splits_experts and workload.given("expert_parallel") is None:
            edits.append(Edit.set("expert_parallel", True))
        return workload.edited(edits)


def gpus_in_reach(workload: Workload) -> int:
    """Returns how many GPUs a machine needs for this command, with any that it skips."""
    ranks = workload.ranks
    used = max(ranks.positions) + 1 if ranks.positions else ranks.gpus
    named = [
        int(one[:4]) for one in (workload.flags.device_ids or "").split(",") if one.isdecimal()
    ]
    return min(max(used, 1, *(index + 1 for index in named)), _MOST_GPUS)


def possible(workload: Workload, pinned: Set[str], shares_experts: bool) -> Iterator[Layout]:
    """With `shares_experts`, the replicas of one server divide a model's experts among them."""
    flags, ranks = workload.flags, workload.ranks
    if _is_settled(workload):
        gpus = ranks.gpus * flags.nodes
        if flags.dp_local is not None and flags.dp_rank is None:  # other nodes have the rest
            gpus = flags.tp * flags.pp * flags.dp
        dp = max(gpus // (flags.tp * flags.pp), 1)
        yield Layout(flags.tp, gpus // (flags.tp * dp) or 1, dp, is_as_given=True)
    elif ranks.spreads:
        yield from (Layout(pp=gpus, is_as_given=True) for gpus in range(1, 9))
    else:
        switch = workload.profile.flags.get("expert_parallel")
        can_split = bool(switch and switch.type == "switch") and "expert_parallel" not in pinned
        with_whole_experts = Layout(flags.tp, 1, flags.dp, can_split).written(workload)
        for tp in [flags.tp] if "tp" in pinned else _POWERS_OF_TWO:
            is_sliced = "tp" in pinned or parallel_sizes.divides(workload, tp)
            if is_sliced or parallel_sizes.divides(with_whole_experts, tp):
                dps = [flags.dp] if "dp" in pinned else _POWERS_OF_TWO if shares_experts else [1]
                for dp in dps:
                    splits = not is_sliced or (shares_experts and dp > 1)
                    yield Layout(tp, 1, dp, can_split and splits)


def _is_settled(workload: Workload) -> bool:
    flags = workload.flags
    return bool(
        flags.pp > 1
        or workload.ranks.several_nodes
        or (flags.dp_attention or flags.attention_dp or flags.dp_local is not None)
        or (flags.device_ids or flags.devices or flags.split_mode == "none")
        or any(workload.given(flag) not in (None, ("1",)) for flag in _TIED_TO_THE_SIZES)
    )
