"""How a start is expected to end, which may be with a repair of its first attempt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from autolaunch.engines.engine import Engine
from autolaunch.planning.evidence import Attempt, Plan, Request
from autolaunch.planning.forecast import Forecast, of_plan
from autolaunch.planning.problem import Problem
from autolaunch.planning.solver import solve


@dataclass(frozen=True)
class Outlook:
    plan: Plan
    """The settings that are expected to serve, or else those of the first attempt."""
    forecast: Forecast | None
    served: Attempt | None = None
    """An earlier start with these very settings, which outranks the forecast."""

    @property
    def fits(self) -> bool | None:
        return True if self.served else self.forecast.fits if self.forecast else None

    @property
    def context(self) -> int | None:
        if self.served and self.served.context:
            return self.served.context
        return self.forecast.context if self.forecast else None


def expect(
    request: Request, engine: Engine, evidence: Sequence[Attempt], first: Plan, request_tokens: int
) -> Outlook:
    same = (one for one in reversed(evidence) if one.verified and one.changes == first.values)
    outlook = Outlook(first, of_plan(engine, first, request_tokens), next(same, None))
    if outlook.fits is not False or engine.placement().several_nodes:
        return outlook
    repair = solve(Problem(request, replace(engine, guessing=True), evidence, central=True))
    repaired = repair and Outlook(repair, of_plan(engine, repair, request_tokens))
    return repaired if repaired and repaired.fits else outlook
