"""What a service manager has to know of a supervised engine: its addresses and its time-outs."""

import re
from typing import NamedTuple

from autolaunch.core.failure import UsageError
from autolaunch.core.options import Options
from autolaunch.engines.workload import Workload
from autolaunch.process.progress import BUSY_STRETCH

# The bounded waits that have no events add up to less: for SIGKILL to work, for the last output,
# for the GPU's memory to come back, and for NVML.
HOUSEKEEPING_S = 300.0
_STOP_TIMEOUT_S = 30.0


class Service(NamedTuple):
    """Our own time-outs have to act before those of the service manager."""

    workload: Workload
    options: Options

    @property
    def grace_s(self) -> float:
        """The time from SIGTERM to SIGKILL, on a requested stop."""
        usual_s = max(_STOP_TIMEOUT_S, self.workload.flags.drain_s + 5)
        return usual_s if self.options.stop_timeout is None else self.options.stop_timeout

    @property
    def silence_while_starting_s(self) -> float:
        return BUSY_STRETCH * self.options.stall_timeout + HOUSEKEEPING_S

    @property
    def silence_while_stopping_s(self) -> float:
        return self.grace_s + HOUSEKEEPING_S

    def status_address(self) -> tuple[str, int] | None:
        if (given := self.options.status_port) is None:
            return None
        match = re.fullmatch(r"(?a)(?:(?:\[([\w:.%-]+)\]|([\w.-]+))?:)?(\d{1,5})", str(given))
        if not match or not 0 < int(match[3]) < 65536:
            raise UsageError(
                f"--status-port wants PORT, HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535, "
                f"not {given!r}"
            )
        endpoint, port = self.workload.endpoint, int(match[3])
        if port == endpoint.port and not endpoint.socket_path:
            raise UsageError(f"--status-port {port} is the engine's own port: choose another")
        return match[1] or match[2] or "127.0.0.1", port
