"""llama.cpp. It has no fraction, and allocates the KV cache for the whole context at the start.

A change to `context` counts the cells of all slots, as the flag does. `Settings.context` and
`Flags.context` count those of one request.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autolaunch.core.edit import Edit
from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import Changes, Endpoint, Settings
from autolaunch.core.units import GIB, MIB, size
from autolaunch.engines import costs
from autolaunch.engines.adapter import Adapter, Ranks
from autolaunch.engines.flags import Flags
from autolaunch.engines.memory_model import Estimate, MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.models import gguf_model, shape
from autolaunch.models.source import Source

_CELL_STEP = 256
_ELEMENT_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "q8_0": 34 / 32, "q5_1": 24 / 32}
_ELEMENT_BYTES |= {"q5_0": 22 / 32, "q4_1": 20 / 32, "q4_0": 18 / 32, "iq4_nl": 18 / 32}
_PLAIN_CACHES = (None, "f32", "f16", "bf16")
_QUANT_BLOCK = 32
_OFF = ("off", "0", "false", "disabled")
_EVERY_LAYER = 999
_HOST_RUNTIME_BYTES = 128 * MIB  # b9222's threads and buffers, beside what it logs


class LlamacppMemory(MemoryModel):
    cache_follows_context = True

    @property
    def fits_context_itself(self) -> bool:
        # On the host it compares with all the RAM, whatever limit it runs under.
        is_limited = self.device and self.device.limit_bytes
        return self._runs_fit and "context" not in self.workload.arguments.values and not is_limited

    @property
    def places_layers_itself(self) -> bool:
        workload = self.workload
        return self._runs_fit and workload.flags.gpu_layers is None and not workload.on_cpu

    @property
    def _runs_fit(self) -> bool:
        return self.workload.flags.fit not in _OFF and self.workload.flags.split_mode != "tensor"

    def logged_device(self, log: Measurements) -> None:
        return None

    def remedy(self, name: str) -> Changes:
        model = self.workload.model
        if name != "fp8-kv" or self.workload.flags.kv_dtype not in _PLAIN_CACHES or not model.shape:
            return {}
        divides = all(n % _QUANT_BLOCK == 0 for n in gguf_model.head_sizes(model.config))
        return {"kv_dtype": "q8_0"} if divides else {}

    def settings(self, changes: Changes) -> Settings:
        settings = self._settings(
            changes,
            batch_tokens=min(self.default("batch_tokens"), self.workload.flags.logical_batch),
            seqs=self.default("seqs"),
            margin_mib=self.default("margin_mib"),
        )
        given = changes.get("context") or self.workload.arguments.values.get("context")
        if not (cells := given or self.default_context()):
            return replace(settings, context=None)
        each = _padded(_padded(cells) // settings.streams)
        context = min(each, self.context_limit() or each)
        return replace(settings, context=context, cells=each * settings.streams)

    def default_context(self) -> int | None:
        return shape.scaled_length(self.workload.model.config, ["context_length"], 1)

    def context_limit(self) -> int | None:
        flags = self.workload.flags
        return None if flags.overrides or flags.rope_scale else self.default_context()

    def served_context(self, advertised: int | None, log: Measurements) -> int | None:
        return int(log.fitted_context or 0) or None

    def token_bytes(self, settings: Settings) -> float | None:
        return sum(cost for cost, _ in self._cache_groups(settings)) or None

    def request_bytes(self, settings: Settings, context: int) -> float | None:
        if (model := self.workload.model.shape) is None:
            return None
        sharing = settings.seqs // settings.streams
        total = float(model.state_bytes * sharing)
        for cost, window in self._cache_groups(settings):
            slides = not self.workload.flags.full_windows
            kept = _padded(window * sharing + settings.batch_tokens) if window and slides else None
            total += cost * min(context, kept or context)
        return total

    def estimate(self, settings: Settings) -> Estimate | None:
        device, model, flags = self.device, self.workload.model, self.workload.flags
        if not (device and model.shape and model.weights_bytes and settings.cells):
            return None
        each = settings.cells // settings.streams
        cache = (self.request_bytes(settings, each) or 0) * settings.streams
        weights: float = model.weights_bytes
        compute = self._compute_bytes(model.shape, settings, each) * device.count
        runtime: float = _HOST_RUNTIME_BYTES
        if not device.is_cpu:
            layers = model.shape.layers + 1
            placed = min(layers if settings.gpu_layers is None else settings.gpu_layers, layers)
            weights = (weights - model.config["host_bytes"]) * placed / layers
            cache *= min(placed / model.shape.layers, 1)
            card = replace(device, total_bytes=device.total_bytes // device.count)
            runtime = (costs.runtime_bytes(card, 1) + 0.1 * GIB) * device.count
        weights += model.config["projector_bytes"] * (not flags.no_projector)
        # Mapped weights count against no limit on the host, and can be paged out.
        error = runtime + compute / 2 + weights * (1 if device.is_cpu else 0.03)
        return Estimate(
            base_bytes=min(device.free_bytes, device.limit_bytes or math.inf),
            runtime_bytes=runtime,
            weights_bytes=weights,
            inside_bytes=compute,
            outside_bytes=0,
            peak_bytes=compute,
            error_bytes=error if self.understood and not self.workload.opaque else math.inf,
            cache_cap_bytes=cache,
        )

    def own_reductions(self, settings: Settings, log: Measurements) -> list[str]:
        flags = self.workload.flags
        is_meant_for_gpu = flags.gpu_layers or (self.device and not self.device.is_cpu)
        fell_back = log.lost_gpu or (log.on_cpu and is_meant_for_gpu)
        if fell_back and not ADAPTER.asks_for_cpu(self.workload):
            return ["the GPU: llama.cpp found none that it can use, and runs on the CPU"]
        if not self.places_layers_itself or settings.gpu_layers is not None:
            return []
        placed, layers = log.gpu_layers or 0, log.all_layers or 0
        if placed < layers:
            return [f"GPU layers: {placed:.0f} of {layers:.0f}, so the rest run slowly on the CPU"]
        # At its default verbosity it tells only what everything would have needed.
        needed, free = log.projected_bytes or 0, log.device_free_bytes or 0
        least = flags.least_context or self.default("least_context")
        context_was_enough = self.fits_context_itself and (log.fitted_context or 0) > least
        if context_was_enough or not needed or needed + settings.margin_mib * MIB <= free:
            return []
        why = f"{size(needed)} needed, {size(free)} free"
        return [f"GPU layers: --fit leaves some on the CPU, which is slow ({why})"]

    def _cache_groups(self, settings: Settings) -> list[tuple[float, int | None]]:
        model = self.workload.model
        if model.shape is None:
            return []
        key, value = gguf_model.head_sizes(model.config)
        value_type = _value_type(self.workload.flags, settings.kv_dtype)
        head = key * _ELEMENT_BYTES.get(settings.kv_dtype or "", 2)
        head += value * _ELEMENT_BYTES.get(value_type or "", 2)
        return [(g.count * g.heads * head, g.window) for g in model.shape.attention]

    def _compute_bytes(self, model: shape.Shape, settings: Settings, cells: int) -> float:
        """The compute buffer holds the logits, or else the MLP beside the attention mask."""
        # Measured on b9222, per cell and token of the batch.
        per_cell = 4 + 4 * model.heads if self.workload.flags.flash in _OFF else 6
        layer = per_cell * cells + 4 * (3 * model.mlp_width + 4 * model.hidden)
        return settings.batch_tokens * max(layer, 4 * (model.vocab + model.hidden))


class LlamacppAdapter(Adapter):
    memory_model = LlamacppMemory
    reads_gguf = True
    loses_last_lines = True

    def flags(self, workload: Workload) -> Flags:
        values = dict(workload.arguments.values)
        if repository := values.get("repository"):
            values["model"] = repository
        if values.get("seqs", 0) <= 0:
            values.pop("seqs", None)
        layers = str(values.pop("gpu_layers", "auto"))
        if layers not in ("auto", "-1"):
            values["gpu_layers"] = int(layers) if re.fullmatch(r"\d{1,9}", layers) else _EVERY_LAYER
        values["split_pool"] = "seqs" in values and not values.get("shared_pool")
        if cells := values.pop("context", None):
            values["context"] = cells // (values["seqs"] if values["split_pool"] else 1) or 1
        return Flags.of(values)

    def ranks(self, workload: Workload) -> Ranks:
        flags, main = workload.flags, workload.flags.main_gpu
        named = re.findall(r"(?:CUDA|ROCm)(\d{1,4})\b", flags.devices or "")
        positions = tuple(map(int, named)) or None
        if flags.split_mode == "none":
            positions = positions[main : main + 1] if positions else (main,)
        return Ranks(len(positions or [0]), positions, remote=bool(flags.rpc), spreads=True)

    def asks_for_cpu(self, workload: Workload) -> bool:
        return workload.flags.devices == "none" or workload.flags.gpu_layers == 0

    def needs_local_gpus(self, workload: Workload, found: int) -> bool:
        return False

    def api_keys(self, workload: Workload) -> Sequence[str]:
        in_flag = ",".join(super().api_keys(workload)).split(",")
        return [key for key in (*in_flag, *workload.keys_in_file) if key]

    def endpoint(self, workload: Workload) -> Endpoint:
        flags, command, endpoint = workload.flags, workload.command, super().endpoint(workload)
        endpoint = endpoint._replace(
            host=endpoint.host.partition(",")[0].strip("[] "),
            prefix=flags.prefix,
            shares_port=workload.given("--reuse-port") is not None
            or command.env.get("LLAMA_ARG_REUSE_PORT", "0").lower() not in _OFF,
        )
        if endpoint.host.endswith(".sock"):
            endpoint = endpoint._replace(socket_path=str(Path(command.cwd, endpoint.host)))
        loads_a_model = flags.model or flags.model_url or flags.docker_model
        if not loads_a_model or flags.sleeps_after_s > 0:
            return endpoint._replace(interface="health")
        if flags.rerank:
            return endpoint._replace(interface="rerank")
        return endpoint._replace(interface="embeddings") if flags.embedding else endpoint

    def model_source(self, workload: Workload) -> Source | None:
        flags, cwd, env = workload.flags, workload.command.cwd, workload.command.env
        if not flags.repository:
            return Source(flags.model, cwd, env, gguf="") if flags.model else None
        name, _, quant = flags.repository.partition(":")
        return Source(name, cwd, env, cache=env.get("LLAMA_CACHE"), gguf=flags.file or quant)

    def draft_source(self, workload: Workload) -> None:
        return None

    def command_edits(self, workload: Workload, edits: Sequence[Edit]) -> Sequence[Edit]:
        flags, more = workload.flags, []
        changes = {edit.target: edit.new for edit in edits if edit.action == "set"}
        value_type = _value_type(flags, changes.get("kv_dtype", flags.kv_dtype))
        if value_type != flags.value_dtype:
            more.append(Edit.set("value_dtype", value_type))
        is_split = changes.get("split_pool", flags.split_pool)
        if "seqs" in changes and not (is_split or flags.shared_pool):
            more.append(Edit.set("shared_pool", True))  # or the slots would divide the context
        return [*edits, *more]


ADAPTER = LlamacppAdapter()


def _value_type(flags: Flags, key_type: str | None) -> str | None:
    """The values follow a change of ours to the keys' type, where flash attention allows it."""
    follows = flags.value_dtype in _PLAIN_CACHES and flags.flash not in _OFF
    return key_type if key_type != flags.kv_dtype and follows else flags.value_dtype


def _padded(cells: int) -> int:
    return max(-(-cells // _CELL_STEP), 1) * _CELL_STEP
