"""Writes a systemd unit that runs a command as this shell would."""

import math
import os
import pwd
from collections.abc import Sequence

from autolaunch.core.causes import Exit
from autolaunch.core.failure import UsageError
from autolaunch.integrations.service import HOUSEKEEPING_S, Service
from autolaunch.integrations.systemd import syntax
from autolaunch.integrations.systemd.carried import Carried

_RESTART_S, _SLOW_RESTART_S = 10, 60
_WATCHDOG_S = 120


class Unit:
    def __init__(self, service: Service, supervisor: Sequence[str]) -> None:
        """`supervisor` is our own program, by its full path, and its options."""
        self._service, self._supervisor = service, supervisor
        self._carried = Carried(service.workload)
        self.name = f"autolaunch-{service.workload.profile.name}-{service.workload.endpoint.port}"
        self.environment_file = f"/etc/autolaunch/{self.name}.env"
        self.secrets, self.dropped = self._carried.secrets, self._carried.dropped

    def text(self) -> str:
        final = " ".join(str(code.value) for code in (Exit.USAGE, Exit.HARDWARE, Exit.CANNOT))
        pause = (
            f'[ "$EXIT_STATUS" != {Exit.ENVIRONMENT.value} ]'
            f" || command -p sleep {_SLOW_RESTART_S - _RESTART_S}"
        )
        lines = [
            "[Unit]",
            f"Description={self._service.workload.profile.title}, supervised by autolaunch",
            "Wants=network-online.target",
            "After=network-online.target nvidia-persistenced.service nvidia-fabricmanager.service",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            "Type=notify",
            f"User={_user()}",
            f"WorkingDirectory={syntax.folder(_folder())}",
            f"StateDirectory={self.name}",
            "StateDirectoryMode=0700",
            "SyslogIdentifier=autolaunch",
            "LimitMEMLOCK=infinity",
            *self._environment(),
            f"ExecStart={self._command()}",
            "",
            "# autolaunch stops the engine, and handles a worker that the OOM killer ends.",
            "KillMode=mixed",
            "OOMPolicy=continue",
            "# autolaunch extends the start for as long as the engine makes progress.",
            f"TimeoutStartSec={HOUSEKEEPING_S:.0f}",
            f"TimeoutStopSec={min(math.ceil(self._service.silence_while_stopping_s), 1 << 40)}",
            f"WatchdogSec={_WATCHDOG_S}",
            "",
            "Restart=on-failure",
            f"RestartSec={_RESTART_S}",
            "# A restart cannot fix wrong usage, a hardware fault or a model that does not fit.",
            f"RestartPreventExitStatus={final}",
            "# A missing driver or mount may appear later, so that is retried after a longer wait.",
            f"ExecStopPost=/bin/sh -c {syntax.argument(pause)}",
            "",
            "[Install]",
            "WantedBy=multi-user.target",
        ]
        return "\n".join(lines) + "\n"

    def _environment(self) -> list[str]:
        variables = self._carried.variables.items()
        lines = [f"Environment={syntax.assignment(*variable)}" for variable in variables]
        if not self.secrets:
            return [*lines, f"EnvironmentFile=-{self.environment_file}"]
        # systemd expands a missing variable to nothing, and an empty API key turns the key off.
        check = " ".join([":", *(f'"${{{name}:?}}"' for name in self.secrets)])
        return [
            *lines,
            f"# This file must set {', '.join(self.secrets)}.",
            f"EnvironmentFile={self.environment_file}",
            f"ExecStartPre=/bin/sh -c {syntax.argument(check)}",
        ]

    def _command(self) -> str:
        program, *options = self._supervisor
        words = [*map(syntax.argument, options), "--", *map(syntax.argument, self._carried.command)]
        return " ".join([syntax.program(program), *words])


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def _folder() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        raise UsageError(f"cannot find the current folder: {error.strerror}") from None
