"""`plan`: the first launch, worked out and not made."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autolaunch.core import text
from autolaunch.core.failure import Exit
from autolaunch.core.options import Options
from autolaunch.core.units import GIB
from autolaunch.diagnosis import advice
from autolaunch.discovery.job import Job
from autolaunch.engines import command_text
from autolaunch.engines.engine import Engine
from autolaunch.host import cards
from autolaunch.host.gpus import Gpu
from autolaunch.messages import words
from autolaunch.planning.alternatives import alternatives
from autolaunch.planning.evidence import Attempt, Plan, Refusal
from autolaunch.planning.forecast import Forecast, of_plan
from autolaunch.planning.outlook import Outlook, expect
from autolaunch.planning.problem import Problem
from autolaunch.supervisor import preflight
from autolaunch.supervisor.remembering import Memory

REQUEST_TOKENS = 2048
_AS_GIVEN = "it will start as given, and adjust if that fails"


@dataclass(frozen=True)
class Preview:
    """The fields of `plan --json`; docs/command-line.md gives their meanings."""

    fits: bool | None
    engine: str
    version: str | None
    command: list[str]
    command_line: str
    asked: dict[str, Any]
    context: int | None
    kv_tokens: int | None
    kv_bytes_per_token: int | None
    concurrency: dict[str, float] | None
    memory_gib: dict[str, float] | None
    gpus: list[dict[str, Any]]
    changes: list[dict[str, Any]]
    concessions: list[str]
    as_given: dict[str, Any]
    cause: str | None
    options: list[str]
    notes: list[str]
    understood: bool
    not_understood: list[str]

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def preview(
    argv: Sequence[str],
    env: Mapping[str, str],
    options: Options,
    gpu: str | None = None,
    request_tokens: int = REQUEST_TOKENS,
    weights_bytes: int | None = None,
) -> Preview:
    job = Job(argv, env, options)
    notes = _inspect(job, cards.lookup(gpu) if gpu is not None else None, weights_bytes)
    evidence, decision = _decide(job, gpu is None, notes.append)
    engine, request = job.engine, job.request
    typed = Problem(request, engine, ()).as_typed()
    plan = decision if isinstance(decision, Plan) else typed
    refusal = decision if isinstance(decision, Refusal) else None
    given = of_plan(engine, typed, request_tokens)
    outlook = (
        Outlook(plan, given) if refusal else expect(request, engine, evidence, plan, request_tokens)
    )
    planned = outlook.forecast
    fits = False if refusal else outlook.fits
    context = outlook.context if fits else None
    short = bool(context and typed.wanted and context < typed.wanted)
    helps = short or (fits is False and (refusal is None or refusal.failure.family == "memory"))
    held = outlook.context if not refusal else None

    def masked(lines: Sequence[str]) -> list[str]:
        return [text.mask(line, engine.secrets()) for line in lines]

    return Preview(
        fits=fits,
        engine=engine.profile.name,
        version=engine.version_text,
        command=command_text.masked(engine.write(plan.values)[0]),
        command_line=words.command_line(engine, plan.values),
        asked=_asked(engine),
        context=context,
        kv_tokens=planned.pool_tokens if planned else None,
        kv_bytes_per_token=_whole(engine.token_bytes(plan.settings)),
        concurrency=_concurrency(planned, request_tokens) if planned and fits else None,
        memory_gib=min(
            (_memory(job, card, planned) for card in _cards(job) if planned),
            key=lambda memory: memory["headroom"],
            default=None,
        ),
        gpus=[
            {"index": card.index, "name": card.name, "memory_gib": _memory(job, card, planned)}
            for card in _cards(job)
        ],
        changes=[words.change_data(engine, change) for change in plan.changes],
        concessions=words.concessions(engine, outlook.plan, context, typed.wanted, planned.measured)
        if planned and fits
        else [],
        as_given={
            "fits": _fits_as_given(plan, fits, outlook, given),
            "kv_tokens": given.pool_tokens if given else None,
            "kv_gib": round(given.pool_bytes / GIB, 2) if given else None,
        },
        cause=refusal.failure.cause if refusal else None,
        options=[str(one) for one in alternatives(request, engine, evidence, held)]
        if helps
        else [],
        notes=masked([*_verdict(job, refusal, plan, outlook), *notes]),
        understood=engine.understood,
        not_understood=masked(engine.not_understood),
    )


def _inspect(job: Job, absent_cards: list[Gpu] | None, weights_bytes: int | None) -> list[str]:
    job.inspect()
    engine, notes = job.engine, list(job.engine.arguments.notes)
    # Behind a prefix such as `uv run`, `run` does not know the version either.
    is_elsewhere = job.command.transparent and (absent_cards or not job.program_exists)
    if engine.version is None and (newest := engine.profile.data.get("newest")):
        engine = replace(engine, version_text=newest) if is_elsewhere else engine
        notes.append(f"{engine.profile.title} {newest} is assumed; --engine-version names another")
    if weights_bytes:
        unknown = None if engine.model.shape else engine.model.unknown
        model = replace(
            engine.model, weights_bytes=weights_bytes, unknown=unknown, files_disagree=None
        )
        engine = replace(engine, model=model)
    job.engine = replace(engine, cpu_build=engine.cpu_build and absent_cards is None)
    job.read_devices(absent_cards)
    if job.engine.placement().several_nodes:
        notes.append("its ranks are on several nodes and must all agree, so it is never changed")
    return notes


def _decide(
    job: Job, cards_are_here: bool, note: Callable[[str], None]
) -> tuple[list[Attempt], Plan | Refusal]:
    """As `run` does. Nothing is remembered of cards that are not here."""
    memory = Memory(job, note, read_only=True)
    if cards_are_here:
        preflight.recall(job, memory)
        preflight.write_out_recipe(job, memory, None, note)
    if record := memory.record:
        note(words.remembered(record.context, len(record.attempts)))
    if job.request.preflight:
        refusal = preflight.port_refusal(job, note) if cards_are_here else None
        if refusal := refusal or preflight.refusal(job, note, cards_are_here):
            return [], refusal
    return preflight.first_decision(job, memory)


def _fits_as_given(
    plan: Plan, fits: bool | None, outlook: Outlook, given: Forecast | None
) -> bool | None:
    if not plan.changes:
        return fits and outlook.plan == plan
    return given.fits if given else None


def _asked(engine: Engine) -> dict[str, Any]:
    typed, model = engine.arguments.values, engine.typed.get("model")
    return {
        "model": None if model is None else command_text.masked([model])[0],
        "context": typed["context"] if typed.get("context", 0) > 0 else None,
        "fraction": typed.get("fraction"),
        "port": engine.endpoint().port,
        "gpus": engine.placement().gpus,
    }


def _verdict(job: Job, refusal: Refusal | None, plan: Plan, outlook: Outlook) -> Iterator[str]:
    """Nothing, where it simply fits."""
    engine = job.engine
    if refusal:
        summary = advice.summary(refusal.failure, engine.profile.name)
        yield f"{summary}: {refusal.reason}" if refusal.reason else summary
        if refusal.failure.family != "memory" or refusal.exit_code != Exit.CANNOT:
            yield advice.advice(refusal.failure, engine.profile.name)
        if refusal.check:
            yield words.how_to_ignore(refusal.check)
        return
    if outlook.fits is None:
        yield f"no estimate, since {_why_no_estimate(job)}; {_AS_GIVEN}"
    elif not outlook.fits and engine.understood:
        yield f"it is expected to fail, but that is not certain, so {_AS_GIVEN}"
    elif outlook.plan != plan:
        repairs = (words.change_line(engine, change, {}) for change in outlook.plan.changes)
        yield (
            "the first attempt is expected to fail, but that is not certain, so it is made. "
            f"The figures are those after the likely repair: {words.listed([*repairs])}"
        )
    if not engine.understood:
        guess = "" if outlook.fits is None else "; the figures are a guess"
        yield words.not_understood(engine.not_understood) + guess


def _why_no_estimate(job: Job) -> str:
    engine = job.engine
    if engine.arguments.invalid:
        return f"the value of {engine.label(engine.arguments.invalid[0])} is not one that it takes"
    if opaque := engine.opaque():
        return f"the effect of {opaque} on memory is not known"
    if engine.model.unknown or not engine.model.config:
        return f"the model cannot be sized: {engine.model.unknown or 'the command names none'}"
    if job.visible_gpus is None and engine.device is None:
        return "no GPU can be read here (--gpu plans for a card by name)"
    return "its ranks may run on GPUs of other machines"


def _cards(job: Job) -> list[Gpu]:
    device = job.engine.device
    if device and device.is_cpu:
        return [Gpu(0, device.name, device.total_bytes, device.free_bytes)]
    return job.gpus


def _memory(job: Job, card: Gpu, planned: Forecast | None) -> dict[str, float]:
    parts = {"total": float(card.total_bytes), "others": card.total_bytes - card.free_bytes}
    if planned:
        ours = {
            "weights": planned.weights_bytes,
            "kv": planned.pool_bytes,
            "overhead": planned.overhead_bytes,
        }
        if (device := job.engine.device) and device.count > 1:
            ours = {k: v * card.free_bytes / max(device.free_bytes, 1) for k, v in ours.items()}
        parts |= {**ours, "headroom": card.free_bytes - sum(ours.values())}
    return {name: round(value / GIB, 2) for name, value in parts.items()}


def _concurrency(planned: Forecast, request_tokens: int) -> dict[str, float]:
    return {
        "full_length": round(planned.full_requests, 2),
        "typical": round(planned.typical_requests, 2),
        "request_tokens": min(request_tokens, planned.context),
    }


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)
