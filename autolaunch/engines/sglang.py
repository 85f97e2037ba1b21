"""SGLang's arithmetic: its fraction is a share of what is free, for weights and pool only."""

import math
from collections.abc import Mapping
from dataclasses import replace

from autolaunch.core.settings import Endpoint, Estimate, Settings, Values
from autolaunch.core.units import GIB, MIB
from autolaunch.engines import arguments, costs
from autolaunch.engines.engine import Engine, Placement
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


class Sglang(Engine):
    refuses_long_context = False

    @property
    def on_cpu(self) -> bool:
        return super().on_cpu or self.command.env.get("SGLANG_USE_CPU_ENGINE") == "1"

    @property
    def head_ranks(self) -> int:
        return max(1, self.tp // self.batch_ranks)

    @property
    def chooses_fp8_cache(self) -> bool:
        # It does for sparse attention from Blackwell on, and on the newest of AMD's cards.
        is_older = self.device and (self.device.capability or _BLACKWELL) < _BLACKWELL
        is_sparse = self.model.config.get("index_head_dim")
        return bool(is_sparse and not is_older) or super().chooses_fp8_cache

    @property
    def runs_a_recipe(self) -> bool:
        words = self.command.argv[self.command.start - 1 :]
        is_bare = len(words) == 2 and words[0] == "serve" and not words[1].startswith("-")
        return is_bare and self.has("cookbook") and "no_recipe" not in self.assumed

    @property
    def batch_ranks(self) -> int:
        """With DP attention."""
        typed = self.typed
        return int(
            typed.get("attention_dp", typed.get("dp", 1) if typed.get("dp_attention") else 1)
        )

    def placement(self) -> Placement:
        typed = self.typed
        nodes, first, step = (
            typed.get("nodes", 1),
            typed.get("first_gpu", 0),
            typed.get("gpu_step", 1),
        )
        replicas = 1 if typed.get("dp_attention") else typed.get("dp", 1)
        gpus = max(1, self.tp * self.pp * replicas // nodes)
        ray = bool(typed.get("ray"))
        positions = tuple(range(first, first + min(gpus, 4096) * step, step))
        return Placement(gpus, positions, None, nodes > 1 and not ray, ray)

    def endpoint(self) -> Endpoint:
        endpoint, typed = super().endpoint(), self.typed
        if endpoint.speaks != "completions":
            return endpoint
        if typed.get("node_rank") or typed.get("role", "null") != "null":
            return replace(endpoint, speaks="health")
        return replace(endpoint, speaks="embeddings") if typed.get("embedding") else endpoint

    def pins(self) -> set[str]:
        return {"context"} if self.typed.get("truncates") else set()

    def fraction_scale(self, settings: Settings) -> float:
        named = self.arguments.others.get("--attention-backend") == ["aiter"]
        is_long = (settings.context or math.inf) > _AITER_LONGEST_UNSCALED_CONTEXT
        if not (is_long and (named or "aiter" in self.typed)):
            return 1
        variable = self.command.env.get("SGLANG_AITER_HONOR_EXPLICIT_MEM_FRACTION", "0")
        is_set = "fraction" in self.typed or settings.fraction != self.settings({}).fraction
        return 1 if is_set and variable.lower() in ("1", "true") else _AITER_SCALE

    def as_flag(self, key: str, logged: float, settings: Settings) -> float:
        if key == "fraction" and self.has("logs_scaled_fraction"):
            return min(round(logged / self.fraction_scale(settings), 4), 1)
        return super().as_flag(key, logged, settings)

    def opaque(self) -> str | None:
        if self.runs_a_recipe:
            return "the recipe that a bare `sglang serve MODEL` may run"
        if self.command.env.get("SGLANG_ENABLE_POST_CAPTURE_KV_SIZING", "0").lower() in (
            "1",
            "true",
        ):
            return "SGLANG_ENABLE_POST_CAPTURE_KV_SIZING"
        return super().opaque()

    def can_write(self, key: str) -> bool:
        # A chunk size of -1 turns chunking off, which rerankers and some models need.
        unchunked = key == "batch_tokens" and self.typed.get("batch_tokens", 1) < 0
        return super().can_write(key) and not unchunked

    def settings(self, changes: Values) -> Settings:
        settings = self._given(
            changes,
            context=self._derived_context(),
            batch_tokens=self.default("batch_tokens"),
            seqs=self.default("speculative_seqs")
            if "speculative" in self.typed
            else self.default("seqs") * self.batch_ranks,
            graph_size=self.default("graph_size"),
            eager=self.typed.get("decode_graphs") == "disabled",
        )
        given = {**self.typed, **changes}
        if "seqs" in given and "graph_size" not in given:
            rises = self.has("graphs_rise_with_seqs")
            rank_seqs = max(settings.seqs // self.batch_ranks, 1)
            size = rank_seqs if rises else min(rank_seqs, settings.graph_size)
            settings = replace(settings, graph_size=size)
        if settings.batch_tokens < 0:
            settings = replace(settings, batch_tokens=_UNCHUNKED_TOKENS)
        if settings.fraction is None:
            settings = replace(settings, fraction=self._automatic_fraction(settings))
        return settings

    def context_limit(self) -> int | None:
        variable = self.command.env.get("SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN", "0")
        refuses = self.profile.has("refuses_longer_context", self.version)
        if variable.lower() in ("1", "true") or not (
            refuses and self._states_one_length(_LENGTH_KEYS)
        ):
            return None
        return self._derived_context()

    def estimate(self, settings: Settings) -> Estimate | None:
        device, model_shape = self.device, self.model.shape
        if device is None:
            return None
        weights = costs.weights_bytes(self, settings)
        runtime = costs.runtime_bytes(device, self.tp * self.pp)
        base = max(device.free_bytes - runtime, 1) * self.fraction_scale(settings)
        peak = costs.prefill_bytes(self, settings)
        graphs = costs.graph_bytes(self, settings) * 2 + self._prefill_graph_bytes(settings)
        request_table = 4 * settings.seqs / self.batch_ranks * max(settings.context or 0, 0)
        state_ratio = (
            self.typed.get("state_ratio", 0.9) if model_shape and model_shape.state_bytes else 0
        )
        state_bytes = 0.0
        if model_shape and "state_slots" in self.typed:
            state_bytes = self.typed["state_slots"] * model_shape.state_bytes / self.head_ranks
            state_ratio = 0
        tokens = self.typed.get("pool_tokens")
        cap = tokens and self.request_bytes(settings, tokens)
        unscaled = self.fraction_scale(settings) == 1
        fills_card = self.understood and unscaled and not (tokens or device.is_cpu)
        return Estimate(
            base_bytes=base,
            runtime_bytes=runtime,
            weights_bytes=weights,
            inside_bytes=state_bytes,
            outside_bytes=peak + graphs + request_table + _WORKSPACE_BYTES,
            peak_bytes=peak,
            error_bytes=costs.error_bytes(self, weights, runtime),
            pool_share=1 / (1 + max(state_ratio, 0)),
            pool_cap_bytes=cap or math.inf,
            top_fraction=1 - _WORKSPACE_BYTES / base if fills_card else 1,
        )

    def request_bytes(self, settings: Settings, context: int) -> float | None:
        if self.model.shape is None:
            return None
        groups = costs.cache_groups(self, settings)
        mixed = len({window is None for _, window in groups}) > 1
        ratio = (
            self.typed.get("window_ratio", 0.8)
            if mixed and not self.typed.get("no_hybrid_cache")
            else 1
        )
        return context * float(sum(cost * (ratio if window else 1) for cost, window in groups))

    def measured_pool_bytes(
        self, settings: Settings, measured: Mapping[str, float]
    ) -> float | None:
        if not (settings.fraction and {"base_bytes", "loaded_free_bytes"} <= measured.keys()):
            return None
        estimate = self.estimate(settings)
        fraction = settings.fraction * self.fraction_scale(settings)
        left = measured["loaded_free_bytes"] - measured["base_bytes"] * (1 - fraction)
        return (left - estimate.inside_bytes) * estimate.pool_share if estimate else left

    def _automatic_fraction(self, settings: Settings) -> float | None:
        if self.device is None:
            return None
        total, ranks = self.device.total_bytes, self.tp * self.pp
        if self.has("reserve_follows_sizes"):
            reserve = MIB * (
                512 + 1.5 * max(settings.batch_tokens, 2048) + 2 * settings.graph_size + 128 * ranks
            )
            if self.batch_ranks > 1:
                per_size = 4.5 if settings.graph_size > 300 else 3
                reserve += MIB * per_size * settings.graph_size * self.batch_ranks
            reserve = max(
                reserve + self._prefill_graph_bytes(settings), 10 * GIB * (total > 60 * GIB)
            )
        elif total < 35 * GIB:
            reserve = (2.8 + ranks / 10) * GIB
        else:
            reserve = (
                (9.5 if total < 90 * GIB else 12) + ranks / 2 if total < 160 * GIB else 32
            ) * GIB
        # It divides by nvidia-smi's total, which holds the driver's reserve of about 0.5 GiB.
        fraction = 1 - reserve / (total + 0.5 * GIB)
        return max(round(fraction * (0.95 if self.model.multimodal else 1), 3), 0.01)

    def _prefill_graph_bytes(self, settings: Settings) -> float:
        typed, model_shape = self.typed, self.model.shape
        off = (
            settings.eager
            or typed.get("no_prefill_graphs")
            or typed.get("prefill_graphs") == "disabled"
        )
        if off or self.on_cpu or not self.has("prefill_graphs"):
            return 0
        if model_shape and model_shape.attention[0].latent:
            return 1536 * MIB
        fitting = (n for size, n in _PREFILL_GRAPH_BUCKETS.items() if settings.batch_tokens <= size)
        return 8 * MIB * next(fitting, 74)

    def _derived_context(self) -> int | None:
        config = self.model.config
        rope = arguments.as_object(config.get("rope_scaling") or config.get("rope_parameters"))
        factor = rope.get("factor") or 1
        if "original_max_position_embeddings" in rope or rope.get("rope_type") == "llama3":
            factor = 1
        try:
            length = shape.number(config, *_LENGTH_KEYS)
        except shape.UnknownShape:
            return None
        return (
            int(length * factor) or None
            if isinstance(factor, int | float) and 0 < factor < 1e6
            else None
        )
