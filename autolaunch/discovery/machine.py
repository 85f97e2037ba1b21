"""Reads the GPUs that an engine can see, or the host's memory for one that runs on the CPU."""

from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core import own_errors
from autolaunch.core.hardware import Gpu, Machine
from autolaunch.engines.workload import Workload
from autolaunch.host import gpus, memory
from autolaunch.planning.inputs import Inputs


def with_machine(inputs: Inputs, cards: Sequence[Gpu] | None = None) -> Inputs:
    """Asks the driver, unless the cards are given. What cannot be read now stays as it was."""
    try:
        machine = _read(inputs.workload, inputs.machine, cards)
    except Exception as error:
        machine = replace(inputs.machine, uncertain=f"the GPUs, after {own_errors.describe(error)}")
    return replace(inputs, machine=machine)


def headroom_bytes(inputs: Inputs) -> int | None:
    """Returns what is free on the fullest of the engine's GPUs."""
    ours = {card.uuid for card in inputs.placement.cards}
    cards = (gpus.installed(inputs.workload.platform) or []) if ours else []
    devices = (one for card in cards for one in (card, *card.slices))
    return min((one.free_bytes for one in devices if one.uuid in ours), default=None)


def _read(workload: Workload, before: Machine, cards: Sequence[Gpu] | None) -> Machine:
    env, uncertain = workload.command.env, None
    if cards is None and workload.on_cpu:
        return Machine(host=memory.cpu_device())
    if cards is None:
        if (installed := gpus.installed(workload.platform)) is None:
            build = f" for the engine's {workload.platform} build" if workload.platform else ""
            # An engine that spreads over any GPUs also runs on none.
            why = None if workload.ranks.spreads else f"the GPUs (no driver{build} answers)"
            return replace(before, uncertain=why)
        cards, uncertain = gpus.visible(installed, env), gpus.uncertain(installed, env)
    if workload.flags.device_ids:
        cards = gpus.select(cards, workload.flags.device_ids.split(","))
    return Machine(tuple(cards), None, before.logged, uncertain and f"the GPUs ({uncertain})")
