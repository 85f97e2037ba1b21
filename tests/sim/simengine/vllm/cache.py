"""Fits the context to the KV cache, and reports the cache's capacity."""

import bisect

from ..costs import Costs
from ..errors import EngineError
from ..units import MIB, gib

DOCS = "See https://docs.vllm.ai/en/latest/configuration/conserving_memory/ for more details."


class CachePlanner:
    def __init__(self, launch, settings, log):
        self.launch, self.settings, self.log = launch, settings, log
        costs, self.model = Costs(launch.scenario, settings), launch.scenario.model
        self.block = settings.block_size
        while self.model.state_heads and self.block * costs.layer_token() < costs.layer_state():
            self.block += settings.block_size
        # A block has a page of each layer in a group. The full layers are the fewest: one group.
        self.block_bytes = costs.token() * self.block
        self.other_groups = -(-costs.other_layers() // costs.full_layers())
        self.file = "kv_cache_planning.py" if launch.since(0, 35) else "kv_cache_utils.py"

    def request_blocks(self, tokens):
        since, blocks = self.launch.since, -(-tokens // self.block)
        if self.model.state_heads:
            return blocks + self.other_groups * (2 if since(0, 28) else 1)
        in_flight = self.settings.batch_tokens * (2 if since(0, 26) else 1)
        kept = min(self.model.window - 1 + in_flight, tokens)
        return blocks + self.other_groups * (-(-kept // self.block) + 1)

    def fit(self, available, after_warmup=False):
        """The number of blocks, once one request at the full context is known to fit."""
        settings = self.settings
        blocks = settings.blocks_override or available // self.block_bytes
        null_blocks = 1 if self.launch.since(0, 30) else 0
        longest = bisect.bisect(range(1, 1 << 32), blocks - null_blocks, key=self.request_blocks)
        hint = self._hint(after_warmup)
        if settings.auto_fit:
            if longest <= 0:
                text = (
                    "Cannot auto-fit max_model_len: not enough GPU memory available to serve even "
                    f"a single token. {hint}"
                )
                raise self._error(text, "no_kv_memory")
            self._auto_fit(longest, available, after_warmup)
        if longest <= 0:
            text = f"No available memory for the cache blocks. {hint} {DOCS}"
            raise self._error(text, "no_kv_memory")
        if longest < settings.context:
            raise self._too_long(longest, available, hint)
        return blocks

    def announce(self, blocks):
        context = self.settings.context
        concurrency = blocks / self.request_blocks(context)
        tokens = blocks // (1 + self.other_groups) * self.block
        if self.other_groups and self.launch.since(0, 21):
            tokens = int(concurrency * context)
        self.launch.record(context=context, pool_tokens=max(tokens, context))
        lines = [
            f"GPU KV cache size: {tokens:,} tokens",
            f"Maximum concurrency for {context:,} tokens per request: {concurrency:.2f}x",
        ]
        for line in [", ".join(lines)] if self.launch.since(0, 28) else lines:
            self.log.info(self.file, line)

    def check_mamba_blocks(self, size):
        state, seqs = self.launch.scenario.mamba_state_mib * MIB, self.settings.seqs
        state = self.block_bytes if self.model.state_heads else state
        if not (state and self.settings.graphs and self.launch.since(0, 20)):
            return
        if seqs > (blocks := int(size // state)):
            raise EngineError(
                f"ValueError: max_num_seqs ({seqs}) exceeds available Mamba cache blocks "
                f"({blocks}). Each decode sequence requires one Mamba cache block, so CUDA graph "
                f"capture cannot proceed. Please lower max_num_seqs to at most {blocks} or "
                "increase gpu_memory_utilization.",
                "seqs_exceed_cache",
                ["vllm/config/compilation.py resolve_cudagraph_mode_and_sizes raise ValueError("],
            )

    def _auto_fit(self, longest, available, after_warmup):
        context = self.settings.context
        where = f"available GPU memory ({gib(available)} GiB available for KV cache)"
        if self.launch.since(0, 34):
            where = f"available KV cache memory ({gib(available)} GiB GPU)"
        if self.settings.extensible and not after_warmup:
            where += "; the final length is set after CUDA graph capture and warmup"
        if longest < context:
            text = f"reduced from {context} to {longest} to fit in {where}"
        elif after_warmup:
            text = (
                f"using max_model_len={context}, which fits in the KV cache memory left after "
                f"CUDA graph capture and warmup ({gib(available)} GiB GPU)."
            )
        else:
            text = f"full model context length {context} fits in {where}"
        self.log.info(self.file, f"Auto-fit max_model_len: {text}")
        self.settings.context = min(context, longest)

    def _too_long(self, longest, available, hint):
        context = self.settings.context
        needed = self.request_blocks(context) * self.block_bytes
        owner = "model's" if self.launch.since(0, 22) else "models's"
        if self.launch.since(0, 34):
            hint += " Decreasing `max_model_len` also reduces what is needed."
        else:
            hint = hint.replace(" when", " or decreasing `max_model_len` when")
        text = (
            f"To serve at least one request with the {owner} max seq len ({context}), "
            f"({gib(needed)} GiB KV cache is needed, which is larger than the available KV cache "
            f"memory ({gib(available)} GiB). Based on the available memory, the estimated maximum "
            f"model length is {longest}. {hint} {DOCS}"
        )
        return self._error(text, "context_exceeds_kv")

    def _hint(self, after_warmup):
        if not self.settings.extensible:
            return "Try increasing `gpu_memory_utilization` when initializing the engine."
        used_by = "the model and its activations"
        if after_warmup:
            used_by = "the model, its activations, CUDA graphs and warmup"
        if self.settings.fraction < 1:
            return (
                f"The KV cache gets what is left after {used_by} within `gpu_memory_utilization`="
                f"{self.settings.fraction}; increase it (with the extensible KV cache it defaults "
                "to 1.0) or decrease `max_model_len` or `max_num_seqs`."
            )
        return (
            f"The extensible KV cache already takes all device memory left after {used_by}; "
            "decrease `max_model_len` or `max_num_seqs`, or the model needs a device with more "
            "memory."
        )

    def _error(self, text, cause):
        frames = [
            "vllm/v1/engine/core.py _initialize_kv_caches kv_cache_configs = get_kv_cache_configs(",
            f"vllm/v1/core/{self.file} _check_enough_kv_cache_memory raise ValueError(",
        ]
        return EngineError(f"ValueError: {text}", cause, frames)
