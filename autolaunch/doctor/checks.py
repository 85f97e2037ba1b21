"""Runs the checks side by side, each within a time limit. docs/doctor.md lists them."""

import concurrent.futures
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from autolaunch.core import blocking, text
from autolaunch.doctor import cuda, model, ranks
from autolaunch.host import health
from autolaunch.host.health import Finding
from autolaunch.planning.inputs import Inputs

__all__ = ["Check", "Finding", "masked", "quick", "run"]

Check = Callable[[], Iterable[Finding]]
_QUICK_TIMEOUT_S = 5


def quick(inputs: Inputs, cards_are_here: bool = True) -> list[Finding]:
    """Faults, then warnings, for inputs that have been read. Never raises.

    Warnings about the cards' health are left to the first poll of a `Monitor`.
    """
    checks: dict[str, Check] = {
        "health": lambda: (
            one for one in health.standing(inputs.placement.cards) if one.level == "fault"
        ),
        "cuda": lambda: cuda.build(inputs),
        "capability": lambda: cuda.capability(inputs),
        "shm": lambda: ranks.shared_memory(len(inputs.placement.cards)),
        "nccl": lambda: ranks.interface(inputs),
        "model": lambda: model.files(inputs),
        "tokenizer": lambda: model.tokenizer(inputs),
        "disk": lambda: model.download_space(inputs),
    }
    if not cards_are_here:  # the machine that will run it may differ from this one in all else
        checks = {name: checks[name] for name in ("capability", "model", "tokenizer")}
    found = [one for one in run(checks, _QUICK_TIMEOUT_S) if one.level != "ok"]
    return masked(sorted(found, key=lambda one: one.level != "fault"), inputs.workload.secrets())


def run(checks: Mapping[str, Check], timeout_s: float | None) -> list[Finding]:
    """A check that hangs or breaks is a warning, and the others still count."""
    running = {name: _start(check) for name, check in checks.items()}
    concurrent.futures.wait(running.values(), timeout_s)
    found = []
    for name, future in running.items():
        if not future.done():
            fix = "Look for a dead mount or a wedged driver in the kernel log (dmesg)."
            own = [Finding("warning", f"the {name} check had no answer in {timeout_s} s", fix)]
        elif error := future.exception():
            fix = "Check this by hand; it does not stop a launch."
            own = [Finding("warning", f"the {name} check could not finish: {error!r}", fix)]
        else:
            own = future.result()
        found += [replace(one, check=name) for one in own]
    return found


def masked(findings: Iterable[Finding], secrets: Sequence[str]) -> list[Finding]:
    return [
        replace(one, message=text.mask(one.message, secrets), fix=text.mask(one.fix, secrets))
        for one in findings
    ]


def _start(check: Check) -> concurrent.futures.Future[list[Finding]]:
    return blocking.in_background(lambda: list(check()))
