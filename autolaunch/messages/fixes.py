"""Puts the edits of migrations and fixes into words."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from autolaunch.core.edit import Cost, Edit
from autolaunch.core.failure import Failure
from autolaunch.engines import command_text, editing
from autolaunch.planning import fixing, migration
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.rewriting import spelled

_COSTS = {
    Cost.NONE: "this costs nothing",
    Cost.SPEED: "this can cost speed",
    Cost.CAPACITY: "this can cost capacity",
    Cost.ANSWERS: "this can change the model's answers",
    Cost.SECURITY: "this affects security",
}


def text(edits: Sequence[Edit]) -> str:
    """For example: `--dtype float16`, or `--runner pooling instead of --task`."""
    removed = " and ".join(edit.target for edit in edits if edit.action == "remove")
    written = " ".join(_text(edit) for edit in edits if edit.action != "remove")
    return (
        f"{written} instead of {removed}"
        if written and removed
        else written or f"without {removed}"
    )


def announcements(edits: Sequence[Edit]) -> Iterator[str]:
    """Yields a line for each group of edits that share a reason."""
    for _, grouped in itertools.groupby(edits, lambda edit: edit.reason):
        group = list(grouped)
        yield f"{text(group)}, {_reason(group[0])}"


def taken_back(before: Sequence[Edit], now: Sequence[Edit]) -> list[Edit]:
    """A move to other GPUs is announced with its own reason."""
    return [edit for edit in before if edit not in now and not edit.permitted_by]


def data(edit: Edit) -> dict[str, Any]:
    """Returns an entry of `changes`. A flag that is removed goes to None."""
    old, new = (edit.target, edit.new) if edit.action == "rename" else (None, _value(edit))
    return {"flag": edit.target, "from": old, "to": new, "reason": _reason(edit)}


def reductions(edits: Sequence[Edit]) -> Iterator[str]:
    for (cost, _), group in itertools.groupby(edits, lambda edit: (edit.cost, edit.reason)):
        if cost != Cost.NONE:
            yield f"{cost.value}: {text(list(group))}"


def left_to_the_user(inputs: Inputs, failure: Failure) -> Iterator[str]:
    """Yields what may cure the failure, but what autolaunch may not do by itself."""
    workload = inputs.workload
    found = migration.after_error(workload, failure)
    yield from (sentence.rstrip(".") for sentence in found.warnings or found.advice)
    for fix in fixing.candidates(inputs, failure):
        edits = spelled(fix.edits(workload.given), workload.profile, workload.version)
        what = f"{text(edits)}, {fix.why} ({_COSTS[fix.cost]})"
        if workload.ranks.several_nodes:
            yield f"on every node: {what}"
        elif fix.allow and fix.allow not in inputs.limits.allowed:
            yield f"--allow {fix.allow} would use {what}"
        elif not fixing.is_permitted(inputs, fix):
            yield what


def _reason(edit: Edit) -> str:
    if edit.permitted_by:
        return f"{edit.reason} ({edit.permitted_by})"
    forbids = f"--pin {edit.target.split()[0].lstrip('-')} forbids it"
    return f"{edit.reason.rstrip('.')} ({_COSTS[edit.cost]}; {forbids})"


def _text(edit: Edit) -> str:
    if edit.action == "rename":
        return f"{edit.target} -> {edit.new}"
    if edit.new is True:
        return edit.target
    value = _value(edit) if isinstance(edit.new, tuple) else shlex.quote(str(_value(edit)))
    return f"{edit.target}{' ' if edit.target.startswith('-') else '='}{value}"


def _value(edit: Edit) -> Any:
    """Returns the new value with its secrets masked."""
    if edit.new is None or edit.new is True:
        return edit.new
    values = edit.new if isinstance(edit.new, tuple) else (edit.new,)
    word = f"{edit.target}={' '.join(editing.spell(edit.target, value) for value in values)}"
    return command_text.masked([word])[0].partition("=")[2]
