# What a vLLM command may hold and still be understood. Only an understood command is refused or
# changed on an estimate. A name belongs here if it cannot make the weights or the KV cache smaller
# than estimated, move them to other devices, or loosen the engine's start-up checks. The flags of
# engines/vllm.yaml need no entry, unless only some of their values are modelled.
# The lists are model-labelled.

flags:
  any_value: [
    # The HTTP server.
    --served-model-name, --api-server-count, -asc, --root-path, --middleware, --allow-credentials,
    --allowed-origins, --allowed-methods, --allowed-headers, --ssl-keyfile, --ssl-ca-certs,
    --ssl-cert-reqs, --ssl-ciphers, --enable-ssl-refresh, --enable-request-id-headers,
    --disable-fastapi-docs, --enable-offline-docs, --h11-max-incomplete-event-size,
    --h11-max-header-count, --sse-keep-alive-interval, --grpc-port,
    --disable-frontend-multiprocessing, --enable-server-load-tracking,
    --enable-tokenizer-info-endpoint, --enable-prompt-tokens-details, --enable-force-include-usage,
    --enable-per-request-metrics, --fingerprint-mode, --fingerprint-value, --max-tokenize-tokens,
    --tokens-only, --enable-scale-out, --return-tokens-as-token-ids, --response-role,
    --fail-on-environ-validation, --watchdog-config,
    # Tokenizers, templates, parsers and structured output.
    --trust-remote-code, --code-revision, --tokenizer-revision, --tokenizer-mode,
    --skip-tokenizer-init, --renderer-num-workers, --tokenizer-pool-size, --tokenizer-pool-type,
    --tokenizer-pool-extra-config, --chat-template, --chat-template-content-format,
    --trust-request-chat-template, --default-chat-template-kwargs, --enable-auto-tool-choice,
    --exclude-tools-when-tool-choice-none, --tool-call-parser, --tool-parser-plugin,
    --tool-strict-level, --tool-server, --enable-reasoning, --reasoning-parser,
    --reasoning-parser-plugin, --reasoning-config, --reasoning-effort-map,
    --cohere-is-reasoning-model, --cohere-format, --anthropic-disabled-thinking-effort,
    --structured-outputs-config, --guided-decoding-backend, --guided-decoding-disable-fallback,
    --guided-decoding-disable-any-whitespace, --guided-decoding-disable-additional-properties,
    # Sampling.
    --seed, --generation-config, --override-generation-config, --max-logprobs, --logprobs-mode,
    --logits-processors, --logits-processor-pattern, --use-fp64-gumbel, --masked-token-ids,
    --watermark-config, --return-sampling-mask, --enable-return-routed-experts,
    --enable-batch-sharded-sampling, --enable-prompt-embeds,
    # Logs, metrics and traces.
    --log-level, --logging-config, --log-config-file, --uvicorn-log-level,
    --disable-uvicorn-access-log, --disable-access-log-for-endpoints, --disable-log-stats,
    --disable-log-requests, --enable-log-requests, --enable-log-outputs, --enable-log-deltas,
    --max-log-len, --log-error-stack, --aggregate-engine-logging,
    --enable-logging-iteration-details, --use-tqdm-on-load, --show-hidden-metrics-for-version,
    --otlp-traces-endpoint, --collect-detailed-traces, --per-request-spec-decode-metrics,
    --kv-cache-metrics, --kv-cache-metrics-sample, --custom-histogram-buckets, --cudagraph-metrics,
    --enable-mfu-metrics, --enable-layerwise-nvtx-tracing, --jit-monitor-mode,
    --jit-monitor-verbose, --profiler-config, --kv-events-config, --ray-workers-use-nsight,
    # Scheduling.
    --scheduling-policy, --async-scheduling, --async-scheduling-depth, --stream-interval,
    --max-num-scheduled-tokens, --max-num-active-seqs, --max-num-queued-reqs,
    --max-num-queued-tokens, --max-num-inflight-kv-loads, --max-async-kv-loads-per-step,
    --long-prefill-token-threshold, --long-prefill-token-threshold-adaptive,
    --max-num-partial-prefills, --max-long-partial-prefills, --pp-microbatch-min-tokens,
    --scheduler-reserve-full-isl, --watermark, --prefill-schedule-interval,
    --cache-aware-admission-window, --cache-aware-admission-threshold, --scheduler-delay-factor,
    --num-scheduler-steps, --multi-step-stream-outputs, --num-lookahead-slots, --preemption-mode,
    --use-v2-block-manager, --disable-async-output-proc,
    # The prefix cache, and copies of the KV cache in host memory.
    --enable-prefix-caching, --prefix-caching-hash-algo, --prefix-cache-retention-interval,
    --prefix-match-unit, --swap-space, --kv-offloading-size, --kv-offloading-backend,
    --calculate-kv-scales,
    # Recurrent state. The estimate counts one request's, so its type changes little.
    --mamba-cache-mode, --mamba-block-size, --mamba-cache-dtype, --mamba-ssm-cache-dtype,
    --enable-mamba-shared-prefix-checkpoint, --enable-mamba-cache-stochastic-rounding,
    --mamba-cache-philox-rounds, --use-replayssm, --replayssm-buffer-len,
    # Kernels and compilation.
    --attention-backend, --moe-backend, --linear-backend, --mamba-backend, --mamba-prefill-backend,
    --mamba-ssu-algorithm, --gdn-prefill-backend, --kda-prefill-backend, --kda-decode-backend,
    --sparse-indexer-topk-backend, --ir-op-priority, --enable-flashinfer-autotune,
    --disable-cascade-attn, --allow-deprecated-quantization, --performance-mode,
    -O1, -O2, -O3, --max-seq-len-to-capture,
    # How the files are read.
    --safetensors-load-strategy, --safetensors-prefetch-num-threads,
    --safetensors-prefetch-block-size, --shuffle-safetensors-files, --max-parallel-loading-workers,
    --enable-ep-weight-filter, --pt-load-map-location,
    # Communication among ranks.
    --master-addr, --master-port, --distributed-timeout-seconds, --cpu-distributed-timeout-seconds,
    --disable-custom-all-reduce, --numa-bind, --numa-bind-nodes, --numa-bind-cpus,
    --data-parallel-address, -dpa, --data-parallel-rpc-port, -dpp, --data-parallel-start-rank, -dpr,
    --data-parallel-hybrid-lb, -dph, --data-parallel-coordinator-startup-timeout-seconds,
    --disable-nccl-for-dp-synchronization, --dp-sync-interval, --all2all-backend, --enable-dbo,
    --ubatch-size, --dbo-decode-token-threshold, --dbo-prefill-token-threshold, --dbo-schedule,
    --enable-eplb, --eplb-config, --eplb-window-size, --eplb-step-interval, --eplb-log-balancedness,
    --num-redundant-experts, --expert-placement-strategy,
    # Images, audio and video.
    --allowed-local-media-path, --allowed-media-domains, --media-io-kwargs, --mm-processor-kwargs,
    --trust-request-mm-kwargs, --interleave-mm-strings, --mm-processor-cache-gb,
    --mm-processor-cache-type, --disable-mm-preprocessor-cache, --mm-hasher-algorithm,
    --mm-shm-cache-max-object-size-mb, --mm-shm-cache-buffer-name, --mm-encoder-tp-mode,
    --mm-encoder-attn-backend, --disable-chunked-mm-input, --video-pruning-rate,
    --video-pruning-method,
    # LoRA adapters, within the slots that are modelled.
    --lora-modules, --max-cpu-loras, --lora-dtype, --lora-extra-vocab-size,
    --specialize-active-lora, --lora-split-k-reduction, --default-mm-loras,
    # Sleep mode holds the same memory while the engine is awake.
    --enable-sleep-mode, --enable-cumem-allocator,
    # The number of draft tokens.
    --spec-tokens, --num-speculative-tokens,
  ]
  some_values:
    --dtype: [auto, half, float16, bfloat16, float, float32]
    --kv-cache-dtype: [auto, float16, bfloat16, fp8, fp8_e4m3, fp8_e5m2, fp8_ds_mla]
    # Each of these names a checkpoint's own format.
    --quantization: [
      awq, awq_marlin, auto_awq, gptq, gptq_marlin, auto_gptq, marlin, moe_wna16, fp8, fbgemm_fp8,
      compressed-tensors, modelopt, modelopt_fp4, modelopt_mxfp8, modelopt_mixed, quark, mxfp4,
      gpt_oss_mxfp4, w4afp8,
    ]
    --load-format: [auto, hf, safetensors, pt, fastsafetensors, runai_streamer]
    --model-loader-extra-config:
      enable_multithread_load: any
      num_threads: any
      concurrency: any
      memory_limit: any
    --device: [auto, cuda, cpu]
    # Level 0 captures no CUDA graphs, and the estimate would still count them.
    --optimization-level: &levels [1, 2, 3]
    -O: *levels
    --distributed-executor-backend: [mp, uni, ray]
    --data-parallel-backend: [mp, ray]
    # A pooling model may drop its output layer, or keep no KV cache.
    --runner: [auto, generate, none]
    --hf-overrides:
      rope_scaling: any
      rope_parameters: any
      rope_theta: any
      max_position_embeddings: any
      text_config: {rope_scaling: any, rope_parameters: any, rope_theta: any, max_position_embeddings: any}
    --spec-method: &methods [
      ngram, ngram_gpu, suffix, draft_model, eagle, eagle3, mtp, deepseek_mtp, glm4_moe_mtp,
      glm4_moe_lite_mtp, mimo_mtp, nemotron_h_mtp, qwen3_next_mtp, qwen3_5_mtp,
    ]
    --speculative-config:
      method: *methods
      model: any
      num_speculative_tokens: any
      num_speculative_tokens_per_batch_size: any
      draft_tensor_parallel_size: any
      draft_sample_method: any
      rejection_sample_method: any
      max_model_len: any
      enforce_eager: any
      attention_backend: any
      moe_backend: any
      parallel_drafting: any
      disable_by_batch_size: any
      disable_padded_drafter_batch: any
      use_local_argmax_reduction: any
      prompt_lookup_min: any
      prompt_lookup_max: any
      suffix_decoding_max_tree_depth: any
      suffix_decoding_max_cached_requests: any
      suffix_decoding_max_spec_factor: any
      suffix_decoding_min_token_prob: any
    # The estimate does not follow the keys that switch CUDA graphs off or set their sizes.
    --compilation-config:
      mode: [3, vllm_compile]
      level: [3]
      backend: any
      cache_dir: any
      custom_ops: any
      splitting_ops: any
      pass_config: any
      compile_sizes: any
      compile_ranges_endpoints: any
      compile_mm_encoder: any
      inductor_compile_config: any
      use_inductor: any
      use_inductor_graph_partition: any
      fast_moe_cold_start: any
      cudagraph_mode: [full_and_piecewise, piecewise, full, full_decode_only]
      cudagraph_num_of_warmups: any
      full_cuda_graph: any
      use_breakable_cudagraph: any
    --attention-config:
      backend: any
      flash_attn_version: any
      flash_attn_max_num_splits_for_cuda_graph: any
      use_trtllm_attention: any
      use_prefill_query_quantization: any
      disable_flashinfer_q_quantization: any
      disable_flashinfer_prefill: any
      mla_prefill_backend: any
      indexer_kv_dtype: [auto, bf16, fp8, mxfp4]
    --kernel-config:
      moe_backend: any
      linear_backend: any
      ir_op_priority: any
      enable_flashinfer_autotune: any
      enable_cutedsl_warmup: any
      enable_jit_warmup: any
    # These connectors copy blocks to or from a KV cache of the usual size.
    --kv-transfer-config:
      kv_connector: [NixlConnector, MooncakeConnector, LMCacheConnectorV1, OffloadingConnector]
      kv_role: [kv_both, kv_producer, kv_consumer]
      kv_connector_extra_config: any
      kv_load_failure_policy: any
      kv_buffer_device: any
      kv_rank: any
      kv_parallel_size: any
      kv_ip: any
      kv_port: any
      engine_id: any

variables:
  # kvcached patches the engine to allocate its KV cache on demand.
  prefixes: [VLLM_, KVCACHED_]
  any_value: [
    # These are modelled.
    VLLM_ALLOW_LONG_MAX_MODEL_LEN, VLLM_ATTENTION_BACKEND, VLLM_CPU_KVCACHE_SPACE, VLLM_API_KEY,
    # Kubernetes sets these for a Service whose name begins with the prefix.
    "VLLM_*SERVICE_HOST", "VLLM_*SERVICE_PORT", "VLLM_*SERVICE_PORT_*", VLLM_PORT, "VLLM_*_PORT",
    "VLLM_*PORT_*_TCP*", "VLLM_*PORT_*_UDP*",
    # Images and build scripts set these.
    VLLM_USAGE_SOURCE, "VLLM_BUILD_*", VLLM_IMAGE_TAG, VLLM_VERSION, VLLM_COMMIT,
    VLLM_DOCKER_BUILD_CONTEXT, VLLM_MAIN_CUDA_VERSION, "VLLM_USE_PRECOMPILED*",
    "VLLM_SKIP_*VERSION_SUFFIX", VLLM_ENABLE_CUDA_COMPATIBILITY, VLLM_CUDA_COMPATIBILITY_PATH,
    VLLM_HAS_FLASHINFER_CUBIN,
    # Folders and libraries.
    VLLM_CACHE_ROOT, VLLM_CONFIG_ROOT, "VLLM_ASSETS_CACHE*", VLLM_RPC_BASE_PATH, VLLM_NCCL_SO_PATH,
    VLLM_NCCL_INCLUDE_PATH, VLLM_CUDART_SO_PATH, VLLM_TUNED_CONFIG_FOLDER, VLLM_USE_MODELSCOPE,
    VLLM_FASTSAFETENSORS_QUEUE_SIZE,
    # Logs and statistics.
    "VLLM_LOGGING_*", "VLLM_LOG_*", VLLM_CONFIGURE_LOGGING, VLLM_DISABLE_LOG_LOGO,
    VLLM_REQUEST_BODY_LOG_LEVEL, "VLLM_DEBUG_*", VLLM_TRACE_FUNCTION, VLLM_GC_DEBUG,
    "VLLM_*_SCOPES_FOR_PROFILING", "VLLM_TORCH_PROFILER_*", VLLM_NO_USAGE_STATS, VLLM_DO_NOT_TRACK,
    VLLM_USAGE_STATS_SERVER, VLLM_PROCESS_NAME_PREFIX, VLLM_RINGBUFFER_WARNING_INTERVAL,
    VLLM_COMPUTE_NANS_IN_LOGITS, VLLM_RAISE_ON_LOGIT_NANS,
    # Addresses, processes and time-outs.
    VLLM_HOST, VLLM_HOST_IP, VLLM_LOOPBACK_IP, "VLLM_*_SIDE_CHANNEL_HOST", VLLM_DP_MASTER_IP,
    "VLLM_*_TIMEOUT", "VLLM_*_TIMEOUT_S", "VLLM_*_TIMEOUT_SECONDS", VLLM_WORKER_MULTIPROC_METHOD,
    VLLM_ENABLE_V1_MULTIPROCESSING, VLLM_KEEP_ALIVE_ON_ENGINE_DEATH, VLLM_MQ_MAX_CHUNK_BYTES_MB,
    VLLM_MSGPACK_ZERO_COPY_THRESHOLD, VLLM_ALLOW_INSECURE_SERIALIZATION,
    VLLM_V1_OUTPUT_PROC_CHUNK_SIZE, VLLM_USE_SPINLOOP_EXT, VLLM_SLEEP_WHEN_IDLE,
    VLLM_CPU_OMP_THREADS_BIND, VLLM_CPU_NUM_OF_RESERVED_CPU, VLLM_WSL2_ENABLE_PIN_MEMORY,
    # The API server and its limits.
    "VLLM_HTTP_*", VLLM_SERVER_DEV_MODE, VLLM_USE_RUST_FRONTEND, VLLM_RUST_FRONTEND_PATH,
    VLLM_USE_FASTOKENS, "VLLM_CHAT_TEMPLATE_*", VLLM_ENABLE_RESPONSES_API_STORE,
    VLLM_ENABLE_COHERE_API, VLLM_SKIP_MODEL_NAME_VALIDATION, VLLM_DISABLE_REQUEST_ID_RANDOMIZATION,
    VLLM_SYSTEM_START_DATE, "VLLM_GPT_OSS_*", "VLLM_TOOL_*", VLLM_ENFORCE_STRICT_TOOL_CALLING,
    VLLM_USE_EXPERIMENTAL_PARSER_CONTEXT, VLLM_XGRAMMAR_CACHE_MB, VLLM_V1_USE_OUTLINES_CACHE,
    VLLM_MAX_N_SEQUENCES, VLLM_MAX_COMPLETION_PROMPTS, "VLLM_MAX_STOP_*", VLLM_MAX_TOKENIZE_TOKENS,
    "VLLM_MAX_*BAD_WORDS*", VLLM_ALLOW_RUNTIME_LORA_UPDATING, "VLLM_LORA_*",
    VLLM_KV_EVENTS_USE_INT_BLOCK_HASHES, "VLLM_MEDIA_*", "VLLM_MAX_MEDIA_*", "VLLM_MAX_AUDIO_*",
    VLLM_MAX_IMAGE_PIXELS, VLLM_MAX_EMBED_DECODE_BYTES, VLLM_VIDEO_LOADER_BACKEND,
    VLLM_MM_HASHER_ALGORITHM, VLLM_MM_INPUT_CACHE_GIB,
    # Compilation.
    VLLM_DISABLE_COMPILE_CACHE, "VLLM_COMPILE_*", VLLM_USE_AOT_COMPILE, VLLM_FORCE_AOT_LOAD,
    VLLM_USE_MEGA_AOT_ARTIFACT, VLLM_USE_STANDALONE_COMPILE, VLLM_USE_BYTECODE_HOOK,
    VLLM_USE_BREAKABLE_CUDAGRAPH, "VLLM_ENABLE_INDUCTOR_*", VLLM_ENABLE_PREGRAD_PASSES,
    VLLM_ENABLE_CUDAGRAPH_GC, VLLM_USE_V2_MODEL_RUNNER,
    # Kernels.
    VLLM_FLOAT32_MATMUL_PRECISION, VLLM_BATCH_INVARIANT, VLLM_DISABLED_KERNELS,
    VLLM_FLASH_ATTN_VERSION, "VLLM_USE_TRITON_*", "VLLM_TRITON_*", VLLM_USE_TRTLLM_ATTENTION,
    VLLM_V1_USE_PREFILL_DECODE_ATTENTION, "VLLM_USE_FLASHINFER_*", "VLLM_FLASHINFER_*",
    VLLM_BLOCKSCALE_FP8_GEMM_FLASHINFER, "VLLM_USE_DEEP_GEMM*", VLLM_MOE_USE_DEEP_GEMM,
    VLLM_DEEP_GEMM_WARMUP, "VLLM_MARLIN_*", VLLM_MXFP4_USE_MARLIN, VLLM_TEST_FORCE_FP8_MARLIN,
    VLLM_NVFP4_GEMM_BACKEND, VLLM_USE_FBGEMM, VLLM_USE_OINK_OPS, "VLLM_USE_FUSED_*",
    VLLM_FUSED_MOE_CHUNK_SIZE, VLLM_MAX_TOKENS_PER_EXPERT_FP4_MOE,
    VLLM_DISABLE_SHARED_EXPERTS_STREAM, "VLLM_*_STREAM_TOKEN_THRESHOLD",
    VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD, VLLM_GDN_DECODE_KERNEL,
    VLLM_ENABLE_FLA_PACKED_RECURRENT_DECODE, "VLLM_SPARSE_INDEXER_MAX_*", VLLM_KV_CACHE_LAYOUT,
    VLLM_SSM_CONV_STATE_LAYOUT, VLLM_MLA_DISABLE,
    VLLM_ALLOW_CHUNKED_LOCAL_ATTN_WITH_HYBRID_KV_CACHE, VLLM_CPU_ATTN_SPLIT_KV, VLLM_CPU_SGL_KERNEL,
    VLLM_CPU_MOE_PREPACK, "VLLM_ROCM_USE_AITER*", "VLLM_ROCM_AITER_*", VLLM_ROCM_USE_SKINNY_GEMM,
    VLLM_ROCM_CUSTOM_PAGED_ATTN, VLLM_ROCM_FP8_PADDING, VLLM_ROCM_MOE_PADDING,
    VLLM_ROCM_FP8_MFMA_PAGE_ATTN, VLLM_ROCM_SHUFFLE_KV_CACHE_LAYOUT,
    # Communication among ranks.
    VLLM_SKIP_P2P_CHECK, VLLM_DISABLE_PYNCCL, "VLLM_ALLREDUCE_*", VLLM_USE_NCCL_SYMM_MEM,
    "VLLM_ROCM_QUICK_REDUCE_*", VLLM_ALL2ALL_BACKEND, "VLLM_DEEPEP_*", VLLM_DBO_COMM_SMS,
    VLLM_MOE_DP_CHUNK_SIZE, VLLM_RANDOMIZE_DP_DUMMY_INPUTS, VLLM_PP_TRANSPORT, "VLLM_USE_RAY_*",
    "VLLM_RAY_EXTRA_ENV_*", VLLM_GPU_NIC_PCIE_MAPPING, VLLM_NIC_SELECTION_VARS, "VLLM_MOONCAKE_*",
    "VLLM_MORIIO_*",
  ]
  some_values:
    VLLM_USE_V1: ["1"]
    VLLM_TARGET_DEVICE: [cuda, rocm, cpu]
    # With 0, CUDA graphs are left out of the budget and the KV cache is larger than estimated.
    VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS: ["1"]
