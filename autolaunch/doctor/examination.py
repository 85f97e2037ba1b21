"""Runs every check of `doctor` on this machine, and on the command if one is given."""

import contextlib
import os
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

from autolaunch.core import blocking
from autolaunch.core.failure import ConfigError
from autolaunch.core.hardware import Gpu
from autolaunch.core.options import Options
from autolaunch.core.units import GIB, size
from autolaunch.discovery import workload as reading
from autolaunch.discovery.machine import with_machine
from autolaunch.doctor import checks, cuda, devices, model, ranks
from autolaunch.doctor.checks import Check
from autolaunch.engines import command_text
from autolaunch.engines.workload import Workload
from autolaunch.host import gpus, installation, ports
from autolaunch.host.health import Finding, Level
from autolaunch.host.torch_files import Torch
from autolaunch.messages import fixes
from autolaunch.models import caches
from autolaunch.planning.inputs import Inputs

TIMEOUT_S = 30


@dataclass
class Examination:
    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    secrets: list[str] = field(repr=False)
    inputs: Inputs | None = None
    torch: Torch | None = None
    cards: list[Gpu] = field(default_factory=list)
    used: list[Gpu] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(one.level != "fault" for one in self.findings)

    def versions(self) -> dict[str, str]:
        found = {"python": platform.python_version(), "system": platform.platform()}
        with contextlib.suppress(metadata.PackageNotFoundError):
            found["autolaunch"] = metadata.version("autolaunch-llm")
        if workload := self.inputs and self.inputs.workload:
            found[workload.profile.name] = workload.version_text or "unknown"
        if self.torch:
            found["torch"] = self.torch.version
        if self.cards and self.cards[0].driver:
            found["driver"] = self.cards[0].driver
        return found


def examine(
    argv: Sequence[str], env: Mapping[str, str], options: Options, checksums: bool = False
) -> Examination:
    """Raises UsageError if the command starts no known engine."""
    exam = Examination(argv, env, [*command_text.secrets(argv)])
    exam.secrets += command_text.secrets_in_variables(env)
    if argv:
        _read_command(exam, options)
    selected = _read_cards(exam)
    if inputs := exam.inputs:
        selected |= _command_checks(inputs, exam.torch)
    elif not argv:
        selected["shm"] = lambda: ranks.shared_memory(len(exam.used))
    selected["space"] = lambda: _room_for_kernels(exam.env)
    exam.findings += checks.run(selected, TIMEOUT_S)
    if inputs and checksums:
        exam.findings += checks.run({"checksums": lambda: model.checksums(inputs.workload)}, None)
    exam.findings = [
        replace(one, level="warning") if one.level != "ok" and one.check in options.ignored else one
        for one in checks.masked(exam.findings, exam.secrets)
    ]
    return exam


def _read_command(exam: Examination, options: Options) -> None:
    def read() -> tuple[Inputs, Torch | None]:
        inputs = reading.read_inputs(exam.argv, exam.env, options)
        exam.secrets += inputs.given.secrets()
        inputs = replace(inputs, given=reading.inspected(inputs.given, options))
        return inputs, cuda.torch_of(inputs.workload)

    try:
        exam.inputs, exam.torch = blocking.within(TIMEOUT_S, read)
        exam.env = exam.inputs.workload.command.env
        exam.secrets += command_text.secrets_in_variables(exam.env)
    except ConfigError as error:
        fix = "Correct the file: the engine cannot read it either."
        exam.findings.append(Finding("fault", str(error), fix, "bad_arguments", "command"))
    except TimeoutError:
        message = f"the engine's program or config file could not be read in {TIMEOUT_S} s"
        exam.findings.append(Finding("fault", message, "Check their mounts.", "hang", "command"))


def _read_cards(exam: Examination) -> dict[str, Check]:
    """Reads the GPUs and returns the checks on them. If the driver fails, there are none."""
    inputs = exam.inputs
    try:
        cards = gpus.read(inputs.workload.platform if inputs else None)
    except (gpus.DriverError, TimeoutError) as error:
        exam.findings.append(replace(devices.driver_trouble(error, inputs), check="driver"))
        return {}
    if inputs:
        inputs = exam.inputs = with_machine(inputs)
    exam.cards = cards or []
    exam.used = list(inputs.placement.cards) if inputs else gpus.visible(exam.cards, exam.env)
    return {
        "devices": lambda: devices.visible(cards, exam.env, inputs),
        "health": lambda: devices.condition(exam.cards, exam.used if inputs else exam.cards),
        "xid": lambda: devices.past_xids(exam.cards),
        "topology": lambda: ranks.topology(exam.used),
    }


def _command_checks(inputs: Inputs, torch: Torch | None) -> dict[str, Check]:
    workload = inputs.workload
    no_space: Level = "fault" if workload.command.transparent else "warning"
    found = {"engine": lambda: _program(workload), **checks.of_command(inputs, torch)}
    return found | {
        "command": lambda: _old_flags(inputs),
        "model": lambda: (*model.exists(workload), *model.files(workload)),
        "disk": lambda: model.download_space(workload, no_space),
        "port": lambda: _port(workload),
    }


def _program(workload: Workload) -> Iterator[Finding]:
    program, version = workload.command.argv[0], workload.version_text or "(version unknown)"
    if installation.locate(program, workload.command.outer_env, ".") is None:
        fix = "Install the engine, or activate its environment."
        yield Finding("fault", f"{program} is not found, or is not executable", fix, "toolchain")
    else:
        yield Finding("ok", f"{workload.profile.title} {version}")


def _old_flags(inputs: Inputs) -> Iterator[Finding]:
    fix = f"autolaunch does that at each start. The new command is: {inputs.workload.command.text}"
    for line in fixes.announcements(inputs.edits):
        yield Finding("warning", f"the command has to change: {line}", fix)
    for warning in inputs.rewritten.warnings:
        yield Finding("warning", warning.rstrip("."), "Correct the command.")


def _port(workload: Workload) -> Iterator[Finding]:
    endpoint = workload.endpoint
    if ports.is_taken(endpoint):
        message = ports.describe(endpoint, ports.listeners(endpoint))
        yield Finding("fault", message, "Free it, or choose another address.", "port_in_use")
    elif endpoint.interface != "nothing":
        yield Finding("ok", f"{endpoint.socket_path or f'port {endpoint.port}'} is free")


def _room_for_kernels(env: Mapping[str, str]) -> Iterator[Finding]:
    """Engines compile kernels at start-up, into the user's cache and the temporary folder."""
    temporary = Path(env.get("TMPDIR") or "/tmp")
    for name, wanted in (("XDG_CACHE_HOME", caches.cache_home(env)), ("TMPDIR", temporary)):
        folder = next(filter(os.path.exists, (wanted, *wanted.absolute().parents)))
        if not os.access(folder, os.W_OK):
            message = f"{folder} is read-only, and the engine compiles kernels there"
            yield Finding("warning", message, f"Make it writable, or set {name}.", "toolchain")
        elif (free_bytes := shutil.disk_usage(folder).free) < GIB:
            message = f"{folder} has {size(free_bytes)} free, and the engine compiles kernels there"
            yield Finding("warning", message, f"Free some space, or set {name}.", "toolchain")
