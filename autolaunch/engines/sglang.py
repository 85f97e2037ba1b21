"""SGLang. Its fraction is a share of the free memory, and pays only for weights and KV cache."""

import math
from dataclasses import replace

from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import Changes, Endpoint, Settings
from autolaunch.core.units import GIB, MIB
from autolaunch.engines import arguments, costs
from autolaunch.engines.adapter import Adapter, Ranks
from autolaunch.engines.memory_model import Estimate, MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.models import shape

_LENGTH_KEYS = (
    *("max_sequence_length", "seq_length", "max_seq_len"),
    *("model_max_length", "max_position_embeddings"),
)
_PREFILL_GRAPH_BUCKETS = {2048: 42, 4096: 50, 8192: 58}
_WORKSPACE_BYTES = 384 * MIB  # FlashInfer's, as SGLang allocates it
# For a long context, the aiter back end keeps its workspace outside the fraction.
_AITER_SCALE, _AITER_LONGEST_UNSCALED_CONTEXT = 0.85, 8192
_BLACKWELL = (10, 0)
_UNCHUNKED_TOKENS = 16384  # --max-prefill-tokens
_SHORT_REQUEST_TOKENS = _FEWEST_REQUEST_SLOTS = 256
_SIZES_AFTER_CAPTURE = "SGLANG_ENABLE_POST_CAPTURE_KV_SIZING"


class SglangMemory(MemoryModel):
    refuses_long_context = False

    @property
    def chooses_fp8_cache(self) -> bool:
        # It does for sparse attention from Blackwell on, and on the newest of AMD's cards.
        is_older = self.device and (self.device.capability or _BLACKWELL) < _BLACKWELL
        is_sparse = self.workload.model.config.get("index_head_dim")
        return bool(is_sparse and not is_older) or super().chooses_fp8_cache

    @property
    def batch_ranks(self) -> int:
        flags = self.workload.flags
        return flags.attention_dp or (flags.dp if flags.dp_attention else 1)

    def fraction_scale(self, settings: Settings) -> float:
        workload = self.workload
        uses_aiter = workload.uses_aiter or workload.given("--attention-backend") == ("aiter",)
        if not uses_aiter or (settings.context or math.inf) <= _AITER_LONGEST_UNSCALED_CONTEXT:
            return 1
        is_set = workload.flags.fraction or settings.fraction != self.settings({}).fraction
        is_honoured = workload.command.is_on("SGLANG_AITER_HONOR_EXPLICIT_MEM_FRACTION")
        return 1 if is_set and is_honoured else _AITER_SCALE

    def as_flag(self, key: str, logged: float, settings: Settings) -> float:
        if key == "fraction" and self.workload.has("logs_scaled_fraction"):
            return min(round(logged / self.fraction_scale(settings), 4), 1)
        return super().as_flag(key, logged, settings)

    def useful_seqs(self, settings: Settings, cache_tokens: int) -> int:
        """Each request slot costs a row as wide as the context: 1 GiB in all at 131,072 tokens."""
        if self.batch_ranks > 1 or self.workload.flags.seqs:
            return settings.seqs
        fillable = 1 << (cache_tokens // _SHORT_REQUEST_TOKENS).bit_length()
        return min(max(_FEWEST_REQUEST_SLOTS, fillable), settings.seqs)

    def settings(self, changes: Changes) -> Settings:
        flags = self.workload.flags
        seqs = self.default("seqs") * self.batch_ranks
        settings = self._settings(
            changes,
            context=self.default_context(),
            batch_tokens=self.default("batch_tokens"),
            seqs=self.default("speculative_seqs") if flags.speculative else seqs,
            graph_size=self.default("graph_size"),
            eager=flags.decode_graphs == "disabled",
        )
        given = {**flags.settings(), **changes}
        if "seqs" in given and "graph_size" not in given:
            size = max(settings.seqs // self.batch_ranks, 1)
            if not self.workload.has("graphs_rise_with_seqs"):
                size = min(size, settings.graph_size)
            settings = replace(settings, graph_size=size)
        if settings.batch_tokens < 0:
            settings = replace(settings, batch_tokens=_UNCHUNKED_TOKENS)
        if settings.fraction is None:
            settings = replace(settings, fraction=self._automatic_fraction(settings))
        return settings

    def default_context(self) -> int | None:
        config = self.workload.model.config
        rope = arguments.as_object(config.get("rope_scaling") or config.get("rope_parameters"))
        factor = rope.get("factor") or 1
        if "original_max_position_embeddings" in rope or rope.get("rope_type") == "llama3":
            factor = 1
        return shape.scaled_length(config, _LENGTH_KEYS, factor)

    def context_limit(self) -> int | None:
        workload = self.workload
        refuses = workload.profile.has("refuses_longer_context", workload.version)
        refuses &= not workload.command.is_on("SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN")
        return self.default_context() if refuses and self._states_one_length(_LENGTH_KEYS) else None

    def estimate(self, settings: Settings) -> Estimate | None:
        device, model, flags = self.device, self.workload.model.shape, self.workload.flags
        if device is None:
            return None
        weights, scale = costs.weights_bytes(self, settings), self.fraction_scale(settings)
        runtime = costs.runtime_bytes(device, self.tp * self.pp)
        base = max(device.free_bytes - runtime, 1) * scale
        peak = costs.prefill_bytes(self, settings)
        graphs = costs.graph_bytes(self, settings) * 2 + self._prefill_graph_bytes(settings)
        request_table = 4 * settings.seqs / self.batch_ranks * max(settings.context or 0, 0)
        state_bytes = model.state_bytes if model else 0
        state_ratio = max(flags.state_ratio, 0) if state_bytes and not flags.state_slots else 0
        cap = flags.pool_tokens and self.request_bytes(settings, flags.pool_tokens)
        fills_card = self.understood and scale == 1 and not (flags.pool_tokens or device.is_cpu)
        return Estimate(
            base_bytes=base,
            runtime_bytes=runtime,
            weights_bytes=weights,
            inside_bytes=(flags.state_slots or 0) * state_bytes / self.head_ranks,
            outside_bytes=peak + graphs + request_table + _WORKSPACE_BYTES,
            peak_bytes=peak,
            error_bytes=costs.error_bytes(self, weights, runtime),
            cache_share=1 / (1 + state_ratio),
            cache_cap_bytes=cap or math.inf,
            highest_fraction=1 - _WORKSPACE_BYTES / base if fills_card else 1,
        )

    def request_bytes(self, settings: Settings, context: int) -> float | None:
        if self.workload.model.shape is None:
            return None
        groups, flags = costs.cache_groups(self, settings), self.workload.flags
        is_mixed = len({window is None for _, window in groups}) > 1
        ratio = flags.window_ratio if is_mixed and not flags.no_hybrid_cache else 1
        return context * float(sum(cost * (ratio if window else 1) for cost, window in groups))

    def measured_cache_bytes(self, settings: Settings, log: Measurements) -> float | None:
        if not settings.fraction or log.base_bytes is None or log.loaded_free_bytes is None:
            return None
        estimate = self.estimate(settings)
        fraction = settings.fraction * self.fraction_scale(settings)
        left = log.loaded_free_bytes - log.base_bytes * (1 - fraction)
        return (left - estimate.inside_bytes) * estimate.cache_share if estimate else left

    def _automatic_fraction(self, settings: Settings) -> float | None:
        if self.device is None:
            return None
        total, ranks = self.device.total_bytes, self.tp * self.pp
        if self.workload.has("reserve_follows_sizes"):
            mib = 512 + 1.5 * max(settings.batch_tokens, 2048) + 2 * settings.graph_size
            if self.batch_ranks > 1:
                per_size = 4.5 if settings.graph_size > 300 else 3
                mib += per_size * settings.graph_size * self.batch_ranks
            reserve = (mib + 128 * ranks) * MIB + self._prefill_graph_bytes(settings)
            reserve = max(reserve, 10 * GIB * (total > 60 * GIB))
        elif total < 35 * GIB:
            reserve = (2.8 + ranks / 10) * GIB
        elif total < 160 * GIB:
            reserve = ((9.5 if total < 90 * GIB else 12) + ranks / 2) * GIB
        else:
            reserve = 32 * GIB
        # It divides by nvidia-smi's total, which holds the driver's reserve of about 0.5 GiB.
        fraction = 1 - reserve / (total + 0.5 * GIB)
        return max(round(fraction * (0.95 if self.workload.model.multimodal else 1), 3), 0.01)

    def _prefill_graph_bytes(self, settings: Settings) -> float:
        workload, flags, model = self.workload, self.workload.flags, self.workload.model.shape
        is_off = settings.eager or flags.no_prefill_graphs or flags.prefill_graphs == "disabled"
        if is_off or workload.on_cpu or not workload.has("prefill_graphs"):
            return 0
        if model and model.attention[0].latent:
            return 1536 * MIB
        fitting = (n for size, n in _PREFILL_GRAPH_BUCKETS.items() if settings.batch_tokens <= size)
        return 8 * MIB * next(fitting, 74)


class SglangAdapter(Adapter):
    memory_model = SglangMemory

    def ranks(self, workload: Workload) -> Ranks:
        flags, first, step = workload.flags, workload.flags.first_gpu, workload.flags.gpu_step
        replicas = 1 if flags.dp_attention else flags.dp
        gpus = max(1, flags.tp * flags.pp * replicas // flags.nodes)
        positions = tuple(range(first, first + min(gpus, 4096) * step, step))
        return Ranks(gpus, positions, flags.nodes > 1 and not flags.ray, bool(flags.ray))

    def asks_for_cpu(self, workload: Workload) -> bool:
        uses_cpu_engine = workload.command.env.get("SGLANG_USE_CPU_ENGINE") == "1"
        return uses_cpu_engine or super().asks_for_cpu(workload)

    def runs_a_recipe(self, workload: Workload) -> bool:
        words = workload.command.argv[workload.command.start - 1 :]
        is_bare = len(words) == 2 and words[0] == "serve" and not words[1].startswith("-")
        return is_bare and workload.has("cookbook") and not workload.recipe_is_written_out

    def endpoint(self, workload: Workload) -> Endpoint:
        endpoint, flags = super().endpoint(workload), workload.flags
        if endpoint.interface != "completions":
            return endpoint
        if flags.node_rank or flags.role not in (None, "null"):
            return replace(endpoint, interface="health")
        return replace(endpoint, interface="embeddings") if flags.embedding else endpoint

    def opaque(self, workload: Workload) -> str | None:
        if self.runs_a_recipe(workload):
            return "the recipe that a bare `sglang serve MODEL` may run"
        if workload.command.is_on(_SIZES_AFTER_CAPTURE):
            return _SIZES_AFTER_CAPTURE
        return super().opaque(workload)

    def pinned(self, workload: Workload) -> set[str]:
        return {"context"} if workload.flags.truncates else set()

    def can_write(self, workload: Workload, key: str) -> bool:
        # A chunk size of -1 turns chunking off, which rerankers and some models need.
        is_unchunked = key == "batch_tokens" and (workload.flags.batch_tokens or 0) < 0
        return super().can_write(workload, key) and not is_unchunked


ADAPTER = SglangAdapter()
