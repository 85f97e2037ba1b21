"""The supervisor's state and figures, from its events. docs/monitoring.md lists the series."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from autolaunch.core import events
from autolaunch.core.causes import CAUSES

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_FIGURES = {
    "asked_context": ("asked_context_tokens", "The context that the command asks for."),
    "context": ("served_context_tokens", "The longest request that the server takes."),
    "pool_tokens": ("pool_tokens", "The size of the KV cache."),
    "headroom_bytes": ("headroom_bytes", "Free memory on the fullest GPU."),
}


class Metrics:
    def __init__(self) -> None:
        self.state = events.State.PLANNING
        self._attempts = self._restarts = 0
        # Every cause is there from the start, since increase() misses a series that is born at 1.
        self._failures = dict.fromkeys(CAUSES, 0)
        self._figures: dict[str, Any] = {}
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def note(self, event: events.Event) -> None:
        match event:
            case events.Launched():
                self._attempts += 1
            case events.Restart():
                self._restarts += 1
            case events.Failed():
                self._failures[event.cause] += 1
                self._figures = {}
            case events.Ready() | events.Headroom():
                self._figures = self._figures | event.as_json()
        if self.state is not events.State.STOPPING:
            self.state = event.state or self.state

    def page(self) -> tuple[str, bytes]:
        return _CONTENT_TYPE, generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        state, figures = self.state.on_status_port, self._figures
        states = GaugeMetricFamily("autolaunch_state", "1 for the present state.", labels=["state"])
        for name in dict.fromkeys(one.on_status_port for one in events.State):
            states.add_metric([name], name == state)
        yield states
        yield CounterMetricFamily(
            "autolaunch_attempts", "Attempts to start the engine.", self._attempts
        )
        failures = CounterMetricFamily(
            "autolaunch_failures", "Attempts that failed, at start-up or later.", labels=["cause"]
        )
        for cause, count in self._failures.items():
            failures.add_metric([cause], count)
        yield failures
        yield CounterMetricFamily(
            "autolaunch_restarts", "Restarts of a server that had been ready.", self._restarts
        )
        if "concessions" in figures:
            meaning = "1 if the server has less than its command asks for, else 0."
            yield GaugeMetricFamily("autolaunch_reduced", meaning, bool(figures["concessions"]))
        for field, (name, meaning) in _FIGURES.items():
            # A context of 0 stands for one that is unknown; no headroom is a real reading.
            if figures.get(field) or (field == "headroom_bytes" and figures.get(field) == 0):
                yield GaugeMetricFamily(f"autolaunch_{name}", meaning, figures[field])
