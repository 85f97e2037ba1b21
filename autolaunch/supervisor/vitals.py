"""Reads a serving engine's health, and its counters of work done."""

import concurrent.futures
import re
from dataclasses import dataclass, field

from autolaunch.core import blocking
from autolaunch.discovery.machine import headroom_bytes
from autolaunch.probes import client
from autolaunch.probes.client import Answer
from autolaunch.probes.prober import Prober
from autolaunch.process import progress
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.pauses import Pauses

_SLOW_HEALTH_S = 3


@dataclass(frozen=True)
class Vitals:
    health: Answer
    counters: dict[str, float] = field(default_factory=dict)
    """The keys are those of the profile's `metrics`. It is empty if no work is counted."""
    headroom_bytes: int | None = None
    cpu_s: float = 0
    paused: bool = False
    shared: bool = False
    """Another server listens on the same port, so an answer would say nothing about ours."""

    @property
    def healthy(self) -> bool:
        return self.health.ok or self.health.declined


class Reader:
    def __init__(self, launch: Launch, prober: Prober, pauses: Pauses) -> None:
        self._launch, self._prober, self._pauses = launch, prober, pauses
        # llama-server counts a request for its slots as work, which would keep it from sleeping.
        sleeps_when_idle = launch.workload.flags.sleeps_after_s > 0
        self._series = {} if sleeps_when_idle else launch.workload.profile.data.get("metrics", {})

    def __call__(self) -> Vitals:
        launch = self._launch
        if launch.may_share_port and launch.listeners()[1]:
            return Vitals(Answer(200), shared=True)
        if self._pauses.ask():
            return Vitals(Answer(200), paused=True)
        health = self._health()
        counters = self._counters() if self._series else {}
        # An engine that is loading new weights may be too busy to report that it is still paused.
        still_paused = self._pauses.paused and (health.ok or not launch.scanner.doomed)
        return Vitals(
            health,
            counters,
            headroom_bytes(launch.known.inputs) if launch.options.status_port else None,
            progress.cpu_seconds(launch.tree.processes()) if launch.workload.on_cpu else 0,
            paused=bool(still_paused or (health.ok and counters.get("asleep"))),
        )

    def _health(self) -> Answer:
        health = blocking.in_background(self._prober.health)
        if not concurrent.futures.wait([health], _SLOW_HEALTH_S).done:
            # A pause may have just begun. SGLang stops reporting it once this health check fails.
            self._pauses.ask()
        return health.result()

    def _counters(self) -> dict[str, float]:
        page = client.call(self._prober.endpoint, self._prober.routes["metrics"], timeout_s=5)
        if page.declined:
            self._series = {}  # metrics are off; asking again would only fill the log with 404s
        text = page.text if page.ok else ""
        totals = {role: _total(text, names) for role, names in self._series.items()}
        counters = {role: total for role, total in totals.items() if total is not None}
        # With its statistics off, an engine still serves the page, but without these series.
        return counters if "work" in counters else {}


def _total(page: str, names: list[str]) -> float | None:
    """Sums these Prometheus series. A name may include labels, as in `name{.*a="b"`."""
    values = []
    for name in names:
        if name.startswith('"'):  # a key of a JSON page
            values += re.findall(rf"{name}: ?(-?\d+)", page)
        series = rf"(?m)^{name}(?:[{{,][^\n]*\}}|\}})? (-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)$"
        values += re.findall(series, page)
    return sum(map(float, values)) if values else None
