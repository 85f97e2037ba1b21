"""What is checked and decided before the first attempt. `run` and `plan` share it."""

from collections.abc import Callable, Iterator, Sequence

from autolaunch.core.failure import Failure
from autolaunch.core.hardware import Gpu
from autolaunch.doctor import checks
from autolaunch.engines import understanding
from autolaunch.host import ports
from autolaunch.planning import planner, refusals
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt, on_placement
from autolaunch.planning.inputs import Inputs
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.remembering import Remembered

Warn = Callable[[str], None]


def port_refusal(known: Knowledge, warn: Warn) -> Refusal | None:
    endpoint = known.workload.endpoint
    if not ports.is_taken(endpoint):
        return None
    reason = ports.describe(endpoint, ports.listeners(endpoint))
    return _if_certain(known, "port", Refusal.after(Failure("port_in_use"), reason), warn)


def refusal(known: Knowledge, warn: Warn, cards_are_here: bool = True) -> Refusal | None:
    """Returns the first fault that is certain to fail the attempt, and warns of all others."""
    faults = _faults(known.inputs, warn, cards_are_here)
    return next(filter(None, (_if_certain(known, *fault, warn) for fault in faults)), None)


def may_refuse(known: Knowledge, check: str) -> bool:
    """Something that is not understood may cure a fault, which is then only a warning."""
    workload = known.workload
    if check in known.options.ignored:
        return False
    if check == "capability" and "float16" in known.inputs.limits.allowed:
        return False
    if check == "health":  # no flag mends a card, but it must be one that the engine will use
        return known.inputs.placement.uncertain is None
    if check in ("port", "model"):  # these hold on any hardware, and for a model that is not there
        is_new_family = workload.model.config and understanding.unknown_family(workload)
        return not (workload.unknown_words or is_new_family)
    return known.inputs.memory.understood


def write_out_recipe(
    known: Knowledge, remembered: Remembered, failure: Failure | None, warn: Warn
) -> None:
    """A bare command that has to change would lose the engine's recipe with its first flag."""
    inputs, attempts = known.inputs, remembered.record.attempts if remembered.record else ()
    is_limited = inputs.limits.limits_memory or inputs.shares_host_memory
    was_changed = any(
        attempt.changes or attempt.repairs.fixes or attempt.failure for attempt in attempts
    )
    changes_at_once = known.options.choose_gpus or (
        inputs.limits.preflight and (is_limited or was_changed)
    )
    needs_change = failure.family == "memory" or bool(failure.fixes) if failure else changes_at_once
    if not (needs_change and inputs.workload.adapter.runs_a_recipe(inputs.workload)):
        return
    remembered.pin_setup()
    if not known.write_out_recipe():
        warn("the engine did not print its recipe for --dry-run, so no flag can be added to it")
    elif (command := known.inputs.given.command).argv != inputs.given.command.argv:
        warn(f"the engine's own recipe is written out, so that it can be changed: {command.text}")


def choose_gpus(
    known: Knowledge, remembered: Remembered, warn: Warn, absent: Sequence[Gpu] | None = None
) -> Refusal | None:
    """Places the command as `run --choose-gpus` would now, and claims nothing."""
    if not known.options.choose_gpus:
        return None
    from autolaunch.supervisor.chooser import Chooser

    return Chooser(known, remembered, warn, absent).place_first(may_claim=False)


def first_decision(inputs: Inputs, remembered: Remembered) -> tuple[list[Attempt], Plan | Refusal]:
    """Also returns the remembered evidence that still holds."""
    if remembered.record and inputs.limits.preflight:
        choice, device = inputs.repairs.choice, inputs.placement.device
        attempts = on_placement(remembered.record.attempts, choice, device)
        return planner.resume(inputs, attempts, remembered.has_same_limits)
    return [], planner.plan(inputs, ())


def _faults(inputs: Inputs, warn: Warn, cards_are_here: bool) -> Iterator[tuple[str, Refusal]]:
    for finding in checks.quick(inputs, cards_are_here):
        if finding.level == "fault":
            failure = Failure(finding.cause, advice=finding.fix)
            yield finding.check, Refusal.after(failure, finding.message)
        else:
            warn(f"{finding.message}. {finding.fix}")
    if missing := refusals.missing_gpus(inputs):
        yield "devices", missing


def _if_certain(known: Knowledge, check: str, fault: Refusal, warn: Warn) -> Refusal | None:
    if may_refuse(known, check):
        return fault._replace(check=check)
    warn(". ".join(filter(None, [fault.reason, fault.failure.advice])))
    return None
