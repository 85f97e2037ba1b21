"""`diagnose` names the failure in a saved log, lists its fixes, and corrects the command."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autolaunch import profiles
from autolaunch.core import versions
from autolaunch.core.causes import CAUSES
from autolaunch.core.edit import Cost, Edit
from autolaunch.core.failure import Failure
from autolaunch.core.fix import Fix
from autolaunch.core.options import Options
from autolaunch.diagnosis import advice, remarks, saved_log
from autolaunch.discovery import fix_values
from autolaunch.discovery.workload import read_inputs
from autolaunch.engines import command_text
from autolaunch.messages import fixes as fix_words
from autolaunch.messages import words
from autolaunch.planning import fixing, migration, planner
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.rewriting import spelled
from autolaunch.supervisor.knowledge import Knowledge


@dataclass(frozen=True)
class Diagnosis:
    """These are the fields of `diagnose --json`, which docs/diagnose.md describes."""

    cause: str
    family: str | None
    engine: str | None
    summary: str
    evidence: list[str]
    advice: str
    failures: list[saved_log.Listed]
    failures_omitted: int
    fixes: list[dict[str, Any]]
    command: list[str] | None = None
    command_line: str | None = None


def diagnose(
    chunks: Iterable[bytes], options: Options, argv: Sequence[str] = (), env: Mapping[str, str] = {}
) -> Diagnosis:
    known = Knowledge(read_inputs(argv, env, options), options) if argv else None
    log = saved_log.read(chunks, known.workload.profile.name if known else options.engine)
    failure, engine, version = log.failure, log.engine, options.engine_version or log.version
    what_to_do, fixes = advice.advice(failure, engine), []
    if failure:
        summary = advice.summary(failure, engine)
        migrated = _migration(failure, engine, version)
        what_to_do = " ".join([*migrated.advice, *migrated.warnings]) or what_to_do
        fixes = [_row(edits) for edits in (migrated.edits, migrated.blocked) if edits]
        fixes += [*_of_rule(failure, engine, version), *_of_figures(failure, engine)]
    else:
        summary = "no failure"
        if log.failures:
            summary = "the last attempt got as far as serving, after earlier failures"
            what_to_do = "The server came up in the end. The earlier failures are listed by line."
        what_to_do = " ".join([what_to_do, *remarks.remarks(engine, log.measured)])
    found = Diagnosis(
        failure.cause if failure else "none",
        failure.family if failure else None,
        engine,
        summary,
        advice.evidence(failure) if failure else [],
        what_to_do,
        log.failures,
        log.omitted,
        fixes,
    )
    return _with_command(found, known, failure, log.version) if known else found


def _with_command(
    found: Diagnosis, known: Knowledge, failure: Failure | None, version: str | None
) -> Diagnosis:
    """Corrects the command as `run` would. The GPUs count as the log shows them."""
    workload = known.workload
    if failure:
        known.inspect()
        known.learn(version, failure.numbers)
        # The log is that of the command as it was given.
        known.take_repairs(known.inputs.repairs._replace(migrates=False))
        failure = fix_values.filled(replace(failure, transient=False), known.workload, known.caches)
        inputs = known.inputs
        attempt = Attempt(
            {}, failure.numbers, inputs.placement.device, failure, repairs=inputs.repairs
        )
        decision, unfixed = planner.plan(inputs, [attempt]), inputs.workload
        if isinstance(decision, Plan):
            known.take_repairs(decision.repairs)
            workload = known.workload.edited(decision.edits)
        if failure.fixes:  # with the command, it is known which of them apply
            rows = (
                _row(spelled(fix.edits(unfixed.given), unfixed.profile, unfixed.version), fix)
                for fix in fixing.candidates(inputs, failure)
            )
            found = replace(found, fixes=list(rows))
    command = command_text.masked(workload.command.argv)
    return replace(found, command=command, command_line=words.command_line(workload))


def _migration(failure: Failure, engine: str | None, version: str | None) -> migration.Migration:
    """A log of only a parser's error may not tell which engine has printed it."""
    is_rejection = failure.cause in ("bad_arguments", "unknown")
    names = ([engine] if engine else profiles.engine_names()) if is_rejection else []
    found = [migration.for_log(name, failure.lines, versions.parse(version)) for name in names]
    return next((one for one in found if one.advice or engine), migration.Migration())


def _of_rule(failure: Failure, engine: str | None, version: str | None) -> Iterator[dict[str, Any]]:
    """Without the command, any flag that a fix removes may be in it."""
    rows: list[dict[str, Any]] = []
    for fix in failure.fixes:
        is_for_engine = engine is None or engine in (fix.engines or [engine])
        is_for_version = not version or versions.within(versions.parse(version), fix.versions)
        present = (*fix.remove, *(old for old, _ in fix.rename))
        profile = profiles.engine(engine or next(iter(fix.engines), profiles.engine_names()[0]))
        edits = spelled(fix.edits(dict.fromkeys(present, ()).get), profile, versions.parse(version))
        if is_for_engine and is_for_version and (row := _row(edits, fix)) not in rows:
            rows.append(row)
    return iter(rows)


def _of_figures(failure: Failure, engine: str | None) -> Iterator[dict[str, Any]]:
    flags = profiles.engine(engine).flags if engine else {}
    for key, value in CAUSES[failure.cause].logged_limits(failure.numbers).items():
        if key in flags:
            yield _row([Edit.set(flags[key].label(), f"{value:.12g}", cost=Cost.CAPACITY)])


def _row(edits: Sequence[Edit], fix: Fix | None = None) -> dict[str, Any]:
    cost = max((edit.cost for edit in edits), key=list(Cost).index, default=Cost.NONE)
    return {"edit": fix_words.text(edits), "cost": cost.value, "allow": fix and fix.allow}
