"""`plan` works out the first attempt without making it."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autolaunch.api.reading import Reading, read
from autolaunch.core import text
from autolaunch.core.causes import Exit
from autolaunch.core.hardware import Gpu
from autolaunch.core.options import Options
from autolaunch.core.units import GIB
from autolaunch.diagnosis import advice
from autolaunch.engines import command_text
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.messages import fixes, words
from autolaunch.planning import concurrency, refusals
from autolaunch.planning.alternatives import alternatives
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.forecast import Forecast, Outcome, forecast, outcome
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.problem import Problem
from autolaunch.supervisor import cautions, preflight
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.remembering import Remembered

REQUEST_TOKENS = 2048
_HOW_TO_SIZE = "`autolaunch size --users N MODEL` finds the fewest GPUs of each kind for a load"
_AS_GIVEN = "it will start as given, and adjust if that fails"


@dataclass(frozen=True)
class Preview:
    """These are the fields of `plan --json`, which docs/command-line.md describes."""

    fits: bool | None
    engine: str
    version: str | None
    command: list[str]
    command_line: str
    asked: dict[str, Any]
    context: int | None
    kv_tokens: int | None
    kv_tokens_range: list[int] | None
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
    return preview_of(read(argv, env, options, gpu, weights_bytes), request_tokens)


def preview_of(reading: Reading, request_tokens: int = REQUEST_TOKENS) -> Preview:
    known, notes = reading.known, list(reading.notes)
    evidence, decision = _decide(known, reading.runs_here, notes.append)
    if isinstance(decision, Plan):
        known.take_repairs(decision.repairs)
    inputs, workload, memory = known.inputs, known.workload, known.inputs.memory
    unchanged = Problem.of(inputs.limits, memory).as_given()
    given, wanted = forecast(memory, unchanged, request_tokens), unchanged.wanted_context
    if isinstance(decision, Refusal):
        plan, refusal, end = unchanged, decision, Outcome(unchanged, given)
    else:
        plan, refusal, end = decision, None, outcome(inputs, evidence, decision, request_tokens)
    fits, figures = False if refusal else end.fits, end.forecast
    if fits and (too_few := refusals.too_few_slots(inputs.limits, memory, end.plan.settings)):
        fits = False
        notes.insert(0, too_few)
    context = end.context if fits else None
    lacks_memory = fits is False and (refusal is None or refusal.failure.family == "memory")
    is_short = lacks_memory or bool(context and wanted and context < wanted)
    gpus = [_gpu_row(inputs, card, figures) for card in _cards(inputs)]
    rows = [row["memory_gib"] for row in gpus if figures]
    token_bytes, edited = memory.token_bytes(plan.settings), workload.edited(plan.edits)
    secrets = inputs.given.secrets()
    reductions = (
        words.reductions(memory, end.plan, context, wanted, figures.measured)
        if figures and fits
        else []
    )
    options = alternatives(inputs, evidence, None if refusal else end.context) if is_short else []
    if reading.runs_here:
        options += cautions.idle_gpus(known, evidence, refusal.failure if refusal else None)
    if lacks_memory:
        options.append(_HOW_TO_SIZE)
    if rows and fits:
        notes += cautions.beside_others(inputs, min(row["headroom"] for row in rows) * GIB)
    return Preview(
        fits=fits,
        engine=workload.profile.name,
        version=workload.version_text,
        command=reading.given.command(edited),
        command_line=reading.given.command_line(edited),
        asked=_asked(inputs.given),
        context=context,
        kv_tokens=figures.cache_tokens if figures else None,
        kv_tokens_range=list(figures.cache_tokens_range) if figures else None,
        kv_bytes_per_token=None if token_bytes is None else round(token_bytes),
        concurrency=_concurrency(memory, end.plan, figures, request_tokens)
        if figures and fits
        else None,
        memory_gib=min(rows, key=lambda row: row["headroom"], default=None),
        gpus=gpus,
        changes=words.changes_data(inputs, plan),
        concessions=[*reductions, *fixes.reductions(inputs.edits)],
        as_given={
            "fits": not inputs.edits
            and ((given and given.fits) if plan.edits else fits and end.plan == plan),
            "kv_tokens": given.cache_tokens if given else None,
            "kv_tokens_range": list(given.cache_tokens_range) if given else None,
            "kv_gib": round(given.cache_bytes / GIB, 2) if given else None,
        },
        cause=refusal.failure.cause if refusal else None,
        options=options,
        notes=[text.mask(one, secrets) for one in (*_verdict(inputs, decision, end), *notes)],
        understood=memory.understood,
        not_understood=[text.mask(clause, secrets) for clause in memory.not_understood],
    )


def _decide(
    known: Knowledge, cards_are_here: bool, note: Callable[[str], None]
) -> tuple[list[Attempt], Plan | Refusal]:
    """Decides as `run` does. Nothing is remembered of cards that are not here."""
    remembered = Remembered(known, note, read_only=True)
    if cards_are_here:
        if record := remembered.recall():
            note(words.remembered(record.context, len(record.attempts)))
        preflight.write_out_recipe(known, remembered, None, note)
    absent = None if cards_are_here else known.inputs.machine.cards or ()
    if refusal := preflight.choose_gpus(known, remembered, note, absent):
        return [], refusal
    if known.inputs.limits.preflight:
        refusal = preflight.port_refusal(known, note) if cards_are_here else None
        if refusal := refusal or preflight.refusal(known, note, cards_are_here):
            return [], refusal
    return preflight.first_decision(known.inputs, remembered)


def _asked(workload: Workload) -> dict[str, Any]:
    model, cells = workload.flags.model, workload.arguments.values.get("context", 0)
    return {
        "model": None if model is None else command_text.masked([model])[0],
        "context": cells if cells > 0 else None,
        "fraction": workload.flags.fraction,
        "port": workload.endpoint.port,
        "gpus": workload.ranks.gpus,
    }


def _verdict(inputs: Inputs, decision: Plan | Refusal, end: Outcome) -> Iterator[str]:
    """Yields nothing where the command simply fits."""
    workload, memory = inputs.workload, inputs.memory
    if isinstance(decision, Refusal):
        summary = advice.summary(decision.failure, workload.profile.name)
        yield f"{summary}: {decision.reason}" if decision.reason else summary
        if decision.failure.family != "memory" or decision.exit_code != Exit.CANNOT:
            yield advice.advice(decision.failure, workload.profile.name)
        if decision.check:
            yield words.how_to_ignore(decision.check)
        return
    if end.fits is None:
        yield f"there is no estimate, since {why_no_estimate(inputs)}; {_AS_GIVEN}"
    elif not end.fits and memory.understood:
        yield "it is expected to fail, but that is not certain, so it will be tried"
    elif end.plan != decision:
        repairs = words.listed([words.edit_line(workload, edit, {}) for edit in end.plan.edits])
        yield (
            "the first attempt is expected to fail, but that is not certain, so it is made. "
            f"The figures are those after the likely repair: {repairs}"
        )
    if end.fits is False:
        yield refusals.shortfall(Problem.of(inputs.limits, memory, trusts_estimate=True))
    unknown = workload.model.unknown  # the first note has given this reason in full
    if not memory.understood and not (
        end.fits is None and unknown and all(unknown in one for one in memory.not_understood)
    ):
        guess = "" if end.fits is None else "; the figures are a guess"
        yield words.not_understood(memory.not_understood) + guess


def why_no_estimate(inputs: Inputs) -> str:
    workload, model = inputs.workload, inputs.workload.model
    if invalid := workload.arguments.invalid:
        return f"the value of {workload.label(invalid[0])} is not one that the engine takes"
    if workload.opaque:
        return f"the effect of {workload.opaque} on memory is not known"
    if model.unknown or not model.config:
        return f"the model cannot be sized: {model.unknown or 'the command names none'}"
    if inputs.machine.cards is None and inputs.placement.device is None:
        return "no GPU can be read here (name one with --gpu, as in --gpu L4)"
    return "its ranks may run on GPUs of other machines"


def _cards(inputs: Inputs) -> Sequence[Gpu]:
    device = inputs.placement.device
    if device and device.is_cpu:
        return [Gpu(0, device.name, device.total_bytes, device.free_bytes)]
    return inputs.placement.cards


def _gpu_row(inputs: Inputs, card: Gpu, figures: Forecast | None) -> dict[str, Any]:
    parts = {"total": float(card.total_bytes), "others": card.total_bytes - card.free_bytes}
    if figures:
        ours = {"weights": figures.weights_bytes, "kv": figures.cache_bytes}
        ours["overhead"] = figures.overhead_bytes
        if (device := inputs.placement.device) and device.count > 1:
            ours = {k: v * card.free_bytes / max(device.free_bytes, 1) for k, v in ours.items()}
        parts |= {**ours, "headroom": card.free_bytes - sum(ours.values())}
    memory_gib = {name: round(value / GIB, 2) for name, value in parts.items()}
    return {"index": card.index, "name": card.name, "memory_gib": memory_gib}


def _concurrency(
    memory: MemoryModel, plan: Plan, figures: Forecast, request_tokens: int
) -> dict[str, float]:
    """The requests run at once, over all replicas."""
    replicas, slots = (
        concurrency.replicas(memory.workload),
        concurrency.slots(memory, plan.settings),
    )
    return {
        "full_length": round(replicas * min(figures.full_requests, slots), 2),
        "typical": round(replicas * min(figures.typical_requests, slots), 2),
        "request_tokens": min(request_tokens, figures.context),
        "replicas": replicas,
        "max_sequences": replicas * slots,
    }
