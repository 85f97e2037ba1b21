"""Reads what `plan`, `size` and `split` start from: the command, its model and the GPUs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from autolaunch.api.given import Given, understand
from autolaunch.core.options import Options
from autolaunch.discovery import workload as discovery
from autolaunch.host import cards
from autolaunch.planning import layouts
from autolaunch.planning.inputs import Inputs
from autolaunch.supervisor.knowledge import Knowledge


class Reading(NamedTuple):
    given: Given
    known: Knowledge
    notes: list[str]
    runs_here: bool
    """The engine would run with this machine's ports, files, GPUs and remembered settings."""


def read(
    argv: Sequence[str],
    env: Mapping[str, str],
    options: Options,
    gpu: str | None = None,
    weights_bytes: int | None = None,
) -> Reading:
    """A card that is named without a count stands for as many as the command uses."""
    card = None if gpu is None else cards.named(gpu)
    reading = without_gpus(argv, env, options, weights_bytes, gpu is None)
    known = reading.known
    if card:
        known.read_machine(card.gpus(card.count or layouts.gpus_in_reach(known.workload)))
        reading.notes.extend(filter(None, [card.note]))
    else:
        known.read_machine()
    return reading


def without_gpus(
    argv: Sequence[str],
    env: Mapping[str, str],
    options: Options,
    weights_bytes: int | None = None,
    gpus_are_here: bool = False,
) -> Reading:
    given = understand(argv, env, options.engine)
    inputs, notes = discovery.read_inputs(given.argv, given.env, options), list(given.notes)
    if given.in_container:  # an engine that is installed here says nothing of the image's
        workload = replace(inputs.given, version_text=options.engine_version or given.version)
        workload = discovery.with_model(workload)
    else:
        workload = discovery.inspected(inputs.given, options)
    installed_version, runs_here = workload.version_text, gpus_are_here and not given.in_container
    notes += workload.arguments.notes
    # Behind a prefix such as `uv run`, `run` does not know the version either.
    is_absent = not (runs_here and discovery.program_exists(workload))
    if workload.version is None and (newest := workload.profile.data.get("newest")):
        if is_absent and workload.command.transparent:
            workload = replace(workload, version_text=newest)
        notes.append(
            f"{workload.profile.title} {newest} is assumed; --engine-version names another"
        )
    workload = replace(workload, cpu_build=workload.cpu_build and gpus_are_here)
    if workload.ranks.several_nodes:
        notes.append("its ranks are on several nodes and must all agree, so it is never changed")
    inputs = _with_weights(replace(inputs, given=workload), weights_bytes)
    notes += inputs.rewritten.warnings
    return Reading(given, Knowledge(inputs, options, installed_version), notes, runs_here)


def _with_weights(inputs: Inputs, weights_bytes: int | None) -> Inputs:
    if not weights_bytes:
        return inputs
    model = inputs.given.model
    unknown = None if model.shape else model.unknown
    model = replace(model, weights_bytes=weights_bytes, unknown=unknown, files_disagree=None)
    return replace(inputs, given=replace(inputs.given, model=model))
