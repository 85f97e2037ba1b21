"""Runs the checks in parallel, each within a time limit. docs/doctor.md lists them."""

import concurrent.futures
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from autolaunch.core import blocking, text
from autolaunch.doctor import cuda, model, ranks
from autolaunch.host import health
from autolaunch.host.health import Finding
from autolaunch.host.torch_files import Torch
from autolaunch.planning.inputs import Inputs

Check = Callable[[], Iterable[Finding]]
_QUICK_TIMEOUT_S = 5


def of_command(inputs: Inputs, torch: Torch | None = None) -> dict[str, Check]:
    """Returns the checks that run both in `doctor` and before the first attempt."""
    return {
        "cuda": lambda: cuda.build(inputs, torch),
        "capability": lambda: cuda.capability(inputs),
        "shm": lambda: ranks.shared_memory(len(inputs.placement.cards)),
        "nccl": lambda: ranks.interface(inputs),
        "model": lambda: model.files(inputs.workload),
        "tokenizer": lambda: model.tokenizer(inputs.workload),
        "disk": lambda: model.download_space(inputs.workload),
    }


def quick(inputs: Inputs, cards_are_here: bool = True) -> list[Finding]:
    """Returns the faults and then the warnings. A `Monitor` gives the warnings on GPU health."""

    def hardware_faults() -> list[Finding]:
        found = health.current_findings(inputs.placement.cards)
        return [one for one in found if one.level == "fault"]

    checks = {"health": hardware_faults, **of_command(inputs)}
    if not cards_are_here:  # the other checks would describe the wrong machine
        checks = {name: checks[name] for name in ("capability", "model", "tokenizer")}
    found = [one for one in run(checks, _QUICK_TIMEOUT_S) if one.level != "ok"]
    return masked(sorted(found, key=lambda one: one.level != "fault"), inputs.workload.secrets())


def run(checks: Mapping[str, Check], timeout_s: float | None) -> list[Finding]:
    """Never raises: a check that hangs or raises gives a warning, and the others still run."""
    running = {name: _start(check) for name, check in checks.items()}
    concurrent.futures.wait(running.values(), timeout_s)
    found = []
    for name, future in running.items():
        if not future.done():
            fix = "Look for a dead mount or a stuck driver in the kernel log (dmesg)."
            own = [Finding("warning", f"the {name} check did not finish in {timeout_s} s", fix)]
        elif error := future.exception():
            fix = "Check this by hand. It does not prevent the engine from starting."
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
