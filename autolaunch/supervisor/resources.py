"""Sees that the port and the GPU memory are free before an attempt, and come back after it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from autolaunch.core import events
from autolaunch.core.failure import Failure
from autolaunch.core.hardware import Gpu
from autolaunch.core.units import size
from autolaunch.discovery.workload import program_exists
from autolaunch.host import ports
from autolaunch.messages import words
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import DRIFT_BYTES, Attempt
from autolaunch.planning.inputs import Inputs
from autolaunch.process.control import Control
from autolaunch.supervisor import preflight, turns
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.launch import NOT_INSTALLED, Launch
from autolaunch.supervisor.report import Report

# The raw command binds only after its imports, by when a server that was just stopped has gone.
_PORT_WAIT_S = 5
_RELEASE_WAIT_S, _RELEASE_STALL_S = 60, 15
_STILL_RELEASING_S = 1


def prepare(known: Knowledge, control: Control, report: Report, is_first: bool) -> Refusal | None:
    """Returns a refusal if something is certain to fail the attempt."""
    if is_first and known.options.no_preflight:
        return None
    if not (program_exists(known.workload) or "engine" in known.options.ignored):
        reason = f"{known.workload.command.argv[0]} is not found, or is not executable"
        return Refusal.after(Failure("toolchain", advice=NOT_INSTALLED), reason)
    endpoint = known.workload.endpoint
    if not is_first or preflight.may_refuse(known, "port"):
        control.wait_until(lambda: control.stopping or not ports.is_taken(endpoint), _PORT_WAIT_S)
    if refusal := preflight.port_refusal(known, report.warn):
        return refusal
    return preflight.refusal(known, report.warn) if is_first else None


def wait_for_other_processes(
    known: Knowledge, plan: Callable[[Inputs], Plan | Refusal], control: Control, report: Report
) -> Plan | Refusal:
    """Plans once it is this server's turn on its cards, and their memory has stopped changing."""
    if (reserved := turns.take_turn(known, control, report)) and not control.stopping:
        known.leave_free(reserved)
        decision = plan(known.inputs)
        # A reservation is another server's estimate, so it never costs this one its launch.
        report.warn(turns.reservation_words(reserved, fits=isinstance(decision, Plan)))
        if isinstance(decision, Plan):
            return decision
    known.leave_free(0)
    return _after_releases(known, plan, control, report)


def _after_releases(
    known: Knowledge, plan: Callable[[Inputs], Plan | Refusal], control: Control, report: Report
) -> Plan | Refusal:
    """Waits while the memory that other processes hold costs us something, and is going."""
    inputs, cards, device = (
        known.inputs,
        known.inputs.placement.cards,
        known.inputs.placement.device,
    )
    if (
        not (cards and device)
        or device.unified
        or device.total_bytes - device.free_bytes < DRIFT_BYTES
        or (inputs.limits.memory_bytes or math.inf) * device.count <= device.free_bytes
    ):
        return plan(inputs)
    best, decision = plan(replace(inputs, machine=inputs.machine.emptied())), plan(inputs)

    def is_as_good() -> bool:
        return isinstance(best, Refusal) or (
            isinstance(decision, Plan)
            and (decision.changes, decision.repairs) == (best.changes, best.repairs)
        )

    if is_as_good():
        return decision
    wait_s = known.options.wait_for_gpu
    report.other_processes(cards, wait_s)
    deadline, last_free = control.now() + max(wait_s, _STILL_RELEASING_S), device.free_bytes
    while not (control.stopping or is_as_good()) and control.now() < deadline:
        if wait_s:  # This can take hours, and a smaller server may fit meanwhile.
            turns.end(known, report)
        report.tell(events.Waiting("for GPU memory that other processes hold"))
        control.pause(0.25)
        free_bytes = (known.read_machine() or device).free_bytes
        if free_bytes > last_free + DRIFT_BYTES:
            deadline = max(deadline, control.now() + _RELEASE_STALL_S / 3)
        if abs(free_bytes - last_free) > DRIFT_BYTES:
            decision, last_free = plan(known.inputs), free_bytes
        if wait_s and is_as_good():  # Another server may have waited for the same memory.
            turns.take_turn(known, control, report)
            last_free = (known.read_machine() or device).free_bytes
            decision = plan(known.inputs)
    turns.take_turn(known, control, report)
    return plan(known.inputs)


def after(
    launch: Launch, before: Sequence[Gpu], earlier: Sequence[Attempt], report: Report
) -> Attempt:
    """Waits for the memory to come back, and returns the attempt as evidence."""
    known, attempt = launch.known, launch.attempt
    if launch.survivors:
        pids = words.listed(launch.survivors)
        report.warn(f"SIGKILL has not ended pid {pids}, which is stuck in the driver or on a mount")
    if before and attempt.cause != "hardware" and not any(gpu.unified for gpu in before):
        _wait_for_release(known, before, launch.control, report)
    if attempt.failure:
        known.reread_model()
    if earlier and _met_our_last_workers(known.inputs, earlier[-1], attempt):
        known.take_logged_device(attempt.device)  # and not the one that this log showed
        return attempt.as_transient()
    return attempt if launch.control.stopping else attempt.ended_with(known.inputs.placement.device)


def _met_our_last_workers(inputs: Inputs, last: Attempt, attempt: Attempt) -> bool:
    """On other nodes we cannot wait for their memory. It shows as a check that passed before."""
    is_newly_short = attempt.cause == "free_memory_short" != last.cause
    then, now = (inputs.memory.settings(one.changes).fraction or 0 for one in (last, attempt))
    return inputs.placement.has_ranks_elsewhere and is_newly_short and now <= then


def _wait_for_release(
    known: Knowledge, before: Sequence[Gpu], control: Control, report: Report
) -> None:
    """This goes by bytes, because the driver's pids are the host's, also in a container."""
    least, changed = math.inf, control.now()
    # Another server on the card may well have started since, and holds what seems to be missing.
    is_shared = bool(known.claims.taken(before))

    def missing_bytes() -> int:
        known.read_machine()
        pairs = zip(before, known.inputs.placement.cards, strict=False)
        return max((then.free_bytes - now.free_bytes for then, now in pairs), default=0)

    def has_settled() -> bool:
        nonlocal least, changed
        if (missing := missing_bytes()) < least - DRIFT_BYTES:
            least, changed = missing, control.now()
        # What has not come back by now belongs to another process that has started meanwhile.
        patience_s = _RELEASE_STALL_S / (5 if control.stopping or is_shared else 1)
        return missing <= DRIFT_BYTES or control.hurried or control.now() - changed > patience_s

    control.wait_until(has_settled, _RELEASE_WAIT_S)
    if (missing := missing_bytes()) > DRIFT_BYTES and not (control.stopping or is_shared):
        report.warn(f"{size(missing)} less GPU memory is free than before this attempt")
