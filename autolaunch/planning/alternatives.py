"""What would help when something is given up or nothing fits, each with its figure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from autolaunch.engines.engine import Engine
from autolaunch.planning import sizing
from autolaunch.planning.evidence import Attempt, Request
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve

_NOTES = {
    "more-memory": "more memory than was typed",
    "fp8-kv": "an FP8 cache",
    "fp8-weights": "FP8 weights",
    "fewer-media": "one image and no video per prompt",
}
_MOST_GPUS = 16
_NOTICEABLE = 1.05


@dataclass(frozen=True)
class Alternative:
    option: str
    what: str
    context: int | None

    def __str__(self) -> str:
        result = f"would hold {self.context:,} tokens" if self.context else "may fit"
        return f"{self.option} ({self.what}) {result}"


def alternatives(
    request: Request, engine: Engine, evidence: Sequence[Attempt], served: int | None
) -> list[Alternative]:
    """Those that beat `served`, which is None where nothing fits."""
    found: list[Alternative] = []
    engine = replace(engine, guessing=True)
    for option, what, problem in _what_ifs(request, engine, evidence, served):
        plan = solve(problem)
        context = problem.budget.context(plan.settings) if plan else None
        if plan and engine.pool_follows_context:
            context = sizing.self_fitted(engine, plan.values).context
        context = context and min(context, problem.wanted or context)
        gains = context and (context > _NOTICEABLE * (served or 0) or context == problem.wanted)
        more_gpus = "GPUs" in what
        remedy = engine.remedy(option.removeprefix("--allow "))
        used = plan and remedy.keys() <= plan.values.keys()
        if used and (gains or (served is None and context is None and not more_gpus)):
            if more_gpus and any("GPUs" in other.what for other in found):
                continue
            found.append(Alternative(option, what, context))
    return found


def _what_ifs(
    request: Request, engine: Engine, evidence: Sequence[Attempt], served: int | None
) -> Iterator[tuple[str, str, Problem]]:
    # Asking for more than is served makes the solver use the remedy.
    eager_for_more = replace(request, min_context=int(_NOTICEABLE * served)) if served else request
    for name, what in _NOTES.items():
        typed_memory = name == "more-memory" and engine.typed.keys() & {"fraction", "pool_bytes"}
        if name not in request.allowed and (typed_memory or engine.remedy(name)):
            allowed = replace(eager_for_more, allowed=request.allowed | {name})
            yield f"--allow {name}", what, Problem(allowed, engine, evidence)
    if served and not engine.refuses_long_context and "fraction" not in engine.typed:
        # Its working command is left alone, though the default fraction may waste much of the card.
        problem = Problem(
            replace(eager_for_more, pinned=request.pinned | {"seqs"}), engine, evidence
        )
        if (plan := solve(problem)) and plan.values.keys() == {"fraction"}:
            yield (
                f"{engine.label('fraction')} {plan.settings.fraction}",
                "more of the card",
                problem,
            )
    shape = engine.model.shape
    if shape and "tp" in engine.profile.flags and not engine.on_cpu:
        for tp in (2 * engine.tp << n for n in range(4) if 2 * engine.tp << n <= _MOST_GPUS):
            if shape.heads % tp == 0:
                wider = replace(engine, assumed={**engine.assumed, "tp": tp})
                yield (
                    f"{engine.label('tp')} {tp}",
                    f"{tp * engine.pp} such GPUs",
                    Problem(request, wider, ()),
                )
    if served is None and (request.min_context or request.min_concurrency > 1 or request.pinned):
        lenient = replace(request, min_context=None, min_concurrency=1, pinned=frozenset())
        yield "no floor and no pins", "a shorter context", Problem(lenient, engine, evidence)
