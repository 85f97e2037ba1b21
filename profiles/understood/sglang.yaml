# What an SGLang command may hold and still be understood. Only an understood command is refused or
# changed on an estimate. A name belongs here if it cannot make the weights or the KV cache smaller
# than estimated, move them to other devices, or loosen the engine's start-up checks. The flags of
# engines/sglang.yaml need no entry, unless only some of their values are modelled.
# The lists are model-labelled.

flags:
  any_value: [
    # The HTTP server.
    --served-model-name, --weight-version, --fastapi-root-path, --enable-http-worker-reuseport,
    --enable-http2, --http2-max-concurrent-streams, --http2-initial-connection-window-size,
    --ssl-ca-certs, --enable-ssl-refresh, --grpc-port, --grpc-response-timeout-secs,
    --skip-server-warmup, --warmups, --file-storage-path, --enable-response-store,
    --enable-cache-report, --return-input-ids, --return-output-ids, --stream-interval,
    --stream-output, --stream-response-default-include-usage, --incremental-streaming-output,
    --enable-streaming-session, --batch-notify-size, --asr-max-buffer-seconds,
    --asr-max-concurrent-sessions, --engine-info-bootstrap-port,
    # Tokenizers, templates, parsers and structured output.
    --trust-remote-code, --tokenizer-mode, --tokenizer-backend, --tokenizer-worker-num,
    --detokenizer-worker-num, --skip-tokenizer-init, --enable-dynamic-batch-tokenizer,
    --dynamic-batch-tokenizer-batch-size, --dynamic-batch-tokenizer-batch-timeout,
    --enable-tokenizer-batch-encode, --disable-tokenizer-batch-decode, --chat-template,
    --trust-request-chat-template, --hf-chat-template-name, --completion-template,
    --default-chat-template-kwargs, --reasoning-parser, --tool-call-parser, --tool-server,
    --strip-thinking-cache, --enable-strict-thinking, --grammar-backend,
    --disable-outlines-disk-cache, --constrained-json-whitespace-pattern,
    --constrained-json-disable-any-whitespace, --constrained-json-max-whitespace-cnt,
    # Sampling, and what a request may ask for.
    --random-seed, --sampling-backend, --sampling-defaults, --preferred-sampling-params,
    --sampling-mask-max-tokens, --enable-custom-logit-processor, --enable-watermark,
    --watermark-algorithm, --watermark-config, --enable-return-hidden-states,
    --return-hidden-states-mode, --enable-return-routed-experts, --enable-deterministic-inference,
    --enable-fp32-lm-head, --enable-tf32-matmul, --enable-nan-detection,
    # Logs, metrics and traces.
    --log-level, --log-level-http, --log-requests, --log-requests-level, --log-requests-format,
    --log-requests-target, --log-schedule-decisions, --uvicorn-access-log-exclude-prefixes,
    --decode-log-interval, --show-time-cost, --crash-dump-folder,
    --enable-request-time-stats-logging, --gc-warning-threshold-secs, --enable-metrics,
    --enable-mfu-metrics, --enable-metrics-for-all-schedulers, --enable-forward-pass-metrics,
    --forward-pass-metrics-worker-id, --forward-pass-metrics-ipc-name,
    --tokenizer-metrics-custom-labels-header, --tokenizer-metrics-allowed-custom-labels,
    --extra-metric-labels, --collect-tokens-histogram, --bucket-time-to-first-token,
    --bucket-inter-token-latency, --bucket-e2e-request-latency, --prompt-tokens-buckets,
    --generation-tokens-buckets, --export-metrics-to-file, --export-metrics-to-file-dir,
    --kv-events-config, --load-publish-endpoint, --load-snapshot-publish-interval, --enable-trace,
    --trace-modules, --otlp-traces-endpoint, --otlp-service-name, --enable-layerwise-nvtx-marker,
    --enable-profile-cuda-graph,
    # Processes and time-outs.
    --watchdog-timeout, --soft-watchdog-timeout, --sleep-on-idle, --numa-node, --gc-threshold,
    --gc-freeze-on-idle-secs,
    # Scheduling.
    --schedule-policy, --schedule-conservativeness, --retraction-policy, --max-prefill-tokens,
    --prefill-max-requests, --max-queued-requests, --max-running-requests-cap,
    --prefill-decode-interval, --prefill-decode-interval-min-bs, --enable-dynamic-chunking,
    --enable-mixed-chunk, --shortest-prefill-aging-factor, --enable-priority-scheduling,
    --disable-priority-preemption, --default-priority-value, --abort-on-priority-when-disabled,
    --schedule-low-priority-values-first, --priority-scheduling-preemption-threshold,
    --disable-overlap-schedule, --num-continuous-decode-steps, --scheduler-recv-interval,
    --min-free-slots-delay, --load-balance-method, --prefill-round-robin-balance,
    --max-micro-batch-size, --pp-max-micro-batch-size, --pp-async-batch-depth,
    --enable-prefill-delayer, --prefill-delayer-mode, --prefill-delayer-max-delay-passes,
    --prefill-delayer-max-delay-ms, --prefill-delayer-token-usage-low-watermark,
    --prefill-delayer-forward-passes-buckets, --prefill-delayer-wait-seconds-buckets,
    --prefill-delayer-queue-min-ratio, --prefill-delayer-fill-ratio, --prefill-delayer-stall-ticks,
    --prefill-delayer-ttft-ticks, --prefill-delayer-kv-high-watermark,
    # The prefix cache, and copies of the KV cache in host memory or storage.
    --disable-radix-cache, --radix-eviction-policy, --radix-eviction-policy-config,
    --enable-session-radix-cache, --disable-chunked-prefix-cache, --quantization-param-path,
    --enable-hierarchical-cache, --enable-hicache, --hicache-ratio, --hicache-size,
    --hicache-host-memory-mode, --hicache-host-memory-fraction, --hicache-write-policy,
    --hicache-io-backend, --hicache-mem-layout, --hicache-storage-backend,
    --hicache-storage-backend-extra-config, --hicache-storage-prefetch-policy, --enable-lmcache,
    --lmcache-config-file,
    # How recurrent state is scheduled and rounded.
    --mamba-scheduler-strategy, --mamba-radix-cache-strategy, --mamba-track-interval,
    --mamba-max-states-per-path, --enable-mamba-cache-stochastic-rounding,
    --mamba-cache-philox-rounds, --enable-linear-replayssm, --enable-linear-replayssm-spec,
    --linear-replayssm-cache-len,
    # Kernels.
    --attention-backend, --prefill-attention-backend, --decode-attention-backend,
    --mm-attention-backend, --mamba-backend, --linear-attn-backend, --linear-attn-prefill-backend,
    --linear-attn-decode-backend, --linear-attn-verify-backend, --dsa-prefill-backend,
    --dsa-decode-backend, --dsa-topk-backend, --dsa-paged-mqa-logits-backend, --nsa-prefill-backend,
    --nsa-decode-backend, --fp8-gemm-backend, --fp8-gemm-runner-backend, --fp4-gemm-backend,
    --fp4-gemm-runner-backend, --bf16-gemm-backend, --moe-runner-backend,
    --flashinfer-mxfp4-moe-precision, --enable-flashinfer-cutlass-moe,
    --enable-flashinfer-trtllm-moe, --enable-triton-kernel-moe,
    --disable-flashinfer-cutlass-moe-fp4-allgather, --disable-flashinfer-autotune,
    --flashinfer-autotune-skip-ops, --flashinfer-mla-disable-ragged, --enable-lean-attention,
    --triton-attention-num-kv-splits, --triton-attention-split-tile-size,
    --triton-attention-reduce-in-fp32, --enable-fused-qk-norm-rope,
    --enable-fused-moe-sum-all-reduce, --disable-shared-experts-fusion,
    --enforce-shared-experts-fusion,
    # Compilation, and CUDA graphs for prefill.
    --enable-torch-compile, --torch-compile-max-bs, --disable-cuda-graph-padding,
    --enable-cudagraph-gc, --cuda-graph-max-bs-prefill, --cuda-graph-bs-prefill,
    --cuda-graph-max-seq-len-prefill, --enable-piecewise-cuda-graph, --enforce-piecewise-cuda-graph,
    --piecewise-cuda-graph-tokens, --piecewise-cuda-graph-max-tokens,
    --piecewise-cuda-graph-compiler,
    # How the files are read.
    --weight-loader-disable-mmap, --weight-loader-prefetch-checkpoints,
    --weight-loader-prefetch-num-threads, --weight-loader-drop-cache-after-load, --model-checksum,
    # Communication among ranks.
    --dist-init-addr, --nccl-init-addr, --nccl-port, --dist-timeout, --pre-warm-nccl,
    --enable-p2p-check, --disable-custom-all-reduce, --enable-nccl-nvls, --enable-symm-mem,
    --enable-torch-symm-mem, --enable-mscclpp, --enable-layernorm-sp,
    --enable-flashinfer-allreduce-fusion, --enforce-disable-flashinfer-allreduce-fusion,
    --flashinfer-allreduce-fusion-backend, --enable-aiter-allreduce-fusion,
    --enable-rocm-allreduce-fusion, --enable-dp-lm-head,
    --enable-dp-attention-local-control-broadcast, --enable-attn-tp-input-scattered,
    --disable-attn-tp-gather,
    # Expert parallelism divides the experts among the same ranks as tensor parallelism does.
    --ep-size, --expert-parallel-size, --ep, --enable-ep-moe, --enable-deepep-moe,
    --moe-a2a-backend, --moe-dense-tp-size, --deepep-mode, --deepep-v2-mode, --deepep-config,
    --deepep-dispatcher-output-dtype, --enable-two-batch-overlap, --enable-single-batch-overlap,
    --tbo-token-distribution-threshold, --enable-eplb, --eplb-algorithm,
    --eplb-rebalance-num-iterations, --eplb-rebalance-layers-per-chunk, --ep-num-redundant-experts,
    --ep-dispatch-algorithm, --init-expert-location, --expert-distribution-recorder-mode,
    --expert-distribution-recorder-buffer-size, --enable-expert-distribution-metrics,
    # The transport between a prefill server and a decode server.
    --disaggregation-transfer-backend, --disaggregation-bootstrap-port, --disaggregation-ib-device,
    --disaggregation-decode-polling-interval, --num-reserved-decode-tokens, --mooncake-ib-device,
    # Images, audio and video.
    --enable-multimodal, --mm-enable-dp-encoder, --mm-process-config, --mm-processor-worker-num,
    --mm-io-worker-num, --mm-preprocess-cache-size-mb, --mm-feature-transport,
    --keep-mm-feature-on-device, --limit-mm-data-per-request, --image-processor-backend,
    --disable-fast-image-processor, --allowed-media-domains, --allow-private-media-hosts,
    --allowed-local-media-paths, --allow-local-media-files, --media-url-max-file-size-mb,
    --media-url-timeout,
    # LoRA adapters, within the slots that are modelled.
    --lora-backend, --max-loaded-loras, --max-host-loras, --lora-eviction-policy,
    --device-lora-eviction-policy, --max-lora-chunk-size, --enable-lora-overlap-loading,
    --lora-strict-loading,
    # Releasing memory changes nothing while the engine holds it.
    --enable-memory-saver, --enable-weights-cpu-backup,
    # How tokens are drafted and accepted.
    --speculative-num-steps, --speculative-eagle-topk, --speculative-num-draft-tokens,
    --speculative-accept-threshold-single, --speculative-accept-threshold-acc,
    --speculative-use-rejection-sampling, --speculative-use-block-verification,
    --speculative-attention-mode, --speculative-draft-attention-backend,
    --speculative-moe-runner-backend, --speculative-moe-a2a-backend, --speculative-token-map,
    --speculative-adaptive, --speculative-ngram-min-bfs-breadth,
    --speculative-ngram-max-bfs-breadth, --speculative-ngram-match-type,
    --speculative-ngram-max-trie-depth, --speculative-ngram-capacity,
  ]
  some_values:
    --dtype: [auto, half, float16, bfloat16, float, float32]
    --kv-cache-dtype: [auto, bf16, bfloat16, fp8_e4m3, fp8_e5m2]
    --mamba-ssm-dtype: [float32, bfloat16, float16]
    # Each of these names a checkpoint's own format.
    --quantization: [
      awq, awq_marlin, gptq, gptq_marlin, moe_wna16, fp8, w8a8_fp8, w8a8_int8, w4afp8,
      compressed-tensors, modelopt, modelopt_fp8, modelopt_fp4, modelopt_mixed, quark, mxfp4,
    ]
    --load-format: [auto, safetensors, pt, fastsafetensors, runai_streamer]
    --model-loader-extra-config:
      enable_multithread_load: any
      num_threads: any
    --device: [cuda, cpu]
    --disaggregation-mode: ["null", prefill, decode]
    --json-model-override-args:
      rope_scaling: any
      rope_parameters: any
      rope_theta: any
      max_position_embeddings: any
      text_config: {rope_scaling: any, rope_parameters: any, rope_theta: any, max_position_embeddings: any}
    --speculative-algorithm: [eagle, eagle3, nextn, ngram, standalone]
    --speculative-draft-model-quantization: [unquant]

variables:
  # kvcached patches the engine to allocate its KV cache on demand.
  prefixes: [SGLANG_, SGL_, KVCACHED_]
  any_value: [
    # These are modelled.
    SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN, SGLANG_USE_CPU_ENGINE,
    # Kubernetes sets these for a Service whose name begins with the prefix.
    "SGLANG_*SERVICE_HOST", "SGLANG_*SERVICE_PORT", "SGLANG_*SERVICE_PORT_*", SGLANG_PORT,
    "SGLANG_*_PORT", "SGLANG_*PORT_*_TCP*", "SGLANG_*PORT_*_UDP*",
    # Images and build scripts set these.
    "SGLANG_BUILD_*", SGLANG_IMAGE_TAG, SGLANG_VERSION, SGLANG_DISABLE_CUDNN_CHECK,
    SGLANG_SKIP_SGL_KERNEL_VERSION_CHECK,
    # Folders and downloads.
    "SGLANG_*CACHE_DIR", SGLANG_USE_MODELSCOPE, SGLANG_HF_CACHE_READ_ONLY, SGLANG_SORT_WEIGHT_FILES,
    SGLANG_PREFETCH_BLOCK_SIZE_MB, SGLANG_ENABLE_WEIGHT_PAGE_CACHE_PREFETCH,
    # Logs, metrics and traces.
    "SGLANG_LOG_*", SGLANG_LOGGING_CONFIG_PATH, SGLANG_DISABLE_REQUEST_LOGGING,
    "SGLANG_ENABLE_METRICS_*", "SGLANG_ENABLE_NVTX_*", "SGLANG_OTLP_*", "SGLANG_TRACE_*",
    "SGLANG_PROFILE_*", SGLANG_TORCH_PROFILER_DIR, SGLANG_RECORD_STEP_TIME, "SGLANG_CUDA_COREDUMP*",
    SGLANG_PYSPY_DUMP_BEFORE_CRASH,
    # Addresses, processes and time-outs.
    SGLANG_HOST_IP, "SGLANG_*_TIMEOUT", SGLANG_TIMEOUT_KEEP_ALIVE, SGLANG_SET_CPU_AFFINITY,
    SGLANG_AUTO_NUMA_BIND, SGLANG_NUMA_BIND_V2, SGLANG_CPU_OMP_THREADS_BIND, SGLANG_FORCE_SHUTDOWN,
    SGLANG_KILLPG_ON_SCHEDULER_EXCEPTION, SGLANG_BLOCK_NONZERO_RANK_CHILDREN,
    SGLANG_USE_MESSAGE_QUEUE_BROADCASTER, SGLANG_EMPTY_CACHE_INTERVAL,
    # The API server.
    SGLANG_API_KEY, SGLANG_ADMIN_API_KEY, SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION,
    "SGLANG_ENABLE_REQUEST_*", SGLANG_DEFAULT_THINKING, SGLANG_MAX_THINK_TOKENS,
    SGLANG_MAX_NEW_TOKENS_LIMIT, SGLANG_TOOL_STRICT_LEVEL, SGLANG_FORWARD_UNKNOWN_TOOLS,
    "SGLANG_GRAMMAR_*", SGLANG_DISABLE_OUTLINES_DISK_CACHE, SGLANG_DETOKENIZER_MAX_STATES,
    SGLANG_FORCE_STREAM_INTERVAL, SGLANG_RETURN_ORIGINAL_LOGPROB, SGLANG_PATCH_TOKENIZER,
    SGLANG_IMAGE_MAX_PIXELS, SGLANG_VLM_CACHE_SIZE_MB, SGLANG_USE_CUDA_IPC_TRANSPORT,
    SGLANG_USE_IPC_POOL_HANDLE_CACHE, SGLANG_MM_FEATURE_CACHE_MB,
    # Scheduling.
    SGLANG_ENABLE_SPEC_V2, SGLANG_ENABLE_OVERLAP_PLAN_STREAM, "SGLANG_SCHEDULER_*",
    "SGLANG_PREFILL_DELAYER_*", "SGLANG_*NEW_TOKEN_RATIO*", SGLANG_CLIP_MAX_NEW_TOKENS_ESTIMATION,
    SGLANG_RETRACT_DECODE_STEPS, SGLANG_CHUNKED_PREFIX_CACHE_THRESHOLD,
    SGLANG_MAX_KV_CHUNK_CAPACITY, SGLANG_DISABLE_CONSECUTIVE_PREFILL_OVERLAP,
    SGLANG_OPT_MAMBA_SKIP_DECODE_LOCK, "SGLANG_*_WAR_BARRIER", "SGLANG_HICACHE_*",
    # Kernels.
    SGLANG_ENABLE_JIT_DEEPGEMM, SGL_ENABLE_JIT_DEEPGEMM, "SGLANG_JIT_*", "SGL_JIT_*", "SGLANG_DG_*",
    "SGL_DG_*", "SGLANG_DEEPGEMM_*", "SGLANG_OPT_DEEPGEMM_*", SGLANG_USE_DEEPGEMM_BMM,
    SGLANG_ENABLE_FLASHINFER_GEMM, SGLANG_ENABLE_FLASHINFER_FP8_GEMM,
    SGLANG_IS_FLASHINFER_AVAILABLE, "SGLANG_FLASHINFER_AUTOTUNE_*",
    SGLANG_FLASHINFER_WORKSPACE_SIZE, "SGLANG_FLASHINFER_USE_*", "SGLANG_FLASHINFER_*_TILE_SIZE",
    SGLANG_FLASHINFER_NUM_MAX_DISPATCH_TOKENS_PER_RANK, "SGLANG_TRITON_*", "SGLANG_TRTLLM_*",
    SGLANG_CUTLASS_MOE, SGLANG_FORCE_FP8_MARLIN, SGLANG_ENABLE_TORCH_COMPILE,
    SGLANG_TORCH_COMPILE_MODE, SGLANG_ENABLE_TORCH_INFERENCE_MODE,
    SGLANG_ENABLE_DETERMINISTIC_INFERENCE, "SGLANG_BATCH_INVARIANT_OPS_*", SGLANG_DSA_FUSE_TOPK,
    SGLANG_NSA_FUSE_TOPK, SGLANG_OPT_USE_TOPK_V2, "SGLANG_OPT_FUSED_*",
    SGLANG_ENABLE_MOE_DEFERRED_FINALIZE, SGLANG_MOE_PADDING, SGLANG_USE_AITER, SGLANG_USE_AITER_AG,
    SGLANG_USE_AITER_UNIFIED_ATTN, SGLANG_USE_ROCM700A, "SGLANG_AITER_MLA_*",
    SGLANG_ROCM_FUSED_DECODE_MLA, SGLANG_ROCM_DISABLE_LINEARQUANT, SGLANG_ROCM_USE_MULTI_STREAM,
    # Communication among ranks.
    SGLANG_SKIP_P2P_CHECK, SGLANG_USE_1STAGE_ALLREDUCE, SGLANG_ENABLE_PCIE_IPC_ALLREDUCE,
    "SGLANG_*CUSTOM_ALL_REDUCE_V2*", "SGLANG_DP_USE_*", "SGLANG_DEEPEP_*", "SGLANG_MORI_*",
    "SGLANG_MOONCAKE_*", "SGLANG_NIXL_*", "SGLANG_DISAGGREGATION_*", SGLANG_MOE_NVFP4_DISPATCH,
    SGLANG_SYNC_TOKEN_IDS_ACROSS_TP,
    # Each rank holds the whole shared expert, which only adds memory.
    SGLANG_SHARED_EXPERT_TP1, SGLANG_DP_SHARED_EXPERT_LOCAL,
  ]
  some_values:
    SGLANG_ENABLE_POST_CAPTURE_KV_SIZING: ["0", "false"]
    SGLANG_INT4_WEIGHT: ["0", "false"]
    SGLANG_MAMBA_SSM_DTYPE: [float32]
