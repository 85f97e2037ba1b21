"""Chooses the next fix for a failure that is not about memory, and takes out one that did not help.

Fixes are tried one at a time, in the order of their rule. One that has helped stays, and the fixes
for the next failure are tried on top of it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from autolaunch.core.edit import Cost
from autolaunch.core.failure import PHASES, Failure
from autolaunch.core.fix import Fix
from autolaunch.planning import rejected_words, rewriting
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.rewriting import Repairs

MOST_ATTEMPTS_PER_FAILURE = 4
_MAY_COME_FROM_A_FIX = ("bad_arguments", "unsupported", "toolchain", "nccl", "hang", "unknown")


class Step(NamedTuple):
    repairs: Repairs
    is_new: bool
    """These repairs have not been tried. If they have, nothing is left to try for the failure."""
    failure: Failure
    """This is the earlier failure again, if the last one came from a fix for it."""


def next_step(inputs: Inputs, evidence: Sequence[Attempt], failure: Failure) -> Step:
    last, may_change = evidence[-1], not inputs.given.ranks.several_nodes
    migrated = _migration_step(inputs, evidence, failure) if not last.verified else None
    if migrated and may_change:
        return Step(migrated, True, failure)
    fixes = last.repairs.fixes
    if uncured := _failure_that_the_last_fix_left(evidence):
        fixes, failure = fixes[:-1], uncured
    inputs = replace(inputs, repairs=last.repairs._replace(fixes=fixes))
    first = next(at for at, one in enumerate(evidence) if _is_same(one.failure, failure))
    since = evidence[first:]
    tried = [_name(fix) for one in since for fix in one.repairs.fixes[len(fixes) :]]
    untried = [fix for fix in candidates(inputs, failure) if _name(fix) not in tried]
    # What may have been bad luck has to happen twice, before a fix may cost anything.
    if len(since) == 1 and (failure.transient or failure.cause == "hang" or last.verified):
        untried = [fix for fix in untried if fix.cost == Cost.NONE and not last.verified]
    fix = next((fix for fix in untried if is_permitted(inputs, fix)), None)
    if fix and may_change and len(since) < MOST_ATTEMPTS_PER_FAILURE:
        return Step(inputs.repairs._replace(fixes=(*fixes, fix)), True, failure)
    return Step(inputs.repairs, False, failure)


def candidates(inputs: Inputs, failure: Failure) -> Iterator[Fix]:
    """Yields the failure's fixes that fit this command and would change it, permitted or not."""
    workload = inputs.workload
    for unfilled in failure.fixes:
        fix = unfilled.filled(_values(inputs)) if unfilled.placeholders else unfilled
        gpus = workload.ranks.gpus * workload.flags.nodes
        fits = fix.applies(workload.profile.name, workload.version, gpus, workload.given)
        if fits and not fix.placeholders and fix.edits(workload.given):
            yield fix


def is_permitted(inputs: Inputs, fix: Fix) -> bool:
    workload, limits = inputs.workload, inputs.limits
    is_pinned = rewriting.is_pinned(workload, fix.edits(workload.given), limits.pinned_targets)
    # One more flag would cost a bare command the engine's own recipe.
    loses_recipe = workload.adapter.runs_a_recipe(workload) and any(
        edit.target.startswith("-") for edit in fix.edits(workload.given)
    )
    return fix.is_permitted(limits.allowed) and not (is_pinned or loses_recipe)


def _migration_step(
    inputs: Inputs, evidence: Sequence[Attempt], failure: Failure
) -> Repairs | None:
    """Follows the engine's complaint about a flag, whether that is the user's or our rewriting."""
    if failure.cause not in ("bad_arguments", "unknown"):
        return None
    repairs = inputs.repairs
    options = [repairs._replace(rejections=(*repairs.rejections, failure.lines))]
    rejected = {one.name for one in rejected_words.find(inputs.given.profile.name, failure.lines)}
    written = {
        edit.new if edit.action == "rename" else edit.target
        for edit in inputs.edits
        if edit.action != "remove"
    }
    if rejected & written:  # the engine is not the version that we took it for
        options.insert(0, repairs._replace(migrates=False))
    tried = [replace(inputs, repairs=one.repairs).edits for one in evidence]
    return next((one for one in options if replace(inputs, repairs=one).edits not in tried), None)


def _failure_that_the_last_fix_left(evidence: Sequence[Attempt]) -> Failure | None:
    """A fix is judged on the first attempt that has it. After that, it counts as proven."""
    *earlier, last = evidence
    fixes = last.repairs.fixes
    if not fixes or any(one.repairs.fixes == fixes for one in earlier):
        return None
    before = next(
        (one.failure for one in reversed(earlier) if one.repairs.fixes == fixes[:-1]), None
    )
    return before if before and before.fixes and not _has_helped(before, last) else None


def _has_helped(before: Failure, attempt: Attempt) -> bool:
    if (after := attempt.failure) is None:
        return True
    if _is_same(before, after):
        return False
    order = (None, *PHASES)
    progress = order.index(after.phase) - order.index(before.phase)
    if attempt.answered or after.family == "memory" or progress > 0:
        return True
    return after.cause not in _MAY_COME_FROM_A_FIX or (progress == 0 and bool(after.fixes))


def _is_same(one: Failure | None, other: Failure) -> bool:
    names = [[_name(fix) for fix in failure.fixes] for failure in (one, other) if failure]
    return one is not None and one.cause == other.cause and names[0] == names[1]


def _name(fix: Fix) -> tuple[object, ...]:
    """Tells one fix from another."""
    pairs = (*fix.set, *fix.append)
    # A folder or a placeholder has another value each time.
    values = [None if set(str(value)) & set("/{") else value for _, value in pairs]
    return fix.cost, fix.remove, fix.rename, [target for target, _ in pairs], values


def _values(inputs: Inputs) -> dict[str, str]:
    """Returns the placeholders' values that follow from the command and the model."""
    workload, memory, flags = inputs.workload, inputs.memory, inputs.workload.flags
    settings, shape = memory.settings({}), workload.model.shape
    hosts = dict.fromkeys(
        [workload.endpoint.host, workload.endpoint.address, "127.0.0.1", "localhost"]
    )
    page = (flags.block_size or 0) * memory.batch_ranks
    values: dict[str, object] = {
        "server_host": ",".join(filter(None, hosts)),
        "context": max(settings.context or 0, 0),
        "seqs": settings.seqs,
        "tp": flags.tp,
        "tp_times_pp": flags.tp * flags.pp,
        "page_multiple": page and max(settings.batch_tokens // page, 1) * page,
    }
    if flags.tp % 2 == 0:
        values |= {"smaller_tp": flags.tp // 2, "larger_pp": flags.pp * 2}
    if shape and (dividing := math.gcd(shape.heads, flags.tp)) < flags.tp:
        values |= {"dividing_tp": dividing, "remaining_pp": flags.pp * flags.tp // dividing}
    return {name: str(value) for name, value in values.items() if value}
