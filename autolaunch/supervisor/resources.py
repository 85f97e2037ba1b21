"""The port and the GPU memory: free before a launch, and given back after it."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from autolaunch.core.failure import Exit, Failure
from autolaunch.core.units import size
from autolaunch.discovery.job import Job
from autolaunch.host import ports
from autolaunch.host.gpus import Gpu
from autolaunch.planning import planner
from autolaunch.planning.evidence import Attempt, Plan, Refusal
from autolaunch.planning.planner import DRIFT_BYTES, disturbed
from autolaunch.process.control import Control
from autolaunch.supervisor import preflight
from autolaunch.supervisor.launch import NOT_INSTALLED, Launch
from autolaunch.supervisor.report import Report

# The raw command binds only after its imports, by when a server that was just stopped has gone.
_PORT_WAIT_S = 5
_RELEASE_WAIT_S, _RELEASE_STALL_S = 60, 15
_STILL_RELEASING_S = 1


def prepare(job: Job, control: Control, report: Report, first: bool) -> Refusal | None:
    """Reports what is certain to fail the launch."""
    if first and job.options.no_preflight:
        return None
    program = job.command.argv[0]
    if not (job.program_exists or "engine" in job.options.ignored):
        failure = Failure("toolchain", advice=NOT_INSTALLED)
        return Refusal(failure, Exit.ENVIRONMENT, f"{program} is not found, or is not executable")
    endpoint = job.engine.endpoint()
    if not first or preflight.may_refuse(job, "port"):
        control.wait_until(lambda: control.stopping or not ports.is_taken(endpoint), _PORT_WAIT_S)
    if refusal := preflight.port_refusal(job, report.warn):
        return refusal
    return preflight.refusal(job, report.warn) if first else None


def wait_for_neighbours(
    job: Job, plan: Callable[[Job], Plan | Refusal], control: Control, report: Report
) -> Plan | Refusal:
    """While what others hold costs us something, and is being released or may be waited for."""
    device = job.engine.device
    if (
        not job.gpus
        or device is None
        or device.unified
        or device.total_bytes - device.free_bytes < DRIFT_BYTES
    ):
        return plan(job)
    alone = copy.copy(job)
    alone.engine = replace(job.engine, device=replace(device, free_bytes=device.total_bytes))
    best, decision = plan(alone), plan(job)
    if isinstance(best, Refusal) or _as_good(decision, best):
        return decision
    wait_s = job.options.wait_for_gpu
    report.neighbours(job.gpus, wait_s)
    deadline, most_free = control.now() + max(wait_s, _STILL_RELEASING_S), device.free_bytes
    while not (control.stopping or _as_good(decision, best)) and control.now() < deadline:
        report.waiting("for GPU memory that others hold")
        control.pause(0.25)
        free_bytes = (job.read_devices() or device).free_bytes
        if free_bytes > most_free + DRIFT_BYTES:
            deadline = max(deadline, control.now() + _RELEASE_STALL_S / 3)
        if abs(free_bytes - most_free) > DRIFT_BYTES:
            decision, most_free = plan(job), free_bytes
    return plan(job)


def after(
    launch: Launch, before: Sequence[Gpu], earlier: Sequence[Attempt], report: Report
) -> Attempt:
    """Waits for the memory to come back, and returns the attempt as evidence."""
    job, attempt = launch.job, launch.attempt
    report.survivors(launch.survivors)
    hardware = attempt.failure and attempt.failure.cause == "hardware"
    if before and not hardware and not any(gpu.unified for gpu in before):
        _wait_for_release(job, before, launch.control, report)
    if attempt.failure:
        job.reread_model()
    if attempt.failure and earlier and _met_our_last_workers(job, earlier[-1], attempt):
        job.engine = replace(job.engine, device=attempt.device)  # not what this log showed
        return replace(attempt, measured={}, failure=replace(attempt.failure, transient=True))
    return attempt if launch.control.stopping else disturbed(attempt, job.engine.device)


def unfinished_repair(job: Job, evidence: Sequence[Attempt]) -> Plan | None:
    """What a stop has kept from being launched, once the last launch's memory is back."""
    if not evidence or (evidence[-1].verified and not evidence[-1].failure):
        return None
    engine = replace(job.engine, device=evidence[-1].device or job.engine.device)
    decision = planner.plan(job.request, engine, evidence)
    return decision if isinstance(decision, Plan) and decision.changes else None


def _met_our_last_workers(job: Job, last: Attempt, attempt: Attempt) -> bool:
    """On other nodes we cannot wait for their memory. It shows as a check that passed before."""
    was_short, is_short = (
        bool(a.failure and a.failure.cause == "free_memory_short") for a in (last, attempt)
    )
    then, now = (job.engine.settings(a.changes).fraction or 0 for a in (last, attempt))
    return job.ranks_elsewhere and is_short and not was_short and now <= then


def _as_good(decision: Plan | Refusal, best: Plan) -> bool:
    return isinstance(decision, Plan) and decision.values == best.values


def _wait_for_release(job: Job, before: Sequence[Gpu], control: Control, report: Report) -> None:
    """By bytes, not by pids, which in a container are the host's."""
    least, changed = math.inf, control.now()

    def missing_bytes() -> int:
        job.read_devices()
        pairs = zip(before, job.gpus, strict=False)
        return max((then.free_bytes - now.free_bytes for then, now in pairs), default=0)

    def settled() -> bool:
        nonlocal least, changed
        if (missing := missing_bytes()) < least - DRIFT_BYTES:
            least, changed = missing, control.now()
        # What has not come back by now belongs to a neighbour that arrived meanwhile.
        patience_s = _RELEASE_STALL_S / (5 if control.stopping else 1)
        return missing <= DRIFT_BYTES or control.hurried or control.now() - changed > patience_s

    control.wait_until(settled, _RELEASE_WAIT_S)
    if (missing := missing_bytes()) > DRIFT_BYTES and not control.stopping:
        report.warn(f"{size(missing)} less GPU memory is free than before this launch")
