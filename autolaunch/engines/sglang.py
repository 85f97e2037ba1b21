"""SGLang. Its fraction is a share of the free memory, and pays only for weights and KV cache."""

import functools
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
_HOPPER = (9, 0)
_MXFP4_AS_BFLOAT16 = 64 / 17
_AITER_LATENT_HEADS = (16, 128)
_WINDOW_RATIO, _COMPRESSED_WINDOW_RATIO = 0.8, 0.1
_COMPRESSED_SEQS = 256
# For its index, DeepSeek-V4 keeps 8 unfinished entries for each page of 256 tokens in the window.
_UNFINISHED_SHARE = 8 / 256
_DRAFT_TOKENS = 4
_MEDIA_CACHE_BYTES = 100 * MIB
# On unified memory its own processes are loaded before it measures what is free.
_PROCESS_BYTES = 4 * GIB
_SIZES_AFTER_CAPTURE = "SGLANG_ENABLE_POST_CAPTURE_KV_SIZING"


class SglangMemory(MemoryModel):
    refuses_long_context = False

    @property
    def chooses_fp8_cache(self) -> bool:
        # It does for sparse attention from Blackwell on, and on the newest of AMD's cards.
        is_older = self.device and (self.device.capability or _BLACKWELL) < _BLACKWELL
        model = self.workload.model.shape
        is_sparse = model and model.attention[0].latent and model.attention[0].index_width
        return bool(is_sparse and not is_older) or super().chooses_fp8_cache

    @property
    def batch_ranks(self) -> int:
        flags = self.workload.flags
        return flags.attention_dp or (flags.dp if flags.dp_attention else 1)

    @property
    def mxfp4_growth(self) -> float:
        """Before Hopper, gpt-oss's experts become bfloat16 unless the command names a kernel."""
        model, flags = self.workload.model, self.workload.flags
        is_older = self.device and (self.device.capability or _HOPPER) < _HOPPER
        if is_older and model.format == "mxfp4" and flags.moe_backend in (None, "auto", "triton"):
            return _MXFP4_AS_BFLOAT16
        return 1

    def fraction_scale(self, settings: Settings) -> float:
        workload = self.workload
        if (
            not self._uses_aiter
            or (settings.context or math.inf) <= _AITER_LONGEST_UNSCALED_CONTEXT
        ):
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
        model = self.workload.model.shape
        is_compressed = model and model.is_compressed
        seqs = _COMPRESSED_SEQS if is_compressed else self.default("seqs") * self.batch_ranks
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
        device, flags = self.device, self.workload.flags
        if device is None:
            return None
        weights, scale = self.weights(settings), self.fraction_scale(settings)
        runtime = costs.runtime_bytes(device, self.tp * self.pp) + _PROCESS_BYTES * device.unified
        base = max(device.free_bytes - runtime, 1) * scale
        peak = costs.prefill_bytes(self, settings)
        graphs = costs.graph_bytes(self, settings) * 2 + self._prefill_graph_bytes(settings)
        request_table = 4 * settings.seqs / self.batch_ranks * max(settings.context or 0, 0)
        is_shared = self._slot_bytes and self._fixed_slots(settings) is None
        state_ratio = max(flags.state_ratio, 0) if is_shared else 0
        cap = flags.pool_tokens and self.request_bytes(settings, flags.pool_tokens)
        fills_card = self.understood and scale == 1 and not (flags.pool_tokens or device.is_cpu)
        return Estimate(
            base_bytes=base,
            runtime_bytes=runtime,
            weights_bytes=weights.total if weights else None,
            inside_bytes=self._reserved_bytes(settings),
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
        cached, flags = self.cached(settings), self.workload.flags
        is_compressed = self.workload.model.shape.is_compressed
        is_mixed = len({one.window is None for one in cached}) > 1 and not flags.no_hybrid_cache
        ratio = flags.window_ratio or (_COMPRESSED_WINDOW_RATIO if is_compressed else _WINDOW_RATIO)
        in_windows = sum(one.token_bytes for one in cached if one.window)
        for one in cached:
            if one.source.compression > 1 and one.index_bytes:
                width = one.source.width + one.source.index_width
                in_windows += one.layers * _UNFINISHED_SHARE * 4 * width * 4  # four, in float32
        in_full = sum(one.token_bytes for one in cached if not one.window)
        return context * (in_full + in_windows * (ratio if is_mixed else 1))

    def seqs_limit(self, settings: Settings, cache_bytes: float) -> int | None:
        if not self._slot_bytes:
            return None
        if (slots := self._fixed_slots(settings)) is not None:
            return slots // self._request_slots
        state_bytes = cache_bytes * max(self.workload.flags.state_ratio, 0)
        slots = max(int(state_bytes // self._slot_bytes) - 1, 0)
        return slots // (self._request_slots + self._draft_slots)

    def measured_cache_bytes(self, settings: Settings, log: Measurements) -> float | None:
        if not settings.fraction or log.base_bytes is None or log.loaded_free_bytes is None:
            return None
        estimate = self.estimate(settings)
        fraction = settings.fraction * self.fraction_scale(settings)
        left = log.loaded_free_bytes - log.base_bytes * (1 - fraction)
        return (left - estimate.inside_bytes) * estimate.cache_share if estimate else left

    @functools.cached_property
    def _uses_aiter(self) -> bool:
        """It is the default on AMD's cards, but for MLA only with some numbers of heads."""
        workload, model = self.workload, self.workload.model.shape
        if workload.uses_aiter or workload.flags.attention_backend:
            return workload.uses_aiter or workload.flags.attention_backend == "aiter"
        if not (self.on_amd and model):
            return False
        first = model.attention[0]
        fits_kernel = not first.latent or model.heads // self.tp in _AITER_LATENT_HEADS
        return fits_kernel and not first.index_width

    @property
    def _slot_bytes(self) -> float:
        """One slot holds one sequence's recurrent state, in float32 unless something names less."""
        if (model := self.workload.model.shape) is None:
            return 0
        dtype = self.workload.flags.state_dtype or model.state.recurrent_dtype or "float32"
        return model.state.layers * model.state.layer_bytes(dtype) / self.head_ranks / self.pp

    @property
    def _request_slots(self) -> int:
        """The radix cache reckons three slots for each request, and five with its extra buffer."""
        flags = self.workload.flags
        if flags.no_prefix_caching:
            return 1
        is_default = flags.state_strategy in (None, "auto") and not self.on_amd
        by_default = is_default and self.workload.has("extra_state_buffer")
        return 5 if by_default or flags.state_strategy == "extra_buffer" else 3

    @property
    def _draft_slots(self) -> int:
        flags = self.workload.flags
        is_kept = flags.speculative and not flags.replays_state
        return flags.draft_tokens or _DRAFT_TOKENS if is_kept else 0

    def _fixed_slots(self, settings: Settings) -> int | None:
        """Returns None where the state takes a share of the KV cache's memory."""
        flags = self.workload.flags
        is_capped = flags.seqs or flags.speculative or settings.seqs < self.default("seqs")
        slots = flags.state_slots or (settings.seqs if flags.no_prefix_caching and is_capped else 0)
        return max(slots // self.batch_ranks, 1) if slots else None

    def _reserved_bytes(self, settings: Settings) -> float:
        """Returns what the fraction pays for before the KV cache is sized."""
        model, seqs = self.workload.model, settings.seqs // self.batch_ranks
        total = float(_MEDIA_CACHE_BYTES * model.multimodal)
        if self._slot_bytes and (slots := self._fixed_slots(settings)):
            requests = min(seqs, slots // self._request_slots)
            total += (slots + requests * self._draft_slots) * self._slot_bytes
        for one in model.shape.attention if model.shape else ():
            if one.compression > 1 and not one.index_width:  # a key and a score, in float32
                total += seqs * one.count / self.pp * one.compression * 2 * one.width * 4
        return total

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
            return endpoint._replace(interface="health")
        return endpoint._replace(interface="embeddings") if flags.embedding else endpoint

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
