"""What ends a launch from outside, in any phase: a hardware fault, or a host about to freeze."""

from collections.abc import Callable

from autolaunch.core.failure import Failure
from autolaunch.host.monitor import Monitor
from autolaunch.planning.rewriting import Choice
from autolaunch.supervisor.host_memory import HostMemory
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.step import Step

_HARDWARE_EVERY_S = 5


class Guards:
    """No method raises: a guard that has a bug is turned off, and the other one stays on."""

    def __init__(self, known: Knowledge, warn: Callable[[str], None]) -> None:
        self._known, self.warn = known, warn
        self.ignored = known.options.ignored
        self._monitor: Monitor | None = None
        self._choice: Choice | None = None
        """The monitor watches these GPUs, if they were chosen."""
        self._host_memory: HostMemory | None = None
        self._hardware_step = Step("watching the hardware", warn)
        self._memory_step = Step("watching the host's memory", warn)
        self._next_poll = 0.0
        self._ignored_faults: set[str] = set()

    def check(self, launch: Launch) -> Failure | None:
        now = launch.control.now()
        if now >= self._next_poll or self._known.inputs.repairs.choice != self._choice:
            self._next_poll = now + _HARDWARE_EVERY_S
            if fault := self.hardware():
                return fault
        return self._memory_step.run(lambda: self._check_host_memory(launch))

    def hardware(self) -> Failure | None:
        """Also asked after any failure, since a fault of the card explains whatever followed it."""
        return self._hardware_step.run(self._check_hardware)

    def close(self) -> None:
        if self._monitor:
            Step("watching the hardware", self.warn).run(self._monitor.close)

    def _check_hardware(self) -> Failure | None:
        placement, choice = self._known.inputs.placement, self._known.inputs.repairs.choice
        if choice != self._choice:
            self.close()
            self._monitor, self._choice = None, choice
        if not placement.cards:
            return None
        self._monitor = self._monitor or Monitor(placement.cards)
        for finding in self._monitor.poll():
            ignored = self.ignored & {"health", finding.check}
            if finding.level != "fault":
                self.warn(f"{finding.message}. {finding.fix}")
            elif not (ignored or placement.uncertain):
                self._known.faulty_cards |= {finding.gpu} if finding.gpu is not None else set()
                return Failure("hardware", (finding.message,), advice=finding.fix)
            elif finding.message not in self._ignored_faults:
                self._ignored_faults.add(finding.message)
                why = f"--ignore {min(ignored)}" if ignored else "the engine may not use this GPU"
                self.warn(f"{finding.message} ({why}). {finding.fix}")
        return None

    def _check_host_memory(self, launch: Launch) -> Failure | None:
        if not self._known.inputs.shares_host_memory:
            return None
        if self._host_memory is None or self._host_memory.launch is not launch:
            self._host_memory = HostMemory(launch, self.warn)
        return self._host_memory.check()
