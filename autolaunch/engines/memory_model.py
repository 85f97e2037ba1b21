"""The arithmetic by which an engine divides a device's memory."""

import abc
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from autolaunch.core import versions
from autolaunch.core.hardware import Device, Placement
from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import AUTO, Changes, Settings
from autolaunch.engines import arguments, cached_layers, costs, resident, understanding
from autolaunch.engines.workload import Workload

_SCALED_FORMATS = re.compile(r"(?i)fp8|modelopt|compressed.tensors|quark")
_FP8_WEIGHTS_CAPABILITY, _FP8_CACHE_CAPABILITY = (8, 9), (8, 0)
_AMD_WITH_FP8 = re.compile(r"MI[3-9]\d\d")
_AMD = re.compile(r"AMD|Radeon|\bMI\d")
_WITHOUT_A_DRAFT = re.compile(r"(?i)ngram|suffix")


class Estimate(NamedTuple):
    """One device's memory. The engine's budget is `fixed_bytes + fraction * base_bytes`."""

    base_bytes: float
    runtime_bytes: float
    """The CUDA context and NCCL, which exist before the engine measures anything."""
    weights_bytes: float | None
    inside_bytes: float
    """What the budget pays for, besides the weights and the KV cache."""
    outside_bytes: float
    """What has to fit beside the budget."""
    peak_bytes: float
    error_bytes: float
    """How far the KV cache may be from this estimate, in either direction."""
    fixed_bytes: float = 0
    cache_share: float = 1
    """The part of the rest of the budget that becomes KV cache."""
    cache_cap_bytes: float = float("inf")
    highest_fraction: float = 1
    """Above this fraction the attempt fails, even on optimistic estimates."""
    full_fraction: float = 1
    """Above this fraction the engine takes no more memory."""

    @property
    def spent_bytes(self) -> float:
        return (self.weights_bytes or 0) + self.inside_bytes

    def budget_bytes(self, fraction: float) -> float:
        return self.fixed_bytes + fraction * self.base_bytes

    def fraction_of(self, budget_bytes: float) -> float:
        return (budget_bytes - self.fixed_bytes) / self.base_bytes

    def cache_bytes(self, fraction: float) -> float:
        budget_bytes = self.budget_bytes(min(fraction, self.full_fraction))
        return (budget_bytes - self.spent_bytes) * self.cache_share


@dataclass(frozen=True)
class MemoryModel(abc.ABC):
    workload: Workload
    placement: Placement
    guessing: bool = False
    """Estimates are made as if the command were understood."""

    refuses_long_context: ClassVar[bool] = True
    """If not, the engine also starts with a KV cache that is smaller than its context."""
    cache_follows_context: ClassVar[bool] = False
    """The KV cache is as large as the context, and no fraction sizes it."""

    @abc.abstractmethod
    def settings(self, changes: Changes) -> Settings:
        """Returns what the engine runs with, given the command and these changes to it."""

    @abc.abstractmethod
    def estimate(self, settings: Settings) -> Estimate | None: ...

    @abc.abstractmethod
    def default_context(self) -> int | None: ...

    def context_limit(self) -> int | None:
        """Returns the length above which the engine is certain to refuse."""
        return None

    @property
    def device(self) -> Device | None:
        return self.placement.device

    @property
    def tp(self) -> int:
        return self.placement.tensor_parallel

    @property
    def pp(self) -> int:
        return self.placement.pipeline_parallel

    @property
    def batch_ranks(self) -> int:
        """The engine divides its batch and its sequences among this many ranks."""
        return 1

    @property
    def head_ranks(self) -> int:
        """The engine divides the attention heads among this many ranks."""
        return max(1, self.tp // self.batch_ranks)

    @property
    def expert_ranks(self) -> int:
        """The engine divides the experts among this many ranks."""
        return self.tp

    @property
    def cache_ranks(self) -> int:
        """The engine divides each request's tokens among this many ranks."""
        return 1

    @property
    def mxfp4_growth(self) -> float:
        """Experts in MXFP4 take this many times their size in the files."""
        return 1

    @property
    def graph_mib(self) -> float:
        """A CUDA graph takes this much for each layer."""
        return costs.CAPTURED_GRAPH_MIB

    @property
    def index_dtype(self) -> str | None:
        """The type of sparse attention's index, where the command sets it."""
        return None

    @functools.cached_property
    def on_amd(self) -> bool:
        return bool(self.device and _AMD.search(self.device.name))

    @functools.cached_property
    def loads_predictor(self) -> bool:
        method = self.workload.flags.speculative
        return bool(method and not self.workload.draft and not _WITHOUT_A_DRAFT.search(method))

    @functools.cached_property
    def loads_encoder(self) -> bool:
        limits = arguments.as_object(self.workload.flags.media)
        return not (
            self.workload.flags.text_only or ("image" in limits and not any(limits.values()))
        )

    @functools.cached_property
    def knows_family(self) -> bool:
        return not self.not_understood or understanding.unknown_family(self.workload) is None

    @property
    def chooses_fp8_cache(self) -> bool:
        """The engine takes FP8 for a KV cache whose type is left at `auto`."""
        model = self.workload.model
        quantization = arguments.as_object(model.config.get("quantization_config"))
        named = quantization.get("kv_cache_scheme") or quantization.get("kv_cache_quant_algo")
        return bool(named or model.names_fp8_cache or (model.shape and model.shape.is_compressed))

    @property
    def sizes_cache_last(self) -> bool:
        """The KV cache takes what warm-up and capture leave, so the fraction cannot help them."""
        return False

    @property
    def fits_context_itself(self) -> bool:
        return False

    @property
    def places_layers_itself(self) -> bool:
        """The engine leaves on the CPU whatever does not fit the GPU."""
        return False

    @functools.cached_property
    def not_understood(self) -> tuple[str, ...]:
        return (*self.workload.not_understood, *filter(None, [self.placement.uncertain]))

    @property
    def understood(self) -> bool:
        return self.guessing or not self.not_understood

    def on(self, device: Device | None) -> "MemoryModel":
        return replace(self, placement=self.placement._replace(device=device))

    def default(self, key: str) -> Any:
        profile, device = self.workload.profile, self.device
        return profile.default(
            key,
            self.workload.version or versions.parse(profile.data.get("newest")),
            card=device.name if device else "",
            total_bytes=device.total_bytes if device else 0,
            cpu=self.workload.on_cpu,
            tp=self.tp,
        )

    def logged_device(self, log: Measurements) -> Device | None:
        """Returns the GPU as the log describes it."""
        if not (total := log.total_bytes or log.base_bytes):
            return None
        runtime = costs.runtime_bytes(Device("GPU", int(total), int(total)), self.tp * self.pp)
        free = (log.free_bytes or log.base_bytes or total) + runtime
        total = log.total_bytes or total + runtime
        return Device("GPU", int(total), int(min(free, total)))

    def fraction_scale(self, settings: Settings) -> float:
        """Returns what the engine multiplies its fraction by, before it uses it."""
        return 1

    def as_flag(self, key: str, logged: float, settings: Settings) -> float:
        """Returns the flag's value that makes the engine log this one."""
        return logged * self.batch_ranks if key in ("batch_tokens", "seqs") else logged

    def useful_seqs(self, settings: Settings, cache_tokens: int) -> int:
        """Returns fewer sequences, where a small KV cache leaves some idle that cost memory."""
        return settings.seqs

    def remedy(self, name: str) -> Changes:
        """Returns the changes that `--allow NAME` stands for, or none if it does not apply here."""
        flags, model = self.workload.flags, self.workload.model
        capability = (self.device and self.device.capability) or (0, 0)
        if self.device and _AMD_WITH_FP8.search(self.device.name):
            capability = _FP8_WEIGHTS_CAPABILITY
        plain_cache = flags.kv_dtype in (None, "auto", "bf16", "bfloat16", "float16")
        if name == "fp8-kv" and plain_cache and capability >= _FP8_CACHE_CAPABILITY:
            if costs.cache_element_bytes(self, self.settings({})) > 1:
                # vLLM rejects e5m2 for a checkpoint whose format can hold scales for the cache.
                scaled = _SCALED_FORMATS.search(str(model.config.get("quantization_config")))
                e4m3 = capability >= _FP8_WEIGHTS_CAPABILITY or scaled
                return {"kv_dtype": "fp8_e4m3" if e4m3 else "fp8_e5m2"}
        elif name == "fp8-weights" and capability >= _FP8_WEIGHTS_CAPABILITY:
            if model.config and not model.quantized and flags.quantization is None:
                return {"quantization": "fp8"}
        elif name == "fewer-media" and model.multimodal and flags.media is None:
            return {"media": '{"image":1,"video":0}'}
        return {}

    def own_reductions(self, settings: Settings, log: Measurements) -> list[str]:
        """Returns what the engine has reduced by itself, in words."""
        return []

    def token_bytes(self, settings: Settings) -> float | None:
        """Returns the KV cache that one token takes on one device."""
        if (shape := self.workload.model.shape) is None:
            return None
        # Compressed attention has a short window in every layer, which would outweigh the rest.
        kept = (one for one in self.cached(settings) if not (shape.is_compressed and one.window))
        return sum(one.token_bytes for one in kept) / self.cache_ranks

    def request_bytes(self, settings: Settings, context: int) -> float | None:
        token_bytes = self.token_bytes(settings)
        return token_bytes and token_bytes * context

    def logged_tokens(self, settings: Settings, cache_bytes: float, context: int) -> int:
        """Returns the size in tokens that the engine logs for this KV cache, at this context."""
        return int(cache_bytes * context / (self.request_bytes(settings, context) or math.inf))

    def seqs_limit(self, settings: Settings, cache_bytes: float) -> int | None:
        """Returns how many sequences a hybrid model has recurrent state for."""
        return None

    def refuses_seqs(self, settings: Settings, cache_bytes: float) -> bool:
        """Returns whether the engine fails over that limit. Otherwise it runs fewer requests."""
        return False

    def decode_step_bytes(self, settings: Settings, requests: int, tokens: int) -> float | None:
        """Returns what one GPU reads to add a token to each of these requests.

        The tokens are taken to choose their experts evenly and independently.
        """
        shape, weights = self.workload.model.shape, self.weights(settings)
        if not (shape and weights):
            return None
        routed = shape.experts
        batch = requests * self.expert_ranks / self.head_ranks
        idle = (1 - routed.active / routed.total) ** batch if routed.total else 0
        cache = sum(one.read_bytes(tokens) for one in self.cached(settings)) / self.cache_ranks
        state = shape.state_bytes / self.head_ranks / self.pp
        return weights.dense + weights.experts * (1 - idle) + requests * (cache + state)

    def cached(self, settings: Settings) -> list[cached_layers.Cached]:
        if settings.kv_dtype not in self._cached:
            self._cached[settings.kv_dtype] = cached_layers.of(self, settings)
        return self._cached[settings.kv_dtype]

    @functools.cached_property
    def _cached(self) -> dict[str | None, list[cached_layers.Cached]]:
        """The search for the longest context asks for these thirty times."""
        return {}

    def weights(self, settings: Settings) -> resident.Weights | None:
        return resident.weights(self, settings.quantization)

    def measured_cache_bytes(self, settings: Settings, log: Measurements) -> float | None:
        return settings.pool_bytes or log.pool_bytes

    def served_context(self, advertised: int | None, log: Measurements) -> int | None:
        """Returns the smaller of the advertised length and what the KV cache holds."""
        held = None if self.refuses_long_context else log.pool_tokens
        lengths = (log.fitted_context, advertised or log.context, held)
        return min((int(length) for length in lengths if length), default=None)

    def _states_one_length(self, keys: Sequence[str]) -> bool:
        """The engine may read another length from a config that has code or two lengths."""
        config = self.workload.model.config
        lengths = {str(config[key]) for key in keys if config.get(key)}
        return "auto_map" not in config and len(lengths) == 1

    def _settings(self, changes: Changes, **defaults: Any) -> Settings:
        given = self.workload.flags.settings()
        if given.get("context") == AUTO and not self.refuses_long_context:
            del given["context"]
        return Settings(**{**defaults, **given, **changes})
