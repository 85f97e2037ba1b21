"""Tells which of our own changes the engine has rejected."""

import re
from collections.abc import Sequence

from autolaunch.core.failure import PHASES, Failure
from autolaunch.planning.evidence import Tried

_SELDOM_REJECTED = {"fraction", "context", "pool_bytes"}


def our_changes_to_blame(tried: Tried, failure: Failure, earlier: Sequence[Tried]) -> set[str]:
    """Returns those that the error names, or else those made since an attempt that got further."""
    changes = tried.attempt.changes
    if "batch_tokens" in changes and tried.attempt.measured.batch_needed:
        return {"batch_tokens"}
    # The last lines of an unknown failure may well be the engine's echo of all its flags.
    if failure.cause != "unknown" and (named := _named(tried, failure)):
        return named
    if not (earlier and _got_further(earlier[-1], failure)) or tried.attempt.answered:
        return set()
    new = {key for key, value in changes.items() if earlier[-1].attempt.changes.get(key) != value}
    return new - _SELDOM_REJECTED or new


def _named(tried: Tried, failure: Failure) -> set[str]:
    said = set(re.findall(r"[a-z][a-z0-9-]+", " ".join(failure.lines).replace("_", "-")))
    named, workload = set(), tried.memory.workload
    for key, value in tried.attempt.changes.items():
        words = workload.profile.flags[key].words(workload.version) or ()
        names = [word[2:] for word in words if word.startswith("--")]
        names += [value.replace("_", "-")] if isinstance(value, str) else []
        if key == failure.lever or not said.isdisjoint(names):
            named.add(key)
    return named


def _got_further(earlier: Tried, failure: Failure) -> bool:
    """An attempt that ran out of memory has at least had its arguments accepted."""
    then = earlier.attempt.failure
    if earlier.attempt.answered or then is None:
        return True
    if then.family != "memory":
        return False
    order = (None, *PHASES)
    is_known = then.phase in order and failure.phase in order
    is_later = is_known and order.index(then.phase) > order.index(failure.phase)
    return is_later or failure.cause == "bad_arguments"
