"""A full KV cache fails nothing, but requests are preempted and throughput collapses."""

from autolaunch.core import events

_CHECKS = 6


class Pressure:
    """Tells, once, of preemptions that have risen at each of several checks in a row."""

    def __init__(self, tell: events.Listener) -> None:
        self._tell = tell
        self._rising: list[tuple[float, float]] = []
        self._told = False

    def note(self, now: float, preempted: float, running: float | None) -> None:
        if self._told:
            return
        if self._rising and preempted <= self._rising[-1][1]:
            self._rising.clear()
        self._rising.append((now, preempted))
        if len(self._rising) > _CHECKS:
            self._told, (start, first) = True, self._rising[0]
            self._tell(events.Preemptions(int(preempted - first), round(now - start), running))
