"""llama.cpp's arithmetic: it has no fraction, and allocates the whole context at the start.

A change to `context` is in the flag's unit, cells for all slots; `Settings.context` is a request's.
"""

import contextlib
import functools
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from autolaunch.core.settings import Endpoint, Estimate, Settings, Values
from autolaunch.core.units import GIB, MIB, size
from autolaunch.engines import costs
from autolaunch.engines.engine import Engine, Placement
from autolaunch.models import gguf_model, shape
from autolaunch.models.files import Source

_CELL_STEP = 256
_ELEMENT_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "q8_0": 34 / 32, "q5_1": 24 / 32}
_ELEMENT_BYTES |= {"q5_0": 22 / 32, "q4_1": 20 / 32, "q4_0": 18 / 32, "iq4_nl": 18 / 32}
_PLAIN_CACHES = (None, "f32", "f16", "bf16")
_QUANT_BLOCK = 32
_OFF = ("off", "0", "false", "disabled")
_EVERY_LAYER = 999
_HOST_RUNTIME_BYTES = 128 * MIB  # b9222's threads and buffers, beside what it logs


class Llamacpp(Engine):
    pool_follows_context = True
    loses_last_lines = True

    @functools.cached_property
    def typed(self) -> Values:
        typed = {**self.arguments.values, **self.assumed}
        if repository := typed.get("repository"):
            typed["model"] = repository
        if typed.get("seqs", 0) <= 0:
            typed.pop("seqs", None)
        layers = str(typed.pop("gpu_layers", "auto"))
        if layers not in ("auto", "-1"):
            typed["gpu_layers"] = int(layers) if re.fullmatch(r"\d{1,9}", layers) else _EVERY_LAYER
        typed["split_pool"] = "seqs" in typed and not typed.get("shared_pool")
        if cells := typed.pop("context", None):
            typed["context"] = cells // (typed["seqs"] if typed["split_pool"] else 1) or 1
        return typed

    @property
    def on_cpu(self) -> bool:
        return self.cpu_build or self.typed.get("devices") == "none" or self._layers_typed == 0

    @property
    def fits_context_itself(self) -> bool:
        # On the host it compares with all the RAM, whatever limit it runs under.
        limited = self.device and self.device.limit_bytes
        return self._fits and "context" not in self.arguments.values and not limited

    @property
    def places_layers_itself(self) -> bool:
        return self._fits and self._layers_typed is None and not self.on_cpu

    @property
    def _fits(self) -> bool:
        return self.typed.get("fit") not in _OFF and self.typed.get("split_mode") != "tensor"

    @property
    def _layers_typed(self) -> int | None:
        return self.typed.get("gpu_layers")

    def placement(self) -> Placement:
        typed = self.typed
        named = re.findall(r"(?:CUDA|ROCm)(\d{1,4})\b", typed.get("devices", ""))
        positions = tuple(map(int, named)) or None
        if typed.get("split_mode") == "none":
            main = typed.get("main_gpu", 0)
            positions = positions[main : main + 1] if positions else (main,)
        return Placement(len(positions or [0]), positions, remote="rpc" in typed, pooled=True)

    def needs_local_gpus(self, found: int) -> bool:
        return False

    def logged_device(self, measured: Mapping[str, float]) -> None:
        return None

    def endpoint(self) -> Endpoint:
        typed, endpoint = self.typed, super().endpoint()
        endpoint = replace(
            endpoint,
            host=endpoint.host.partition(",")[0].strip("[] "),
            shares_port="--reuse-port" in self.arguments.others
            or self.command.env.get("LLAMA_ARG_REUSE_PORT", "0").lower() not in _OFF,
        )
        if endpoint.host.endswith(".sock"):
            endpoint = replace(endpoint, socket_path=str(Path(self.command.cwd, endpoint.host)))
        loads = typed.keys() & {"model", "model_url", "docker_model"}
        if not loads or typed.get("rerank") or typed.get("sleeps_after_s", -1) > 0:
            endpoint = replace(endpoint, speaks="health")
        elif typed.get("embedding"):
            endpoint = replace(endpoint, speaks="embeddings")
        key = next(iter(self._keys), None)
        return replace(endpoint, api_key=key, prefix=typed.get("prefix", ""))

    def secrets(self) -> list[str]:
        return [*super().secrets(), *self._keys]

    def source(self, key: str = "model") -> Source | None:
        typed, command = self.typed, self.command
        if key != "model" or not typed.get("model"):
            return None
        if not typed.get("repository"):
            return Source(typed["model"], command.cwd, command.env, gguf="")
        name, _, quant = typed["repository"].partition(":")
        cache = command.env.get("LLAMA_CACHE")
        return Source(name, command.cwd, command.env, cache=cache, gguf=typed.get("file", quant))

    def remedy(self, name: str) -> Values:
        plain = self.typed.get("kv_dtype") in _PLAIN_CACHES
        if name != "fp8-kv" or not (plain and self.model.shape):
            return {}
        divides = all(n % _QUANT_BLOCK == 0 for n in gguf_model.head_sizes(self.model.config))
        return {"kv_dtype": "q8_0"} if divides else {}

    def write(self, changes: Values) -> tuple[list[str], dict[str, str]]:
        settings, extra = self.settings(changes), dict[str, object]()
        if self._value_type(settings) != self.typed.get("value_dtype"):
            extra["value_dtype"] = self._value_type(settings)
        if "seqs" in changes and not (settings.split_pool or self.typed.get("shared_pool")):
            extra["shared_pool"] = True  # or a number of slots would divide the context
        return super().write({**changes, **extra})

    def settings(self, changes: Values) -> Settings:
        settings = self._given(
            changes,
            batch_tokens=min(self.default("batch_tokens"), self.typed.get("logical_batch", 2048)),
            seqs=self.default("seqs"),
            margin_mib=self.default("margin_mib"),
        )
        trained = self.context_limit()
        cells = changes.get("context") or self.arguments.values.get("context") or self._trained()
        if not cells:
            return replace(settings, context=None)
        streams = settings.streams
        each = _padded(_padded(cells) // streams)
        return replace(settings, context=min(each, trained or each), cells=each * streams)

    def context_limit(self) -> int | None:
        return None if self.typed.keys() & {"overrides", "rope_scale"} else self._trained()

    def served_context(self, advertised: int | None, measured: Mapping[str, float]) -> int | None:
        return int(measured.get("fitted_context", 0)) or None

    def token_bytes(self, settings: Settings) -> float | None:
        return sum(cost for cost, _ in self._cache_groups(settings)) or None

    def request_bytes(self, settings: Settings, context: int) -> float | None:
        if self.model.shape is None:
            return None
        sharing = settings.seqs // settings.streams
        total = float(self.model.shape.state_bytes * sharing)
        for cost, window in self._cache_groups(settings):
            slides = window and not self.typed.get("full_windows")
            kept = _padded(window * sharing + settings.batch_tokens) if window and slides else None
            total += cost * min(context, kept or context)
        return total

    def estimate(self, settings: Settings) -> Estimate | None:
        device, model = self.device, self.model
        if not (device and model.shape and model.weights_bytes and settings.cells):
            return None
        each = settings.cells // settings.streams
        pool = (self.request_bytes(settings, each) or 0) * settings.streams
        weights: float = model.weights_bytes
        compute = self._compute_bytes(settings, each) * device.count
        runtime: float = _HOST_RUNTIME_BYTES
        if not device.is_cpu:
            layers = model.shape.layers + 1
            share = min(layers if settings.gpu_layers is None else settings.gpu_layers, layers)
            weights = (weights - model.config["host_bytes"]) * share / layers
            pool *= min(share / model.shape.layers, 1)
            card = replace(device, total_bytes=device.total_bytes // device.count)
            runtime = (costs.runtime_bytes(card, 1) + 0.1 * GIB) * device.count
        weights += model.config["projector_bytes"] * (not self.typed.get("no_projector"))
        # Mapped weights count against no limit on the host, and can be paged out.
        error = runtime + compute / 2 + weights * (1 if device.is_cpu else 0.03)
        return Estimate(
            base_bytes=min(device.free_bytes, device.limit_bytes or math.inf),
            runtime_bytes=runtime,
            weights_bytes=weights,
            inside_bytes=compute,
            outside_bytes=0,
            peak_bytes=compute,
            error_bytes=error if self.understood and not self.opaque() else math.inf,
            pool_cap_bytes=pool,
        )

    def concessions(self, settings: Settings, measured: Mapping[str, float]) -> list[str]:
        meant_for_gpu = self._layers_typed or (self.device and not self.device.is_cpu)
        chosen = self.typed.get("devices") == "none" or self._layers_typed == 0
        if not chosen and ("lost_gpu" in measured or ("on_cpu" in measured and meant_for_gpu)):
            return ["the GPU: it found none that it can use, and runs on the CPU"]
        if not self.places_layers_itself or settings.gpu_layers is not None:
            return []
        placed, layers = measured.get("gpu_layers", 0), measured.get("all_layers", 0)
        if placed < layers:
            return [f"GPU layers: {placed:.0f} of {layers:.0f}, so the rest run slowly on the CPU"]
        # At its default verbosity it tells only what everything would have needed.
        needed, free = measured.get("projected_bytes", 0), measured.get("device_free_bytes", 0)
        least = self.typed.get("least_context", self.default("least_context"))
        context_was_enough = self.fits_context_itself and measured.get("fitted_context", 0) > least
        if context_was_enough or not needed or needed + settings.margin_mib * MIB <= free:
            return []
        why = f"{size(needed)} needed, {size(free)} free"
        return [f"GPU layers: --fit leaves some on the CPU, which is slow ({why})"]

    @functools.cached_property
    def _keys(self) -> list[str]:
        keys = self.typed.get("api_key", "").split(",")
        if path := self.typed.get("api_key_file"):
            with contextlib.suppress(OSError, ValueError), Path(self.command.cwd, path).open() as f:
                keys += [line for line in f.read(MIB).splitlines() if not line.startswith("#")]
        return list(filter(None, keys))

    def _trained(self) -> int | None:
        with contextlib.suppress(shape.UnknownShape):
            return shape.number(self.model.config, "context_length")
        return None

    def _value_type(self, settings: Settings) -> str | None:
        """The values follow a change of ours to the keys, where flash attention allows it."""
        typed: str | None = self.typed.get("value_dtype")
        ours = settings.kv_dtype != self.typed.get("kv_dtype")
        follows = ours and typed in _PLAIN_CACHES and self.typed.get("flash") not in _OFF
        return settings.kv_dtype if follows else typed

    def _cache_groups(self, settings: Settings) -> list[tuple[float, int | None]]:
        if self.model.shape is None:
            return []
        key, value = gguf_model.head_sizes(self.model.config)
        head = key * _ELEMENT_BYTES.get(settings.kv_dtype or "", 2)
        head += value * _ELEMENT_BYTES.get(self._value_type(settings) or "", 2)
        return [(g.count * g.heads * head, g.window) for g in self.model.shape.attention]

    def _compute_bytes(self, settings: Settings, cells: int) -> float:
        """The logits, or the MLP beside the attention mask. Measured on b9222, per cell and token
        of the batch: 6 bytes with flash attention; without it, 4 and another 4 for each head."""
        model = self.model.shape
        assert model
        per_cell = 4 + 4 * model.heads if self.typed.get("flash") in _OFF else 6
        layer = per_cell * cells + 4 * (3 * model.mlp_width + 4 * model.hidden)
        return settings.batch_tokens * max(layer, 4 * (model.vocab + model.hidden))


def _padded(cells: int) -> int:
    return max(-(-cells // _CELL_STEP), 1) * _CELL_STEP
