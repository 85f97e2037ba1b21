"""Reads several commands, divides their GPU among them, and checks each share as `plan` would."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autolaunch.api import reading
from autolaunch.core import shell_words, text
from autolaunch.core.edit import Edit
from autolaunch.core.failure import UsageError
from autolaunch.core.hardware import Gpu
from autolaunch.core.options import Options
from autolaunch.core.units import GIB, size
from autolaunch.diagnosis import advice
from autolaunch.engines import command_text
from autolaunch.host import cards
from autolaunch.messages import words
from autolaunch.planning import planner, shares
from autolaunch.planning.decision import Refusal
from autolaunch.planning.forecast import outcome
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.shares import STEP_BYTES, Server, Share


def split(
    commands: Sequence[str], env: Mapping[str, str], options: Options, gpu: str | None
) -> dict[str, Any]:
    """Returns the fields of `split --json`, which docs/sharing-a-gpu.md describes."""
    options, notes = replace(options, memory=None), _Notes()
    read = [_read(number, one, env, options, gpu) for number, one in enumerate(commands, 1)]
    every = list(_with_own_ports([one.known.inputs for one in read], notes))
    for number, one in enumerate(read, 1):
        notes.add(number, one.known.inputs, *one.notes)
    card, servers = _shared_card(every), [Server(inputs) for inputs in every]
    if unsized := [at for at, server in enumerate(servers) if not server.has_estimate]:
        for at in unsized:
            notes.add(at + 1, every[at], _why_no_estimate(every[at]), is_fault=True)
        rows = [_row(inputs, server, None) for inputs, server in zip(every, servers, strict=True)]
        return {"fits": None, "servers": rows, "gpu": _card_row(card), "notes": notes.lines()}
    usable = shares.usable_steps(card.free_bytes, options.reserve)
    divided, rows = shares.divide(servers, usable), []
    total = shares.total(divided)
    for number, (inputs, server, share) in enumerate(zip(every, servers, divided, strict=True), 1):
        inputs = replace(inputs, given=inputs.given.with_settings(share.changes))
        rows.append(_row(inputs, server, share))
        if not inputs.memory.understood:
            unknown = words.listed(inputs.memory.not_understood)
            notes.add(number, inputs, f"the share is a guess. Not understood: {unknown}")
        if total <= usable and not share.margin:
            notes.add(number, inputs, "the share has little or no room for error in the estimate")
        if total <= usable and (why := _why_it_fails(inputs, share, total - share.steps)):
            notes.add(number, inputs, why, is_fault=True)
    if total > usable:
        needed, room = (size(max(steps, 0) * STEP_BYTES) for steps in (total, usable))
        notes.faults.append(f"they need {needed} at the contexts shown, and {room} can be divided")
    return {
        "fits": not notes.faults,
        "servers": rows,
        "gpu": _card_row(card),
        "notes": notes.lines(),
    }


class _Notes:
    """The faults come first, and a note that holds for several commands is given once."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self._others: dict[str, list[str]] = {}

    def add(self, number: int, inputs: Inputs, *notes: str, is_fault: bool = False) -> None:
        for note in (text.mask(one, inputs.given.secrets()) for one in notes):
            if is_fault:
                self.faults.append(f"command {number}: {note}")
            else:
                self._others.setdefault(note, []).append(str(number))

    def lines(self) -> list[str]:
        return self.faults + [
            f"command{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {note}"
            for note, numbers in self._others.items()
        ]


def _read(
    number: int, command: str, env: Mapping[str, str], options: Options, gpu: str | None
) -> reading.Reading:
    if gpu is not None:
        cards.lookup(gpu)  # A wrong --gpu is no fault of this command.
    try:
        argv = shell_words.split(command)
        if argv and argv[0].rpartition("/")[2] == "autolaunch":
            raise UsageError("give the engine's own command, without autolaunch before it")
        read = reading.read(argv, env, options, gpu)
    except UsageError as error:
        raise UsageError(f"command {number}: {error}") from None
    if read.given.in_container:
        raise UsageError(f"command {number}: give the engine's own command, without the container")
    placement = read.known.inputs.placement
    if read.known.workload.ranks.several_nodes or placement.has_ranks_elsewhere:
        raise UsageError(f"command {number} also needs GPUs that cannot be read from here")
    if not (placement.cards and placement.device):
        on_cpu = read.known.workload.on_cpu
        why = f"command {number} runs on the CPU" if on_cpu else "no GPU can be read here"
        raise UsageError(f"{why}. To plan for a GPU, name it, as in --gpu L40S")
    return read


def _shared_card(every: Sequence[Inputs]) -> Gpu:
    """Of the cards that all the commands use, the fullest sets the limit."""
    used = [{(c.index, c.uuid): c for c in inputs.placement.cards} for inputs in every]
    if not (common := [card for key, card in used[0].items() if all(key in one for one in used)]):
        raise UsageError("no GPU is used by all of these commands, so there is nothing to divide")
    return min(common, key=lambda card: card.free_bytes)


def _with_own_ports(every: Sequence[Inputs], notes: _Notes) -> Iterator[Inputs]:
    """A command that leaves its port out gets the next free one, where the default is taken."""
    given = [inputs.given.flags.port for inputs in every]
    taken = set(given)
    for number, inputs in enumerate(every, 1):
        workload, endpoint = inputs.given, inputs.given.endpoint
        if workload.flags.port is None and not endpoint.socket_path:
            port = next(n for n in itertools.count(endpoint.port) if n not in taken)
            taken.add(port)
            if port != endpoint.port:
                inputs = replace(inputs, given=workload.edited([Edit.set("port", port)]))
                notes.add(number, inputs, "--port is added, since another command has the default")
        elif workload.flags.port and workload.flags.port in given[: number - 1]:
            notes.add(number, inputs, f"an earlier command has port {endpoint.port} too")
        yield inputs


def _why_no_estimate(inputs: Inputs) -> str:
    workload = inputs.workload
    if invalid := workload.arguments.invalid:
        return f"the value of {workload.label(invalid[0])} is not one that the engine takes"
    why = workload.model.unknown or "its weights, its KV cache or its context is not known"
    return f"the model cannot be sized: {why}"


def _why_it_fails(inputs: Inputs, share: Share, others_steps: int) -> str | None:
    """Plans the server as `run` will if it starts last, which is when least memory is free."""
    fuller = tuple(
        replace(card, free_bytes=max(0, card.free_bytes - int(others_steps * STEP_BYTES)))
        for card in inputs.machine.cards or ()
    )
    limits = inputs.limits._replace(memory_bytes=int(share.steps * STEP_BYTES))
    inputs = replace(inputs, machine=replace(inputs.machine, cards=fuller), limits=limits)
    decision = planner.plan(inputs, ())
    if isinstance(decision, Refusal):
        summary = advice.summary(decision.failure, inputs.workload.profile.name)
        return f"{summary}: {decision.reason}" if decision.reason else summary
    end = outcome(replace(inputs, repairs=decision.repairs), (), decision, share.context)
    if end.fits is False or (end.context or share.context) < share.context:
        return f"its own memory flags leave no room for a context of {share.context:,} tokens"
    return None


def _row(inputs: Inputs, server: Server, share: Share | None) -> dict[str, Any]:
    workload = inputs.given
    memory = share and f"{share.steps * STEP_BYTES / GIB:.1f}G"
    return {
        "memory": memory,
        "context": share and share.context,
        "command": command_text.masked(workload.command.argv),
        "command_line": memory and f"autolaunch --memory {memory} {words.command_line(workload)}",
        "model": command_text.masked([workload.flags.model or "no model"])[0],
        "asked_context": server.wanted_context or None,
        "generates": server.generates,
    }


def _card_row(card: Gpu) -> dict[str, Any]:
    gib = {"total_gib": card.total_bytes / GIB, "free_gib": card.free_bytes / GIB}
    return {"index": card.index, "name": card.name} | {k: round(v, 2) for k, v in gib.items()}
