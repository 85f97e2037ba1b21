"""The values of an engine's flags, under the keys that the profiles give them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from autolaunch.core.settings import SETTINGS


class Flags(NamedTuple):
    """A flag that the user has not set is None, unless every engine has the same default for it."""

    # The settings that the planner may change. `core.settings.Settings` describes them.
    fraction: float | None = None
    context: int | None = None
    pool_bytes: int | None = None
    batch_tokens: int | None = None
    seqs: int | None = None
    graph_size: int | None = None
    eager: bool | None = None
    chunked_prefill: bool | None = None
    kv_dtype: str | None = None
    quantization: str | None = None
    media: str | None = None
    compile_jobs: int | None = None
    split_pool: bool | None = None
    gpu_layers: int | None = None
    margin_mib: int | None = None
    # The model, and how it is loaded.
    model: str | None = None
    config: str | None = None
    revision: str | None = None
    download_dir: str | None = None
    hub_token: str | None = None
    tokenizer: str | None = None
    dtype: str | None = None
    load_format: str | None = None
    overrides: str | None = None
    rope_scaling: str | None = None
    config_format: str | None = None
    config_path: str | None = None
    text_only: bool | None = None
    speculative: str | None = None
    draft_model: str | None = None
    draft_tokens: int | None = None
    lora: bool | None = None
    lora_paths: Sequence[str] | None = None
    lora_slots: int | None = None
    lora_rank: int = 16
    # The ranks, and the devices that they run on.
    tp: int = 1
    pp: int = 1
    dp: int = 1
    dp_local: int | None = None
    dp_rank: int | None = None
    dp_backend: str | None = None
    dp_attention: bool | None = None
    attention_dp: int | None = None
    context_parallel: int = 1
    dcp: int = 1
    expert_parallel: bool | None = None
    nodes: int = 1
    node_rank: int = 0
    node_gpus: int | None = None
    headless: bool | None = None
    executor: str | None = None
    ray: bool | None = None
    device: str | None = None
    device_ids: str | None = None
    first_gpu: int = 0
    gpu_step: int = 1
    # The server.
    host: str | None = None
    port: int | None = None
    socket: str | None = None
    certificate: str | None = None
    api_key: str | Sequence[str] | None = None
    grpc: bool | None = None
    drain_s: float = 0
    task: str | None = None
    embedding: bool | None = None
    role: str | None = None
    transfer: str | None = None
    truncates: bool | None = None
    # The KV cache and the CUDA graphs.
    pool_tokens: int | None = None
    pool_cap: int | None = None
    blocks: int | None = None
    block_size: int | None = None
    extensible: bool = True
    no_sliding_window: bool | None = None
    no_hybrid_cache: bool | None = None
    window_ratio: float | None = None
    state_ratio: float = 0.9
    state_slots: int | None = None
    state_dtype: str | None = None
    state_strategy: str | None = None
    replays_state: bool | None = None
    prefix_caching: bool | None = None
    no_prefix_caching: bool | None = None
    async_scheduling: bool | None = None
    attention: str | None = None
    attention_backend: str | None = None
    moe_backend: str | None = None
    graph_list: str | Sequence[str] | None = None
    compilation: str | None = None
    decode_graphs: str | None = None
    prefill_graphs: str | None = None
    no_prefill_graphs: bool | None = None
    # Only llama.cpp has these.
    repository: str | None = None
    file: str | None = None
    model_url: str | None = None
    docker_model: str | None = None
    shared_pool: bool | None = None
    logical_batch: int = 2048
    value_dtype: str | None = None
    flash: str | None = None
    full_windows: bool | None = None
    fit: str | None = None
    least_context: int | None = None
    devices: str | None = None
    split_mode: str | None = None
    main_gpu: int = 0
    rpc: str | None = None
    prefix: str = ""
    api_key_file: str | None = None
    rerank: bool | None = None
    sleeps_after_s: int = -1
    no_projector: bool | None = None
    rope_scale: str | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Flags":
        return cls(**{name: values[name] for name in cls._fields if name in values})

    def settings(self) -> dict[str, Any]:
        """Returns those of the planner's settings that the user has set."""
        return {key: value for key in SETTINGS if (value := getattr(self, key, None)) is not None}
