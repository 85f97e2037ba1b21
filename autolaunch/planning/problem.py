"""What one plan starts from: the command, what is known of its memory, the floor and the pins."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace

from autolaunch.core.settings import AUTO, SETTINGS
from autolaunch.engines.engine import Engine
from autolaunch.planning import evidence as ev
from autolaunch.planning.bounds import Bounds
from autolaunch.planning.budget import HIGH, MIDDLE, Budget
from autolaunch.planning.evidence import Attempt, Change, Plan, Request

_WORTH_A_LAUNCH = 1.25


class Problem:
    def __init__(
        self, request: Request, engine: Engine, evidence: Sequence[Attempt], central: bool = False
    ) -> None:
        """With `central`, the central estimate is taken for a fact. That foretells the outcome."""
        self.request, self.engine, self.central = request, engine, central
        self.tried = tried = ev.replay(engine, evidence)
        self.launched = bool(tried)
        self.budget = Budget(engine, tried, request.min_concurrency, trusting=central)
        self.bounds = Bounds(engine, self.budget, tried)
        self.typed = ev.baseline(engine, evidence)
        self.fixed = {k for k in SETTINGS if not engine.can_write(k)} | self.bounds.withdrawn
        self.fixed |= request.pinned | engine.pins()
        self.context_typed = engine.typed.get("context", AUTO) != AUTO
        self.limit = self.bounds.context_limit or (
            engine.context_limit() if engine.understood else None
        )
        asked = self.typed.context if self.typed.context != AUTO else self._model_context()
        self.wanted = min(filter(None, [asked, self.limit]), default=None)
        chosen = [ev.DEFAULT_FLOOR, self.wanted, engine.typed.get("pool_tokens")]
        self.floor: int = request.min_context or min(filter(None, chosen))
        if "context" in request.pinned | engine.pins():
            self.floor = max(self.floor, asked or 0)
        # SGLang serves with a pool below its context, and that is a working command.
        self.must_fit = engine.refuses_long_context or request.min_concurrency > 1

    def may_work_as_typed(self, spread: float = HIGH) -> bool:
        """Only such a command is owed the benefit of the doubt."""
        typed, estimate = self.typed, self.engine.estimate(self.typed)
        context = self.budget.context(typed, spread)
        needed = self.wanted if self.must_fit and typed.context != AUTO else self.floor
        return not (
            self.bounds.has_failed({})
            or (self.limit and (typed.context or 0) > self.limit)
            or (estimate and (typed.fraction or 0) > estimate.top_fraction)
            or (context is not None and context < (needed or 0))
            or self._pool_exceeds_the_card(spread)
        )

    def keeping(self, keys: Collection[str]) -> "Problem":
        """The same problem, where these settings may not change either."""
        kept = copy.copy(self)
        kept.fixed = self.fixed | set(keys)
        return kept

    def hope(self, spread: float) -> float:
        """This spread, while it may save the command as typed; else the central estimate."""
        return spread if not self.launched and self.may_work_as_typed(spread) else MIDDLE

    def worth_a_launch(self, further: int = 0) -> float:
        """How many times the context a server is stopped for. Each launch spent raises the bar."""
        return float(_WORTH_A_LAUNCH ** (len(self.tried) + further))

    def as_typed(self) -> Plan:
        return Plan(self.typed, (), self.floor, self.wanted)

    def again(self, attempt: Attempt, reason: str = "as before") -> Plan:
        settings = ev.replay(self.engine, [attempt])[0].settings
        changes = (Change(k, getattr(self.typed, k), v, reason) for k, v in attempt.changes.items())
        return Plan(settings, tuple(changes), self.floor, self.wanted)

    def _pool_exceeds_the_card(self, spread: float) -> bool:
        """For a KV cache whose size in bytes is set."""
        estimate, device = self.engine.estimate(self.typed), self.engine.device
        if not (self.typed.pool_bytes and estimate and device and self.engine.understood):
            return False
        weights = max((estimate.weights_bytes or 0) - max(spread and estimate.error_bytes, 0), 0)
        return weights + self.typed.pool_bytes > device.free_bytes

    def _model_context(self) -> int | None:
        untyped = replace(self.engine, assumed={**self.engine.assumed, "context": None})
        return untyped.settings({}).context
