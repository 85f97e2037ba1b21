"""Lists the flag keys and the variables of each engine that the first release knew.

A record's `configuration` is a digest of the values of exactly these names. The lists never change,
so stored records still match after a profile gains a flag.
"""

_NAMES = {
    "llamacpp": """
        model repository file model_url docker_model context seqs shared_pool split_pool gpu_layers
        batch_tokens logical_batch kv_dtype value_dtype flash full_windows fit margin_mib
        least_context devices split_mode main_gpu host port prefix certificate api_key_file
        embedding rerank sleeps_after_s no_projector rope_scale cpu_experts cpu_expert_layers
        placed_tensors host_cache device_cache tensor_split overrides rpc projector draft_model
        PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF PYTORCH_HIP_ALLOC_CONF
    """,
    "sglang": """
        model config fraction context batch_tokens seqs graph_size eager kv_dtype quantization
        compile_jobs tp pp dp dp_attention attention_dp nodes node_rank first_gpu gpu_step device
        ray host port certificate key_file grpc embedding role truncates pool_tokens dtype revision
        download_dir tokenizer load_format overrides block_size window_ratio no_hybrid_cache
        state_ratio state_slots graph_list decode_graphs prefill_graphs no_prefill_graphs
        speculative draft_model lora lora_paths lora_slots lora_rank offload cpu_experts torchao
        modelopt model_impl model_type unified encoder_only context_parallel
        SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN SGLANG_ENABLE_POST_CAPTURE_KV_SIZING
        PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF PYTORCH_HIP_ALLOC_CONF
    """,
    "trtllm": """
        model config fraction context batch_tokens seqs chunked_prefill kv_dtype graph_size eager
        compile_jobs tp pp node_gpus host port grpc role tokenizer revision remote_code pool_tokens
        pool_cap graph_list transfer backend context_parallel set attention_dp speculative
        TLLM_ALLOW_LONG_MAX_MODEL_LEN PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF
        PYTORCH_HIP_ALLOC_CONF
    """,
    "vllm": """
        model config fraction context pool_bytes batch_tokens seqs graph_size eager chunked_prefill
        kv_dtype quantization media compile_jobs tp pp dp dp_local dp_rank dp_backend
        expert_parallel nodes node_rank headless executor device device_ids host port socket
        certificate grpc drain_s task transfer dtype revision download_dir tokenizer load_format
        overrides rope_scaling no_sliding_window no_hybrid_cache text_only block_size extensible
        graph_list compilation speculative draft_model lora lora_slots lora_rank blocks offload
        config_format config_path model_impl worker_class quantization_config kv_skip_layers dcp pcp
        encoder_only omni VLLM_ALLOW_LONG_MAX_MODEL_LEN VLLM_ATTENTION_BACKEND
        VLLM_CPU_KVCACHE_SPACE VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS VLLM_USE_V1
        PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF PYTORCH_HIP_ALLOC_CONF
    """,
}


def knew(engine: str, name: str) -> bool:
    """Every name counts as known for an engine that the first release did not have."""
    return engine not in _NAMES or name in _NAMES[engine].split()
