"""What a rank of either engine starts with."""

import contextlib

from .allocator import Allocator
from .costs import Costs
from .errors import EngineError
from .faults import Stage


class Rank:
    """Subclasses supply `frames`, the stack frames of each phase."""

    def __init__(self, launch, settings, rank, log):
        self.launch, self.settings, self.rank, self.log = launch, settings, rank, log
        self.scenario = launch.scenario
        self.costs = Costs(self.scenario, settings, rank)
        self.stage = Stage(launch, rank)
        self.gpu = None

    def answer(self):
        """A question that needs no GPU, and so shows only that this process is not stuck."""

    def _open_device(self):
        settings, ledger = self.settings, self.launch.ledger
        if self.rank >= len(settings.devices):
            raise EngineError("RuntimeError: CUDA error: invalid device ordinal", "no_device")
        if settings.has_peers:
            self.stage.await_peers()
        device = ledger.devices[settings.devices[self.rank]]
        self.gpu = Allocator(ledger, device, self.rank, settings.tp * settings.pp > 1)

    @contextlib.contextmanager
    def _phase(self, phase):
        try:
            self.stage.enter(phase)
            yield
        except EngineError as error:
            raise error.under(*self.frames[phase]) from None
