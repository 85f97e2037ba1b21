"""`size` finds the least set-up on each card that runs a number of requests at once."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from autolaunch.api import reading
from autolaunch.api.given import Given
from autolaunch.api.plan import REQUEST_TOKENS, why_no_estimate
from autolaunch.core import text
from autolaunch.core.hardware import Machine
from autolaunch.core.options import Options, tokens_or_0
from autolaunch.doctor import cuda
from autolaunch.engines import command_text
from autolaunch.host import cards
from autolaunch.host.cards import Card
from autolaunch.messages import precision, too_small, words
from autolaunch.planning import layouts
from autolaunch.planning.forecast import forecast
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.problem import Problem
from autolaunch.planning.sizing import Offer, Setup, Sizer

_MOST_USERS = 10_000_000


@dataclass(frozen=True)
class Sizes:
    """These are the fields of `size --json`, which docs/which-gpus.md describes."""

    fits: bool | None
    engine: str
    version: str | None
    asked: dict[str, Any]
    setups: list[dict[str, Any]] = field(default_factory=list)
    too_small: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def read_users(given: Any) -> int:
    digits = str(given).strip().replace(",", "").replace("_", "")
    if not (digits.isdecimal() and len(digits) < 20 and 1 <= int(digits) <= _MOST_USERS):
        raise ValueError(f"a whole number from 1 to {_MOST_USERS:,}")
    return int(digits)


def read_tokens(given: Any) -> int:
    if isinstance(given, bool | float) or not (tokens := tokens_or_0(given)):
        raise ValueError("a number of tokens above 0, such as 8192 or 32K")
    return int(tokens)


def size(
    argv: Sequence[str],
    env: Mapping[str, str],
    options: Options,
    users: int,
    request_tokens: int | None = None,
    gpus: Sequence[str] = (),
    weights_bytes: int | None = None,
) -> Sizes:
    found = [card for name in gpus for card in cards.matching(name)] or cards.every()
    chosen = list({card.name: card for card in found}.values())
    read = reading.without_gpus(argv, env, options, weights_bytes)
    inputs, workload = read.known.inputs, read.known.workload
    any_gpus = chosen[0].gpus(layouts.gpus_in_reach(workload))
    inputs = replace(inputs, machine=Machine(tuple(any_gpus)))
    longest = _longest_request(inputs)
    tokens = request_tokens or int(min(REQUEST_TOKENS, longest[0]))
    model = workload.flags.model and command_text.masked([workload.flags.model])[0]
    asked = {"model": model, "users": users, "request_tokens": tokens}
    notes = [*read.notes, *filter(None, (card.note for card in chosen))]

    def result(fits: bool | None, *first_notes: str, **rows: list[dict[str, Any]]) -> Sizes:
        masked = [text.mask(one, workload.secrets()) for one in (*first_notes, *notes)]
        return Sizes(
            fits, workload.profile.name, workload.version_text, asked, notes=masked, **rows
        )

    if workload.on_cpu:
        return result(None, "there is no estimate, since the command runs on the CPU")
    if workload.adapter.runs_a_recipe(workload):
        notes.append("a command with flags does not run the engine's own recipe for the model")
    context = max(tokens, inputs.limits.min_context or 0)
    inputs = _with_context(inputs, context, int(min(longest[0], 1 << 40)))
    if not forecast(inputs.memory, Problem.of(inputs.limits, inputs.memory).as_given(), tokens):
        return result(None, f"there is no estimate, since {why_no_estimate(inputs)}")
    if context > longest[0]:
        return result(False, f"no GPU helps: {context:,} tokens are more than {longest[1]}")
    sizer = Sizer(inputs, users, tokens, any_gpus[0])
    rows, lacking = [], []
    for card in chosen:
        offer = Offer(
            card.gpus(1)[0], max(card.per_machine, card.count or 0), card.count or math.inf
        )
        if offer.gpu.vendor != "nvidia" and workload.profile.name == "trtllm":
            lacking.append({"gpu": card.name, "reason": "TensorRT-LLM needs an NVIDIA GPU"})
            continue
        plain, saving = sizer.setups(offer)
        if plain is None:
            nearest = sizer.largest(offer, with_savings=saving is None)
            reason = too_small.reason(offer, nearest, users, tokens)
            reason += ", within --memory and --reserve" * inputs.limits.limits_memory
            lacking.append({"gpu": card.name, "reason": reason})
        for setup in filter(None, (plain, saving)):
            rows.append(_row(read.given, inputs, card, setup, users, tokens))
    rows.sort(key=lambda row: (row["memory_gib"], row["count"], -row["users"]))
    notes += _on_the_command(inputs)
    return result(bool(rows), setups=rows, too_small=lacking)


def _longest_request(inputs: Inputs) -> tuple[float, str]:
    """Also returns what sets that length, in words."""
    memory, workload = inputs.memory, inputs.workload
    given = max(workload.flags.context or 0, 0)
    if given and "context" in inputs.limits.pinned | workload.adapter.pinned(workload):
        return given, f"{workload.label('context')} allows, {given:,}, which is pinned"
    own = memory.default_context()
    limit = memory.context_limit() or (max(own, given) if own else math.inf)
    return limit, f"the model's longest context, {limit:,}"


def _with_context(inputs: Inputs, needed: int, limit: int) -> Inputs:
    """A longer context that the user has set stays. Otherwise it is the requests' length."""
    workload, context = inputs.workload, inputs.workload.flags.context or 0
    wanted = min(max(context, needed), limit)
    is_ours = "context" not in inputs.limits.pinned and not inputs.memory.cache_follows_context
    if is_ours and wanted != context and not workload.arguments.invalid:
        workload = workload.with_settings({"context": wanted})
    return replace(inputs, given=workload)


def _row(
    given: Given, inputs: Inputs, card: Card, setup: Setup, users: int, tokens: int
) -> dict[str, Any]:
    memory, workload = setup.memory, setup.memory.workload
    return {
        "gpu": card.name,
        "count": setup.gpus,
        "tensor_parallel": setup.layout.tp,
        "pipeline_parallel": setup.layout.pp,
        "replicas": setup.servers * setup.layout.dp,
        "servers": setup.servers,
        "memory_gib": round(setup.gpus * card.facts["gib"], 2),
        "weights": precision.of_weights(memory),
        "kv_cache": precision.of_cache(memory),
        "users": setup.caches * setup.held,
        "decode_tokens_per_s_limit": _decode_limit(card, setup, users, tokens),
        "command": given.command(workload),
        "command_line": given.command_line(workload),
        "warnings": [*_warnings(given, inputs, card, setup)],
    }


def _decode_limit(card: Card, setup: Setup, users: int, tokens: int) -> int | None:
    """Bounds one user's speed while all the users are at full length. A draft model can beat it."""
    memory, bandwidth = setup.memory, card.facts.get("bandwidth_gb_s")
    if not bandwidth or memory.workload.flags.speculative or memory.workload.flags.draft_model:
        return None
    # A token passes every stage of a pipeline in turn, and each stage has a part of the requests.
    requests = max(users // setup.caches // memory.pp, 1)
    step_bytes = memory.decode_step_bytes(memory.settings({}), requests, tokens)
    return math.ceil(bandwidth * 1e9 / (step_bytes * memory.pp)) if step_bytes else None


def _warnings(given: Given, inputs: Inputs, card: Card, setup: Setup) -> Iterator[str]:
    workload, machine = setup.memory.workload, Machine(setup.memory.placement.cards)
    if setup.layout.gpus > card.per_machine and not workload.ranks.several_nodes:
        yield (
            f"a machine seldom has more than {card.per_machine} of these GPUs, "
            "so the command may need the engine's flags for several nodes"
        )
    named = workload.command.env.get("CUDA_VISIBLE_DEVICES")
    is_in_command = given.in_container or named != given.env.get("CUDA_VISIBLE_DEVICES")
    if named and is_in_command and named.count(",") + 1 < setup.layout.gpus:
        yield f"the command names the GPUs {named}, and has to name {setup.layout.gpus}"
    for finding in cuda.capability(replace(inputs, given=workload, machine=machine)):
        if finding.level != "ok":
            yield f"{finding.message}. {finding.fix}"


def _on_the_command(inputs: Inputs) -> Iterator[str]:
    if clauses := inputs.workload.not_understood:
        yield f"the figures are a guess, since this is not understood: {words.listed(clauses[:20])}"
