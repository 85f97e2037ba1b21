"""The figures that an engine has logged or reported during one attempt."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields


@dataclass(frozen=True)
class Measurements:
    """Each name is that of a group in a profile's `measurements`. A fact that holds is 1."""

    # The settings in force, and the context: as asked, as fitted by the engine, and as advertised.
    fraction: float | None = None
    batch_tokens: float | None = None
    seqs: float | None = None
    context: float | None = None
    fitted_context: float | None = None
    shrunk_context: float | None = None
    advertised_context: float | None = None
    # The GPU's size, and what was free on it: at the check, before loading, and after loading.
    total_bytes: float | None = None
    free_bytes: float | None = None
    base_bytes: float | None = None
    loaded_free_bytes: float | None = None
    weights_bytes: float | None = None
    # The KV cache, and the number of full-length requests that it holds.
    pool_bytes: float | None = None
    pool_tokens: float | None = None
    concurrency: float | None = None
    # What an error says was asked for, and what it says would do.
    failed_context: float | None = None
    needed_bytes: float | None = None
    fits_context: float | None = None
    context_limit: float | None = None
    seqs_limit: float | None = None
    least_fraction: float | None = None
    batch_needed: float | None = None
    # A failed allocation: on which GPU, its size, and what was free.
    gpu: float | None = None
    tried_bytes: float | None = None
    left_bytes: float | None = None
    # What llama.cpp's --fit has projected and placed.
    projected_bytes: float | None = None
    device_free_bytes: float | None = None
    gpu_layers: float | None = None
    all_layers: float | None = None
    # Facts: it runs on the CPU, it found no usable GPU, it uses aiter, its KV cache cannot grow.
    on_cpu: float | None = None
    lost_gpu: float | None = None
    aiter: float | None = None
    fixed_pool: float | None = None
    others: Mapping[str, float] = field(default_factory=dict)
    """Figures that only messages and events use, and those from a user's own profile."""

    @classmethod
    def of(cls, figures: Mapping[str, float]) -> "Measurements":
        others = {name: value for name, value in figures.items() if name not in _NAMES}
        return cls(**{name: figures[name] for name in _NAMES & figures.keys()}, others=others)

    def as_dict(self) -> dict[str, float]:
        named = {name: value for name, value in vars(self).items() if name in _NAMES}
        return {name: value for name, value in named.items() if value is not None} | {**self.others}


_NAMES = {one.name for one in fields(Measurements)} - {"others"}
