"""Everything that one plan is solved from. It is gathered once, before any setting is chosen."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from autolaunch.core.edit import Cost, Edit
from autolaunch.core.settings import AUTO, SETTINGS, Changes, Settings
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning.bounds import Bounds
from autolaunch.planning.cache_size import OPTIMISTIC, CacheSize
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Attempt, Tried, replay, settings_in_force
from autolaunch.planning.inputs import Limits, minimum_after

DEFAULT_MIN_CONTEXT = 2048
REMEDIES = {"kv_dtype": "fp8-kv", "quantization": "fp8-weights", "media": "fewer-media"}
"""These settings change the model's answers or inputs, so each needs its own --allow."""
_COSTS = dict.fromkeys(REMEDIES, Cost.ANSWERS) | dict.fromkeys(
    ("batch_tokens", "graph_size", "eager", "gpu_layers", "compile_jobs"), Cost.SPEED
)


class Problem(NamedTuple):
    limits: Limits
    memory: MemoryModel
    tried: Sequence[Tried]
    cache: CacheSize
    bounds: Bounds
    given: Settings
    """The settings of the command as it was given."""
    fixed: frozenset[str]
    """These settings may not change: they are pinned, withdrawn, or cannot be written."""
    model_limit: int | None
    wanted_context: int | None
    min_context: int
    trusts_estimate: bool
    """The central estimate is taken for a fact, to foretell how a start will end."""

    @classmethod
    def of(
        cls,
        limits: Limits,
        memory: MemoryModel,
        evidence: Sequence[Attempt] = (),
        trusts_estimate: bool = False,
    ) -> "Problem":
        workload, tried = memory.workload, [replay(memory, attempt) for attempt in evidence]
        cache = CacheSize(memory, tried, limits.min_concurrency, trusts_estimate)
        bounds, given = Bounds(memory, cache, tried), settings_in_force(memory, {}, evidence)
        pinned = limits.pinned | workload.adapter.pinned(workload)
        fixed = pinned | bounds.withdrawn | {k for k in SETTINGS if not workload.can_write(k)}
        limit = bounds.context_limit or (memory.context_limit() if memory.understood else None)
        asked = memory.default_context() if given.context == AUTO else given.context
        wanted = min(filter(None, [asked, limit]), default=None)
        usual = min(filter(None, [DEFAULT_MIN_CONTEXT, wanted, workload.flags.pool_tokens]))
        # Clients rely on the context of a server that has died while it was serving.
        served = next((a.context for a in reversed(evidence) if a.verified and a.failure), None)
        stated = limits.min_context or minimum_after(limits.remembered_context)
        minimum = max(stated, minimum_after(served)) or usual
        minimum = max(minimum, asked or 0) if "context" in pinned else minimum
        return cls(
            limits,
            memory,
            tried,
            cache,
            bounds,
            given,
            fixed,
            limit,
            wanted,
            minimum,
            trusts_estimate,
        )

    @property
    def context_is_set(self) -> bool:
        return self.memory.workload.flags.context not in (None, AUTO)

    @property
    def context_must_fit(self) -> bool:
        """SGLang also serves with a KV cache below its context, and that is a working command."""
        return self.memory.refuses_long_context or self.limits.min_concurrency > 1

    def may_work_as_given(self, outlook: int = OPTIMISTIC) -> bool:
        given, device, estimate = self.given, self.memory.device, self.memory.estimate(self.given)
        holds_all = self.context_must_fit and given.context != AUTO
        context = self.cache.context(given, outlook)
        needed = (self.wanted_context or 0) if holds_all else self.min_context
        if self.bounds.has_failed({}) or (context is not None and context < needed):
            return False
        if self.model_limit and (given.context or 0) > self.model_limit:
            return False
        if estimate and device and given.pool_bytes and self.memory.understood:
            error = estimate.error_bytes if outlook == OPTIMISTIC else 0
            if max((estimate.weights_bytes or 0) - error, 0) + given.pool_bytes > device.free_bytes:
                return False
        return not (estimate and (given.fraction or 0) > estimate.highest_fraction)

    def plan(self, settings: Settings, changes: Changes, reasons: Mapping[str, str]) -> Plan:
        old = vars(self.given) | ({"context": self.given.cells} if self.given.cells else {})
        edits = tuple(
            Edit("set", key, new, reasons[key], _COSTS.get(key, Cost.CAPACITY), old[key])
            for key, new in changes.items()
        )
        return Plan(settings, edits, self.memory.placement, self.min_context, self.wanted_context)

    def as_given(self) -> Plan:
        return self.plan(self.given, {}, {})

    def again(self, attempt: Attempt, reason: str = "as in the last attempt") -> Plan:
        settings = replay(self.memory, attempt).settings
        return self.plan(settings, attempt.changes, dict.fromkeys(attempt.changes, reason))
