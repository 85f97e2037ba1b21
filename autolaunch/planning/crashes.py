"""Decides which crashes of a running server still count against its settings.

A leak ends in the same error as a peak that does not fit. It shows only in that a cut does not
change the error, and a peak may come from a client that has long gone.
"""

from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core.causes import CAUSES, OOM_STEP
from autolaunch.core.units import GIB
from autolaunch.planning.evidence import Attempt

OLD_DAYS = 7
_DAY_S = 24 * 3600
_USUAL_CARD_BYTES = 20 * GIB


def without_futile_cuts(evidence: Sequence[Attempt]) -> list[Attempt]:
    """Leaves out each cut that did not change the crash, and clears the settings before it."""
    kept: list[Attempt] = []
    cleared: list[Attempt] = []
    for attempt in evidence:
        crashes = (at for at in reversed(range(len(kept))) if _is_same_crash(kept[at], attempt))
        before = next((at for at in crashes if kept[at].changes != attempt.changes), None)
        if before is not None:
            cleared.append(kept[before])
            kept[before:] = [replace(kept[before], failure=None)]
        elif any(_is_same_crash(one, attempt) for one in cleared):
            kept.append(replace(attempt, failure=None))
        else:
            kept.append(attempt)
    return kept


def ends_in_futile_cut(evidence: Sequence[Attempt]) -> bool:
    return bool(evidence) and without_futile_cuts(evidence)[-1].changes != evidence[-1].changes


def without_old_cuts(evidence: Sequence[Attempt], now: float) -> Sequence[Attempt]:
    """Goes back to the settings of the first crash, if even the last one is old.

    If there is nothing to take back, it returns `evidence` itself.
    """
    crashes = [at for at in range(len(evidence)) if _led_to_a_cut(evidence, at)]
    if not crashes or not is_old(evidence[crashes[-1]], now):
        return evidence
    first = evidence[crashes[0]]
    if _settings(first) == _settings(evidence[-1]) and not evidence[-1].failure:
        return evidence
    return [*evidence[: crashes[0]], replace(first, failure=None)]


def is_old(failed: Attempt, now: float) -> bool:
    return now - failed.time > OLD_DAYS * _DAY_S


def _led_to_a_cut(evidence: Sequence[Attempt], at: int) -> bool:
    attempt = evidence[at]
    if not (attempt.verified and attempt.failure):
        return False
    got_a_fix = any(one.repairs.fixes != attempt.repairs.fixes for one in evidence[at + 1 : at + 2])
    return got_a_fix or attempt.failure.family == "memory"


def _settings(attempt: Attempt) -> tuple[object, ...]:
    return attempt.changes, attempt.repairs


def _is_same_crash(one: Attempt, other: Attempt) -> bool:
    """A cut frees `OOM_STEP` of the GPU. If that is gone at the next crash, something has taken it.

    Unified memory is left out, because a cut that is taken back there can freeze the host.
    """
    if not (one.verified and other.verified and one.cause and one.cause == other.cause):
        return False
    if not CAUSES[one.cause].smaller_cache_helps or (one.device and one.device.unified):
        return False
    noticeable = OOM_STEP / 2 * (one.device.total_bytes if one.device else _USUAL_CARD_BYTES)
    figures = ((each.measured.tried_bytes, each.measured.left_bytes) for each in (one, other))
    return all(abs((a or 0) - (b or 0)) < noticeable for a, b in zip(*figures, strict=True))
