"""Fits the constants of autolaunch/engines/costs.py, with and without each start-up."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from autolaunch.engines import costs
from autolaunch.engines.costs import Constants
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.planning.forecast import Forecast
from calibration.records import Startup, as_given

# Round figures from first principles, so that no left-out start-up leaks in through the start.
START = Constants(
    sampler_bytes=16,
    kept_compile_share=0.5,
    encoder_peak_gib=2,
    non_torch_share=0.002,
    peer_share=0.002,
    graph_mib=0.2,
    large_graph_mib=0.4,
    latent_graph_factor=1,
    repacking_share=0.01,
    range_factor=1,
)
_FACTORS = (1, 0.95, 1.05, 0.85, 1.2, 0.7, 1.4, 0.5, 2)
_ROUNDS = 3
# The promise is nine in ten. The start-ups come from few sources, so this has a margin.
_COVERAGE = 0.93


class Fit:
    """It minimises the mean absolute error, as a share of the card, where the version is known."""

    def __init__(self, memories: Mapping[Startup, MemoryModel]) -> None:
        self._memories = memories
        self._stated = [one for one in memories if one.version]
        self._settings = {one: memory.settings({}) for one, memory in memories.items()}
        self._true_bytes = {one: one.cache_bytes(memory) for one, memory in memories.items()}
        self._errors = functools.cache(self._errors_under)
        self._others = functools.cache(self._costs_without)
        self._needed = {one: self._needed_factor(one) for one in self._stated}

    def without(self, left_out: Startup | None) -> Constants:
        """The range's factor is a quantile of what the other start-ups needed when left out."""
        needed = sorted(factor for one, factor in self._needed.items() if one is not left_out)
        rank = min(math.ceil(_COVERAGE * (len(needed) + 1)), len(needed))
        return dataclasses.replace(self._others(left_out), range_factor=needed[rank - 1])

    def forecast(self, one: Startup, constants: Constants) -> Forecast:
        with _using(constants):
            return as_given(self._memories[one])

    def _costs_without(self, left_out: Startup | None) -> Constants:
        def total(constants: Constants) -> float:
            errors = zip(self._stated, self._errors(dataclasses.astuple(constants)), strict=True)
            return round(sum(error for one, error in errors if one is not left_out), 6)

        best = START
        names = [field.name for field in dataclasses.fields(best) if field.name != "range_factor"]
        for name in names * _ROUNDS:
            values = (getattr(best, name) * factor for factor in _FACTORS)
            best = min((dataclasses.replace(best, **{name: v}) for v in values), key=total)
        return best

    def _errors_under(self, values: tuple[float, ...]) -> Sequence[float]:
        with _using(Constants(*values)):
            return [abs(self._share_of_card(one)) for one in self._stated]

    def _share_of_card(self, one: Startup) -> float:
        memory = self._memories[one]
        settings = self._settings[one]
        estimate = memory.estimate(settings)
        size_bytes = min(estimate.cache_bytes(settings.fraction), estimate.cache_cap_bytes)
        return (size_bytes - self._true_bytes[one]) / memory.device.total_bytes

    def _needed_factor(self, one: Startup) -> float:
        memory = self._memories[one]
        with _using(self._others(one)):
            found, estimate = as_given(memory), memory.estimate(self._settings[one])
            unit = costs.likely_error_bytes(memory, estimate, found.cache_bytes)
        return abs(found.cache_bytes - self._true_bytes[one]) / unit


@contextmanager
def _using(constants: Constants) -> Iterator[None]:
    shipped, costs.FITTED = costs.FITTED, constants
    try:
        yield
    finally:
        costs.FITTED = shipped
