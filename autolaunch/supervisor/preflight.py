"""What is checked, recalled and decided before the first attempt. `run` and `plan` share it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from autolaunch.core.failure import CAUSES, Exit, Failure
from autolaunch.discovery.job import Job
from autolaunch.doctor import checks
from autolaunch.engines import command_text
from autolaunch.host import ports
from autolaunch.planning import planner
from autolaunch.planning.evidence import Attempt, Plan, Refusal
from autolaunch.supervisor.remembering import Memory

Warn = Callable[[str], None]


def port_refusal(job: Job, warn: Warn) -> Refusal | None:
    endpoint = job.engine.endpoint()
    if not ports.is_taken(endpoint):
        return None
    reason = ports.describe(endpoint, ports.listeners(endpoint))
    return _if_certain(job, "port", Refusal(Failure("port_in_use"), Exit.ENVIRONMENT, reason), warn)


def refusal(job: Job, warn: Warn, cards_are_here: bool = True) -> Refusal | None:
    """The first fault that is certain to fail the launch. Every other finding is a warning."""
    found = (_if_certain(job, *fault, warn) for fault in _faults(job, warn, cards_are_here))
    return next(filter(None, found), None)


def may_refuse(job: Job, check: str) -> bool:
    """Whether a fault of this check stops the launch. Something that is not known may cure it."""
    engine = job.engine
    if check in job.options.ignored:
        return False
    if check == "health":  # no flag mends a card, but it must be one that the engine will use
        return engine.unknown_cards is None
    if check in ("port", "model"):  # these hold on any hardware, and for a model that is not there
        return not engine.unknown_words and not (engine.model.config and engine.unknown_family)
    return engine.understood


def recall(job: Job, memory: Memory) -> None:
    """Gives the job the engine's version and the minimum context that an earlier start left."""
    memory.recall()
    if record := memory.record:
        version_text = job.engine.version_text or record.engine_version
        job.engine = replace(job.engine, version_text=version_text)
        for attempt in record.attempts:
            job.assume(attempt.measured)
        if record.context and not job.request.min_context:
            job.request = replace(job.request, min_context=planner.least_after(record.context))


def write_out_recipe(job: Job, memory: Memory, failure: Failure | None, warn: Warn) -> None:
    """For a bare command that has to change. One more flag would lose the engine's recipe."""
    request, attempts = job.request, memory.record.attempts if memory.record else ()
    is_limited = request.memory_bytes or request.reserve_bytes or job.shares_host_memory
    was_changed = any(attempt.changes or attempt.failure for attempt in attempts)
    needs_change = (
        failure.family == "memory" if failure else request.preflight and (is_limited or was_changed)
    )
    if not (job.engine.runs_a_recipe and needs_change):
        return
    memory.pin_setup()
    bare = job.command.argv
    if not job.write_out_recipe():
        warn("the engine did not print its recipe for --dry-run, so no flag can be added to it")
    elif job.command.argv != bare:
        line = command_text.pasteable(job.command.argv)
        warn(f"the engine's own recipe is written out, so that it can be changed: {line}")


def first_decision(job: Job, memory: Memory) -> tuple[list[Attempt], Plan | Refusal]:
    """Also returns the remembered evidence that still holds."""
    if memory.record and job.request.preflight:
        return planner.resume(job.request, job.engine, memory.record.attempts, memory.same_request)
    return [], planner.plan(job.request, job.engine, ())


def _faults(job: Job, warn: Warn, cards_are_here: bool) -> Iterator[tuple[str, Refusal]]:
    for finding in checks.quick(job, cards_are_here):
        if finding.level == "fault":
            failure = Failure(finding.cause, advice=finding.fix)
            yield finding.check, Refusal(failure, CAUSES[finding.cause].exit_code, finding.message)
        else:
            warn(f"{finding.message}. {finding.fix}")
    if missing := job.missing_devices():
        yield "devices", missing


def _if_certain(job: Job, check: str, fault: Refusal, warn: Warn) -> Refusal | None:
    if may_refuse(job, check):
        return replace(fault, check=check)
    warn(". ".join(filter(None, [fault.reason, fault.failure.advice])))
    return None
