"""What is known of the engine and the machine at this moment of a run."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autolaunch.core.hardware import Device, Gpu
from autolaunch.core.measurements import Measurements
from autolaunch.core.options import Options
from autolaunch.discovery import machine, recipe
from autolaunch.discovery import workload as reading
from autolaunch.engines.recognise import recognise
from autolaunch.engines.workload import Workload
from autolaunch.integrations.service import Service
from autolaunch.planning.inputs import Inputs
from autolaunch.planning.rewriting import Repairs
from autolaunch.state import location, records
from autolaunch.state.claims import Claims
from autolaunch.state.schema import Record


class Knowledge:
    """The inputs are frozen. Only the methods of this class replace them with newer ones."""

    def __init__(self, inputs: Inputs, options: Options, installed_version: str | None = None):
        self._inputs, self.options = inputs, options
        self.installed_version = installed_version
        """The engine's version, as far as it was known before the first attempt."""
        self.has_launched = False
        self.faulty_cards: set[int] = set()
        """The indices of the GPUs that have had a fault in this run. An Xid leaves no trace."""

    @property
    def inputs(self) -> Inputs:
        return self._inputs

    @property
    def workload(self) -> Workload:
        return self._inputs.workload

    @property
    def service(self) -> Service:
        return Service(self.workload, self.options)

    @functools.cached_property
    def state_folder(self) -> Path:
        return location.folder(self.options.state_dir, self._inputs.given.flags.download_dir)

    @functools.cached_property
    def claims(self) -> Claims:
        return Claims(self.state_folder, self._inputs.given.endpoint.port)

    @property
    def caches(self) -> Path:
        """A fix that gives the engine a fresh compile cache puts it under this folder."""
        return self.state_folder / "caches" / records.command_id(self._inputs.given.command.argv)

    def take_repairs(self, repairs: Repairs) -> None:
        if repairs != self._inputs.repairs:
            self._inputs = replace(self._inputs, repairs=repairs)

    def leave_free(self, reserved_bytes: int) -> None:
        """Adds what another server has planned, and has not yet allocated, to --reserve."""
        given = self.options.reserve
        total = (given or 0) + reserved_bytes if reserved_bytes else given
        if total != self._inputs.limits.reserve_bytes:
            limits = self._inputs.limits._replace(reserve_bytes=total)
            self._inputs = replace(self._inputs, limits=limits)

    def inspect(self) -> None:
        self._replace(reading.inspected(self._inputs.given, self.options))
        self.installed_version = self._inputs.given.version_text

    def read_machine(self, cards: Sequence[Gpu] | None = None) -> Device | None:
        self._inputs = machine.with_machine(self._inputs, cards)
        return self._inputs.placement.device

    def read_installation(self, program: str, env: Mapping[str, str]) -> None:
        self._replace(reading.with_installation(self._inputs.given, program, env, self.options))

    def reread_files(self) -> bool:
        """Returns whether the engine's config file has been edited."""
        before = self._inputs.given.arguments.values
        self._replace(reading.with_files(self._inputs.given))
        return self._inputs.given.arguments.values != before

    def reread_model(self) -> None:
        """The engine may have downloaded what we could not read before."""
        if self._inputs.given.model.weights_bytes is None:
            self._replace(reading.with_model(self._inputs.given, offline=True))

    def write_out_recipe(self) -> bool:
        """Replaces a bare command by the one that the engine makes of it, which can be changed."""
        if (argv := recipe.written_out(self._inputs.given.command)) is None:
            return False
        command = recognise(argv, self._inputs.given.command.outer_env, self.options.engine)
        written = replace(self._inputs.given, command=command, recipe_is_written_out=True)
        self._replace(reading.with_model(written))
        self.read_machine()
        return True

    def recall(self, record: Record | None) -> None:
        """Takes in what an earlier start has left. With None, its context no longer counts."""
        limits = self._inputs.limits._replace(remembered_context=record.context if record else None)
        self._inputs = replace(self._inputs, limits=limits)
        if record:
            workload = self._inputs.given
            for attempt in record.attempts:
                workload = reading.with_logged_choices(workload, attempt.measured)
            version_text = workload.version_text or record.engine_version
            self._replace(replace(workload, version_text=version_text))

    def learn(self, version: str | None, log: Measurements) -> None:
        """What the log says of the engine and the device outranks what we supposed."""
        workload = reading.with_logged_choices(self._inputs.given, log)
        version = self.options.engine_version or version or workload.version_text
        cpu_build = workload.cpu_build or bool(log.on_cpu)
        self._replace(replace(workload, version_text=version, cpu_build=cpu_build))
        if self.workload.on_cpu and self._inputs.machine.host is None:
            self.read_machine()
        elif self._inputs.placement.device is None:
            self.take_logged_device(self._inputs.memory.logged_device(log))

    def take_logged_device(self, device: Device | None) -> None:
        self._inputs = replace(self._inputs, machine=replace(self._inputs.machine, logged=device))

    def _replace(self, workload: Workload) -> None:
        self._inputs = replace(self._inputs, given=workload)
