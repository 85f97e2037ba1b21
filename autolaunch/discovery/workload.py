"""Reads a command, and the files, installation and model that it refers to."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autolaunch.core import own_errors
from autolaunch.core.failure import InputError
from autolaunch.core.hardware import Machine
from autolaunch.core.measurements import Measurements
from autolaunch.core.options import Options
from autolaunch.core.units import MIB
from autolaunch.discovery import config_file, engine_flags
from autolaunch.engines.recognise import recognise
from autolaunch.engines.workload import Workload
from autolaunch.host import installation
from autolaunch.models import files
from autolaunch.models.shape import Model
from autolaunch.models.source import Source
from autolaunch.planning.inputs import Inputs, Limits
from autolaunch.planning.rewriting import Repairs


def read_command(argv: Sequence[str], env: Mapping[str, str], options: Options) -> Workload:
    """Raises UsageError, or ConfigError for the engine's own config file."""
    command = recognise(argv, env, options.engine)
    return with_files(Workload(command, version_text=options.engine_version))


def read_inputs(argv: Sequence[str], env: Mapping[str, str], options: Options) -> Inputs:
    """Reads only the command and its files, and raises what `read_command` does."""
    workload = read_command(argv, env, options)
    repairs = Repairs(migrates=not options.no_preflight)
    return Inputs(workload, Machine(), Limits.of(options, workload), repairs)


def with_files(workload: Workload) -> Workload:
    """Reads the config file and the file of API keys, which the engine reads at every start."""
    cwd, name = workload.command.cwd, workload.flags.config
    if name and not workload.arguments.ignores_config:
        workload = replace(workload, config=config_file.read(Path(cwd, name)))
    if name := workload.flags.api_key_file:
        with contextlib.suppress(OSError, ValueError), Path(cwd, name).open() as file:
            keys = (line for line in file.read(MIB).splitlines() if not line.startswith("#"))
            return replace(workload, keys_in_file=tuple(keys))
    return workload


def inspected(workload: Workload, options: Options) -> Workload:
    """Reads the installed version and the model, which do not change between attempts."""
    command = workload.command
    program = command.argv[command.program]
    if command.transparent or "/" in program:
        workload = with_installation(workload, program, command.env, options)
    workload = with_model(workload)
    if options.engine_version:  # the installed engine may be another version
        return workload
    return _surviving(
        workload,
        "the engine's flags",
        lambda: replace(workload, declared_flags=engine_flags.installed(workload)),
    )


def program_exists(workload: Workload) -> bool:
    command = workload.command
    return installation.locate(command.argv[0], command.outer_env, ".") is not None


def with_installation(
    workload: Workload, program: str, env: Mapping[str, str], options: Options
) -> Workload:
    def read() -> Workload:
        distributions = workload.profile.data.get("distributions", ())
        found = installation.inspect(program, distributions, env, workload.command.cwd)
        python = found.python if found.version else None
        return replace(
            workload,
            python=python,
            version_text=options.engine_version or found.version or workload.version_text,
            cpu_build=workload.cpu_build or found.cpu_build,
            platform=installation.platform(python, found.version),
        )

    return _surviving(workload, "the installation", read)


def with_model(workload: Workload, offline: bool = False) -> Workload:
    """With `offline`, the hub is not asked, and what is known stays unless the cache has more."""

    def read_one(source: Source | None) -> Model | None:
        variables = {"HF_HUB_OFFLINE": "1"} if offline else {}
        model = source and files.read(replace(source, env={**source.env, **variables}))
        return model if model and (model.config or not offline) else None

    def read() -> Workload:
        adapter = workload.adapter
        model, draft = adapter.model_source(workload), adapter.draft_source(workload)
        if model and draft and model.name == draft.name:
            draft = None  # of the model's own files, only the prediction layer is loaded again
        found = replace(workload, model=read_one(model) or workload.model)
        return replace(found, draft=read_one(draft) or workload.draft)

    return _surviving(workload, "the model", read)


def with_logged_choices(workload: Workload, log: Measurements) -> Workload:
    return replace(
        workload,
        uses_aiter=workload.uses_aiter or bool(log.aiter),
        has_fixed_cache=workload.has_fixed_cache or bool(log.fixed_pool),
    )


def _surviving(workload: Workload, what: str, read: Callable[[], Workload]) -> Workload:
    """After an error of our own the command is not understood, and is launched as given."""
    try:
        return read()
    except InputError:
        raise
    except Exception as error:
        errors = (*workload.reading_errors, f"{what}, after {own_errors.describe(error)}")
        return replace(workload, reading_errors=tuple(dict.fromkeys(errors)))
