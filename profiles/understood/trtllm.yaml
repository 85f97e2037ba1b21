# What a TensorRT-LLM command may hold and still be understood. Only an understood command is refused or
# changed on an estimate. A name belongs here if it cannot make the weights or the KV cache smaller
# than estimated, move them to other devices, or loosen the engine's start-up checks. The flags of
# engines/trtllm.yaml need no entry, unless only some of their values are modelled.
# The lists are model-labelled.

flags:
  any_value: [
    # The HTTP server, tokenizers, templates and parsers.
    --served_model_name, --custom_tokenizer, --chat_template, --reasoning_parser, --tool_parser,
    --num_postprocess_workers, --media_io_kwargs, --video_pruning_rate, --middleware,
    # Logs and traces.
    --log_level, --otlp_traces_endpoint, --telemetry, --no-telemetry,
    # Expert parallelism divides the experts among the same ranks as tensor parallelism does.
    --ep_size, --moe_expert_parallel_size,
    # These can only add memory or checks.
    --max_beam_width, --fail_fast_on_attention_window_too_large,
    # How a disaggregated server is found.
    --metadata_server_config_file, --disagg_cluster_uri,
  ]
  some_values:
    --kv_cache_dtype: [auto, fp8]
    --server_role: [context, generation]

# The keys of the YAML file.
config:
  backend: [pytorch]
  enable_attention_dp: ["false"]
  context_parallel_size: ["1"]
  dtype: [auto, float16, bfloat16]
  load_format: [auto]
  orchestrator_type: [rpc, ray]
  tensor_parallel_size: any
  pipeline_parallel_size: any
  moe_expert_parallel_size: any
  moe_tensor_parallel_size: any
  max_seq_len: any
  max_num_tokens: any
  max_batch_size: any
  max_input_len: any
  max_beam_width: any
  enable_chunked_prefill: any
  kv_cache_config:
    dtype: [auto, fp8]
    mamba_ssm_cache_dtype: [auto, float32]
    free_gpu_memory_fraction: any
    max_tokens: any
    max_gpu_total_bytes: any
    tokens_per_block: any
    enable_block_reuse: any
    enable_partial_reuse: any
    copy_on_partial_reuse: any
    host_cache_size: any
    onboard_blocks: any
    secondary_offload_min_priority: any
    event_buffer_max_size: any
  cuda_graph_config:
    max_batch_size: any
    batch_sizes: any
    enable_padding: any
  moe_config:
    backend: any
    max_num_tokens: any
    use_low_precision_moe_combine: any
    disable_finalize_fusion: any
  cache_transceiver_config:
    backend: any
    max_tokens_in_buffer: any
    kv_transfer_timeout_ms: any
  # Tokenizers, parsers and sampling.
  trust_remote_code: any
  tokenizer_mode: any
  custom_tokenizer: any
  skip_tokenizer_init: any
  num_postprocess_workers: any
  postprocess_tokenizer_dir: any
  reasoning_parser: any
  guided_decoding_backend: any
  sampler_type: any
  sampler_force_async_worker: any
  disable_flashinfer_sampling: any
  # Scheduling.
  scheduler_config: any
  disable_overlap_scheduler: any
  stream_interval: any
  batch_wait_timeout_ms: any
  batch_wait_timeout_iters: any
  batch_wait_max_tokens_ratio: any
  attention_dp_config: any
  garbage_collection_gen0_threshold: any
  # Kernels.
  attn_backend: any
  allreduce_strategy: any
  enable_autotuner: any
  enable_min_latency: any
  torch_compile_config: any
  nvfp4_gemm_config: any
  use_cute_dsl_blockscaling_mm: any
  use_cute_dsl_blockscaling_bmm: any
  # Logs and metrics.
  print_iter_log: any
  enable_iter_perf_stats: any
  enable_iter_req_stats: any
  iter_stats_max_iterations: any
  request_stats_max_iterations: any
  max_stats_len: any
  return_perf_metrics: any
  perf_metrics_max_requests: any
  enable_energy_metrics: any
  enable_layerwise_nvtx_marker: any
  otlp_traces_endpoint: any

variables:
  prefixes: [TLLM_, TRTLLM_]
  any_value: [
    # These are modelled.
    TLLM_ALLOW_LONG_MAX_MODEL_LEN, "TLLM_SPAWN_PROXY_PROCESS*",
    # Kubernetes sets these for a Service whose name begins with the prefix.
    "TRTLLM_*SERVICE_HOST", "TRTLLM_*SERVICE_PORT", "TRTLLM_*SERVICE_PORT_*", TRTLLM_PORT,
    "TRTLLM_*_PORT", "TRTLLM_*PORT_*_TCP*", "TRTLLM_*PORT_*_UDP*",
    # Logs, statistics and profiles.
    "TLLM_LOG_*", TLLM_NVTX_DEBUG, "TLLM_PROFILE_*", TLLM_TORCH_PROFILE_TRACE,
    "TLLM_LLMAPI_ENABLE_*", TRTLLM_NO_USAGE_STATS,
    # Processes, kernels and the transport of the KV cache.
    TRTLLM_SERVER_DISABLE_GC, TRTLLM_WORKER_DISABLE_GC, TLLM_NUMA_AWARE_WORKER_AFFINITY,
    TRTLLM_ENABLE_PDL, TLLM_AUTOTUNER_CACHE_PATH, TRTLLM_USE_UCX_KVCACHE, TRTLLM_USE_NIXL_KVCACHE,
    TRTLLM_USE_MPI_KVCACHE, TRTLLM_UCX_INTERFACE, TRTLLM_ENABLE_RENDER_ENDPOINTS,
  ]
  some_values: {}
