"""The ways in which one server can lay its model over several GPUs."""

from collections.abc import Iterator, Set
from typing import Any, NamedTuple

from autolaunch.core.edit import Edit
from autolaunch.engines import arguments
from autolaunch.engines.workload import Workload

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
        dp = max(gpus // (flags.tp * flags.pp), 1)
        yield Layout(flags.tp, gpus // (flags.tp * dp) or 1, dp, is_as_given=True)
    elif ranks.spreads:
        yield from (Layout(pp=gpus, is_as_given=True) for gpus in range(1, 9))
    else:
        switch = workload.profile.flags.get("expert_parallel")
        can_split = bool(switch and switch.type == "switch") and "expert_parallel" not in pinned
        for tp in [flags.tp] if "tp" in pinned else _POWERS_OF_TWO:
            if "tp" not in pinned and not _divides(workload, tp):
                continue
            for dp in [flags.dp] if "dp" in pinned else _POWERS_OF_TWO if shares_experts else [1]:
                is_sliced = _slices(workload, "moe_intermediate_size", tp * dp)
                if is_sliced or can_split or "tp" in pinned:
                    splits = can_split and (not is_sliced or (shares_experts and dp > 1))
                    yield Layout(tp, 1, dp, splits)


def _is_settled(workload: Workload) -> bool:
    flags = workload.flags
    return bool(
        flags.pp > 1
        or workload.ranks.several_nodes
        or (flags.dp_attention or flags.attention_dp or flags.dp_local is not None)
        or (flags.device_ids or flags.devices or flags.split_mode == "none")
        or any(workload.given(flag) not in (None, ("1",)) for flag in _TIED_TO_THE_SIZES)
    )


def _divides(workload: Workload, tp: int) -> bool:
    """KV heads are divided among the ranks, or else copied to an equal number of them."""
    shape = workload.model.shape
    if shape is None or shape.heads % tp:
        return False
    heads = (group.heads for group in shape.attention if not group.latent)
    is_even = all(n % tp == 0 or tp % n == 0 for n in heads if n)
    return is_even and (bool(shape.expert_share) or _slices(workload, "intermediate_size", tp))


def _slices(workload: Workload, key: str, ranks: int) -> bool:
    """The engines refuse a slice of the MLP that cuts through a quantized block."""
    config = workload.model.config
    quantization = arguments.as_object(config.get("quantization_config"))
    block: Any = quantization.get("weight_block_size") or quantization.get("group_size")
    block, width = block[0] if isinstance(block, list) else block, config.get(key)
    if ranks == 1 or not (isinstance(block, int) and block > 0 and isinstance(width, int)):
        return True
    return width % (ranks * block) == 0
