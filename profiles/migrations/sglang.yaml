# The flags, values and variables that SGLang has given up, from 0.4.0 to 1.0.1. docs/upgrades.md
# describes the format. The costs are model-labelled.

declared_in: [srt/server_args.py, srt/arg_groups/fields/*.py, cli/serve.py]

rejections:
  - 'error: unrecognized arguments: (?P<words>.+)'
  - 'error: ambiguous option: (?P<words>\S+)'
  - '(?:error:|Environment variable) (?P<words>--[\w-]+|[A-Z]\w+) (?:was removed in SGLang|is no longer supported)'
  - '(?:error: argument|ValueError:) (?P<flag>--\S+): (?:invalid choice: )?(?:''?(?P<value>[\w-]+)''? (?:was removed|\(choose))?'

migrations:
  # CUDA graphs.
  - {switch: --disable-cuda-graph, versions: ">=1.0", still_parsed: true, set: {--disable-decode-cuda-graph: true, --disable-prefill-cuda-graph: true}}
  - renamed:
      --cuda-graph-max-bs: --cuda-graph-max-bs-decode
      --cuda-graph-bs: --cuda-graph-bs-decode
      --disable-piecewise-cuda-graph: --disable-prefill-cuda-graph
      --piecewise-cuda-graph-max-tokens: --cuda-graph-max-bs-prefill
      --piecewise-cuda-graph-tokens: --cuda-graph-bs-prefill
      --piecewise-cuda-graph-compiler: --cuda-graph-tc-compiler
    versions: ">=0.5.20"
  - {switch: --enable-piecewise-cuda-graph, versions: ">=0.5.14", cost: none, note: graphs for prefill are the default}
  - {switch: --enable-breakable-cuda-graph, versions: ">=0.5.20", set: {--cuda-graph-backend-prefill: breakable}}
  - {switch: --enforce-piecewise-cuda-graph, versions: ">=0.5.20", set: {--cuda-graph-backend-prefill: tc_piecewise}}
  - {flag: [--cuda-graph-backend-prefill, --cuda-graph-backend-decode], value: tc_piecewise, versions: ">=0.5.22", cost: speed}
  - {flag: --cuda-graph-tc-compiler, versions: ">=0.5.22", cost: speed}

  # Parallel sizes.
  - {switch: --enable-dp-attention, when: --attn-dp-size, versions: ">=1.0", still_parsed: true, cost: none, note: --attn-dp-size is enough}
  - {switch: --enable-dp-attention, versions: ">=1.0", still_parsed: true, set: {--attn-dp-size: "{--dp-size}"}, remove: --dp-size}
  - {switch: --enable-dp-attention, versions: ">=1.0", still_parsed: true, cost: none, note: it had no effect without --dp-size}
  - {switch: --enable-ep-moe, versions: ">=0.5.5", set: {--ep-size: "{--tp-size}"}}
  - {switch: --enable-ep-moe, versions: ">=0.5.5", cost: none, note: it had no effect without --tp-size}
  - {renamed: {--max-micro-batch-size: --pp-max-micro-batch-size}, versions: ">=0.5.4"}
  - {flag: [--dsa-prefill-cp-mode, --nsa-prefill-cp-mode, --prefill-cp-mode], value: in-seq-split, versions: ">=0.5.20", set: {--cp-strategy: zigzag}}
  - {flag: [--dsa-prefill-cp-mode, --nsa-prefill-cp-mode], value: round-robin-split, versions: ">=0.5.20", set: {--cp-strategy: interleave}}
  - switch: [--enable-dsa-prefill-context-parallel, --enable-nsa-prefill-context-parallel]
    versions: ">=0.5.20"
    set: {--enable-prefill-cp: true, --cp-strategy: interleave}
  - {switch: --enable-prefill-context-parallel, versions: ">=0.5.20", set: {--enable-prefill-cp: true, --cp-strategy: zigzag}}
  - {switch: --elastic-ep-rejoin, versions: ">=0.5.21", set: {--elastic-ep-join-mode: recover}}

  # Abbreviations that newer flags have made ambiguous.
  - {renamed: {--speculative-draft: --speculative-draft-model-path}, versions: ">=0.5.2"}
  - {renamed: {--pp: --pp-size}, versions: ">=0.5.4"}
  - {renamed: {--max-running: --max-running-requests}, versions: ">=1.0.1"}

  # Mixture of experts.
  - {switch: --enable-deepep-moe, versions: ">=0.5.5", set: {--moe-a2a-backend: deepep}}
  - {renamed: {--enable-flashinfer-moe: --enable-flashinfer-cutlass-moe}, versions: ">=0.4.10"}
  - {switch: --enable-flashinfer-cutlass-moe, versions: ">=0.5.5", set: {--moe-runner-backend: flashinfer_cutlass}}
  - {switch: --enable-flashinfer-cutedsl-moe, versions: ">=0.5.5", set: {--moe-runner-backend: flashinfer_cutedsl}}
  - {switch: --enable-flashinfer-mxfp4-moe, versions: ">=0.5.5", set: {--moe-runner-backend: flashinfer_mxfp4}}
  - {switch: --enable-flashinfer-trtllm-moe, versions: ">=0.5.5", set: {--moe-runner-backend: flashinfer_trtllm}}
  - {switch: --enable-triton-kernel-moe, versions: ">=0.5.5", set: {--moe-runner-backend: triton_kernel}}
  - {flag: [--moe-runner-backend, --speculative-moe-runner-backend], value: triton_kernel, versions: ">=1.0.1", cost: speed}
  - {flag: [--moe-a2a-backend, --speculative-moe-a2a-backend], value: flashinfer, versions: ">=1.0", becomes: flashinfer_nvlink_one_sided}
  - {flag: --n-share-experts-fusion, versions: ">=0.4.7", cost: speed}
  - {switch: --disable-shared-experts-fusion, versions: ">=0.4.6 <0.4.7", cost: speed}
  - {renamed: {--enable-deepep-waterfill: --enable-waterfill}, versions: ">=0.5.16"}
  - {switch: --enable-expert-distribution-metrics, versions: ">=0.5.18", set: {--expert-balancedness-report-mode: server_log}}
  - {renamed: {--kt-amx-method: --kt-method, --kt-amx-weight-path: --kt-weight-path}, versions: ">=0.5.6"}

  # Attention and other kernels. From 0.5.1 to 0.5.6, --disable-flashinfer abbreviates another flag.
  - {switch: --disable-flashinfer, versions: ">=0.4.2 <0.5.1", set: {--attention-backend: triton}}
  - {switch: --disable-flashinfer, versions: ">=0.5.7", set: {--attention-backend: triton}}
  - {switch: --disable-flashinfer-sampling, versions: ">=0.4.2", set: {--sampling-backend: pytorch}}
  - {switch: --enable-flashinfer-mla, versions: ">=0.4.8", set: {--attention-backend: flashinfer}}
  - {switch: --enable-flashmla, versions: ">=0.4.8 <1.0", set: {--attention-backend: flashmla}}
  - {switch: --enable-flashmla, versions: ">=1.0.1", ignored: true, set: {--attention-backend: flashmla}, note: it now abbreviates --enable-flashmla-prefill-token-packing}
  - {switch: --disable-mla, versions: ">=0.4.6", cost: speed}
  - {renamed: {--nsa-prefill: --nsa-prefill-backend}, versions: ">=0.5.8"}
  - {renamed: {--nsa-decode: --dsa-decode-backend, --nsa-decode-backend: --dsa-decode-backend, --nsa-prefill-backend: --dsa-prefill-backend}, versions: ">=0.5.20"}
  - flag: &attention [--attention-backend, --decode-attention-backend, --prefill-attention-backend, --speculative-draft-attention-backend]
    value: nsa
    versions: ">=1.0"
    becomes: dsa
  - {flag: *attention, value: compressed, versions: ">=1.0", becomes: dsv4}
  - {flag: *attention, value: tokenspeed_mla, versions: ">=1.0", cost: speed, note: "the nearest is cutedsl_mla with --kv-cache-dtype fp8_e4m3, and trtllm_mla for prefill"}
  - {flag: *attention, value: hybrid_linear_attn, versions: ">=0.5.3", cost: none}
  - {flag: *attention, value: cutlass_mla, versions: ">=0.5.20", cost: speed}
  - {flag: *attention, value: dual_chunk_flash_attn, versions: ">=0.5.20", cost: answers}
  - {flag: --fp4-gemm-backend, value: cutlass, versions: ">=0.5.16", cost: speed}
  - {switch: --enable-flashinfer-autotune, versions: ">=0.5.7", cost: none, note: autotuning is the default}
  - {switch: --enable-flashinfer-allreduce-fusion, versions: ">=1.0", set: {--flashinfer-allreduce-fusion-backend: auto}}
  - {flag: --monokernel-backend, value: amd, versions: ">=1.0", set: {--enable-amd-monokernel: true}}
  - {flag: --monokernel-backend, value: msa, versions: ">=1.0", set: {--enable-nvidia-megakernel: true}}
  - {renamed: {--hierarchical-sparse-attention-extra-config: --hisparse-config}, versions: ">=0.5.10 <0.5.12"}
  - {switch: --enable-double-sparsity, versions: ">=0.5.11", cost: answers}
  - {flag: [--ds-channel-config-path, --ds-heavy-channel-num, --ds-heavy-channel-type, --ds-heavy-token-num, --ds-sparse-decode-threshold], versions: ">=0.5.11", cost: none}

  # The model, its types and its caches.
  - {renamed: {--impl: --model-impl}, versions: ">=0.4.10"}
  - {flag: --torchao-config, versions: ">=0.5.18", cost: answers, note: the weights are then not quantized}
  - {flag: --quantization, value: qoq, versions: ">=0.5.16", cost: answers}
  - {flag: --quantization, value: marlin, versions: ">=0.5.20", cost: speed, note: the checkpoint names its own method}
  - {flag: --hybrid-kvcache-ratio, versions: ">=0.5.14", cost: capacity, note: --swa-full-tokens-ratio divides the KV cache now}
  - renamed:
      --mamba-scheduler-strategy: --mamba-radix-cache-strategy
      --enable-gdn-replayssm-spec: --enable-linear-replayssm-spec
    versions: ">=0.5.20"
  - {switch: --disable-hicache-numa-detect, versions: ">=0.5.10", cost: speed}
  - {flag: --dllm-block-size, versions: ">=0.5.7", cost: answers, note: the file of --dllm-algorithm-config holds such settings}
  - {flag: [--mm-max-concurrent-calls, --mm-per-request-timeout], versions: ">=0.5.10", cost: none}
  - {switch: --keep-mm-feature-on-device, versions: ">=0.5.21", set: {--mm-feature-transport: cuda_ipc}}
  - {switch: --disable-fast-image-processor, versions: ">=1.0", set: {--image-processor-backend: pil}}

  # Speculative decoding.
  - {switch: --disable-overlap-cg-plan, versions: ">=0.4.10", cost: none}
  - {switch: --enable-beta-spec, versions: ">=0.5.5", cost: speed}
  - {flag: [--speculative-ngram-branch-length, --speculative-ngram-min-match-window-size, --speculative-ngram-max-match-window-size], versions: ">=0.5.10", cost: speed, note: --speculative-ngram-max-trie-depth bounds the matches now}
  - {renamed: {--speculative-dflash-draft-window-size: --speculative-draft-window-size}, versions: ">=0.5.20"}
  - {switch: --speculative-skip-dp-mlp-sync, versions: ">=0.5.23", cost: speed}

  # Scheduling, and prefill apart from decode.
  - {switch: --enable-overlap-schedule, versions: ">=0.4.2", cost: none, note: it is the default}
  - {flag: --prefill-only-one-req, switch: --disable-jump-forward, versions: ">=0.4.4", cost: speed}
  - {flag: --pdlb-url, versions: ">=0.5.2", cost: answers, note: the server then does not register with the load balancer}
  - {flag: --load-watch-interval, versions: ">=0.5.7", cost: none}
  - {switch: --disaggregation-decode-enable-fake-auto, versions: ">=0.5.9", cost: answers}
  - {flag: [--disaggregation-decode-dp, --disaggregation-decode-tp, --disaggregation-prefill-pp], versions: ">=0.5.10", cost: none}
  - {switch: --record-nolora-graph, versions: ">=0.5.13", cost: speed}
  - {renamed: {--optimistic-prefill-retries: --optimistic-prefill-attempts}, versions: ">=0.5.16"}
  - {switch: --prefill-round-robin-balance, versions: ">=0.5.20", cost: none}
  - {switch: --enable-pdmux, flag: [--pdmux-config-path, --sm-group-num], versions: ">=1.0.1", cost: speed}

  # The server and what it answers.
  - {renamed: {--file-storage-pth: --file-storage-path}, versions: ">=0.4.4"}
  - {switch: --return-hidden-states, versions: ">=0.4.4 <0.4.8", cost: answers, note: each request asks for them with return_hidden_states}
  - {switch: --return-hidden-states, versions: ">=0.4.8", still_parsed: true, set: {--enable-return-hidden-states: true}}
  - {flag: --multi-item-scoring-delimiter, versions: ">=0.5.11", cost: answers, note: --enable-mis scores several items without a delimiter of your choice}
  - {renamed: {--stream-output: --incremental-streaming-output}, versions: ">=0.5.20"}
  - {flag: --tool-call-parser, value: qwen25, versions: ">=1.0", becomes: qwen}
  - {flag: --tool-call-parser, value: glm45, versions: ">=1.0", becomes: glm}
  - {switch: --smg-grpc-mode, versions: ">=1.0.1", cost: answers, note: "the server then speaks HTTP, and --grpc-port starts another gRPC service"}
  - {flag: [--smg-http-sidecar-port, --grpc-http-sidecar-port], versions: ">=1.0.1", cost: none}
  - {renamed: {--disable-disk-cache: --disable-outlines-disk-cache}, versions: ">=0.4.2"}
  - {switch: [--disable-outlines-disk-cache, --show-time-cost, --triton-attention-reduce-in-fp32], versions: ">=1.0", cost: none, note: it had no effect}

  # Monitoring and debugging.
  - {switch: --disable-nan-detection, versions: ">=0.4.1", cost: none}
  - {switch: --enable-nan-detection, versions: ">=0.5.13", cost: none}
  - {switch: --debug-tensor-dump-prefill-only, versions: ">=0.5.4", cost: none}
  - {flag: --custom-sigquit-handler, versions: ">=0.5.14", cost: none}
  - {flag: --debug-tensor-dump-inject, versions: ">=0.5.14", cost: answers}
  - {renamed: {--oltp-traces-endpoint: --otlp-traces-endpoint}, versions: ">=0.5.5"}
  - {switch: --collect-tokens-histogram, versions: ">=0.5.20", cost: none, note: --enable-metrics collects it}

  # Variables that stop the start.
  - renamed:
      SGL_CHUNKED_PREFIX_CACHE_THRESHOLD: SGLANG_CHUNKED_PREFIX_CACHE_THRESHOLD
      SGL_CPU_QUANTIZATION: SGLANG_CPU_QUANTIZATION
      SGL_DG_CACHE_DIR: SGLANG_DG_CACHE_DIR
      SGL_DG_USE_NVRTC: SGLANG_DG_USE_NVRTC
      SGL_ENABLE_JIT_DEEPGEMM: SGLANG_ENABLE_JIT_DEEPGEMM
      SGL_FORCE_SHUTDOWN: SGLANG_FORCE_SHUTDOWN
      SGL_JIT_DEEPGEMM_PRECOMPILE: SGLANG_JIT_DEEPGEMM_PRECOMPILE
      SGL_USE_DEEPGEMM_BMM: SGLANG_USE_DEEPGEMM_BMM
      SYNC_TOKEN_IDS_ACROSS_TP: SGLANG_SYNC_TOKEN_IDS_ACROSS_TP
      SGLANG_AITER_MLA_DCP_DECODE_BACKEND: SGLANG_AITER_MLA_DECODE_BACKEND
      SGLANG_DISABLE_CONSECUTIVE_PREFILL_OVERLAP: SGLANG_DISABLE_OVERLAP_AFTER_PREFILL
      SGLANG_EPLB_ROCM_P2P_BATCH_CHUNK_SIZE: SGLANG_EPLB_P2P_BATCH_CHUNK_SIZE
      SGLANG_K31_DECODE_MOE: SGLANG_USE_CUDA_MXFP4_DECODE_MOE
      SGLANG_K3_FLYDSL_SOURCE: SGLANG_USE_HIP_K3_FLYDSL_SOURCE
      SGLANG_OPT_SWA_RELEASE_LEAF_LOCK_AFTER_WINDOW: SGLANG_OPT_RELEASE_PREFILL_SWA
      SGLANG_Q35MF_BK_VEC_COPY: SGLANG_OPT_SMALL_FIELD_COPY_VECTORIZED
      SGLANG_Q35MF_EDGE_CHAIN_TREE: SGLANG_OPT_TRTLLM_MHA_CHAIN_VERIFY
      SGLANG_Q35MF_EDGE_MULTIHOST_TCP: SGLANG_OPT_SCHEDULER_SHM_SYNC_LEADER_TCP
      SGLANG_Q35MF_EDGE_PACKED_VERIFY_BCAST: SGLANG_OPT_SPEC_PACKED_VERIFY_BCAST
      SGLANG_Q35MF_EDGE_SHM_SYNC: SGLANG_OPT_SCHEDULER_SHM_SYNC
      SGLANG_Q35MF_EDGE_SHM_SYNC_MULTIHOST: SGLANG_OPT_SCHEDULER_SHM_SYNC_MULTIHOST
      SGLANG_Q35MF_EDGE_SPARSE_VERIFY_SAMPLING: SGLANG_OPT_SPEC_COMPACT_VERIFY_SAMPLING
      SGLANG_Q35MF_MKH_N3B: SGLANG_OPT_SPEC_VERIFY_REUSE_STAGED_INPUTS
      SGLANG_Q35MF_MKH_N3C: SGLANG_OPT_SPEC_POST_VERIFY_ONE_LAUNCH_LOAD
      SGLANG_ROCM_K3_KDA_FUSED_BACKEND: SGLANG_USE_HIP_K3_KDA_FUSED_BACKEND
      SGLANG_USE_TRITON_ROUTER_SUM: SGLANG_USE_CUSTOM_ROUTER_SUM
      SGLANG_PREFILL_DELAYER_MAX_DELAY_PASSES: --prefill-delayer-max-delay-passes
      SGLANG_PREFILL_DELAYER_TOKEN_USAGE_LOW_WATERMARK: --prefill-delayer-token-usage-low-watermark
    versions: ">=1.0"
  # SGLang rejects SGL_X only if it knows SGLANG_X, so any other is renamed after the error.
  - {renamed: {SGL_*: SGLANG_*}}
  - {variable: SGLANG_FLASHINFER_MNNVL_CUTEDSL_AR_FUSION, value: &true '(?i:1|true|yes|y)', versions: ">=1.0", set: {--flashinfer-allreduce-fusion-backend: cutedsl}}
  - {variable: SGLANG_SCHEDULER_DECREASE_PREFILL_IDLE, value: *true, versions: ">=1.0", set: {--enable-prefill-delayer: true}}
  - {variable: SGLANG_ROCM_OPT_DSPARK_FP8_LM_HEAD, value: *true, versions: ">=1.0", set: {--speculative-dspark-lm-head-dtype: fp8}}
  - {variable: SGLANG_USE_CUDA_IPC_TRANSPORT, value: *true, versions: ">=1.0", set: {--mm-feature-transport: cuda_ipc}}
  - {variable: SGLANG_USE_CUDA_IPC_TRANSPORT, versions: ">=1.0", set: {--mm-feature-transport: cpu}}
  - {variable: SGLANG_ENABLE_DSV41_ENGRAM_HOST_TABLE, value: *true, versions: ">=1.0", set: {--engram-config.placement: cpu}, note: &in_json that is a key of the JSON value}
  - {variable: SGLANG_DSV41_ENGRAM_HOST_TABLE_LAYOUT, value: shared, when: --engram-config, versions: ">=1.0", set: {--engram-config.replication: per_node}, note: *in_json}
  - {variable: SGLANG_OPT_DSV41_ENGRAM_PEER_SHARDS, value: *true, versions: ">=1.0", set: {--engram-config.lookup: peer_read}, note: *in_json}
  - variable: SGLANG_DISAGGREGATION_SAMPLING_MASK_MAX_TOKENS
    value: '[1-9]\d*'
    versions: ">=1.0"
    set: {SGLANG_ENABLE_DISAGG_SAMPLING_MASK: "1", --sampling-mask-max-tokens: "{value}"}
  - variable: [
      SGLANG_FLASHINFER_MNNVL_CUTEDSL_AR_FUSION, SGLANG_SCHEDULER_DECREASE_PREFILL_IDLE, SGLANG_ROCM_OPT_DSPARK_FP8_LM_HEAD,
      SGLANG_ENABLE_DSV41_ENGRAM_HOST_TABLE, SGLANG_DSV41_ENGRAM_HOST_TABLE_LAYOUT, SGLANG_OPT_DSV41_ENGRAM_PEER_SHARDS,
      SGLANG_DISAGGREGATION_SAMPLING_MASK_MAX_TOKENS, SGLANG_ENABLE_CP_V2, SGLANG_TRACE_QWEN35_FINAL_NORM,
      SGLANG_OPT_SM120_MTP_ROUTER_TOP22, SGLANG_DSPARK_FAST_SAMPLING]
    versions: ">=1.0"
    cost: none
  - {variable: SGLANG_DSPARK_FOLDED_SAMPLING, versions: ">=1.0", cost: speed, note: SGLANG_DSPARK_USE_GREEDY_DRAFT=1 makes the draft greedy}
  - {variable: SGL_DSA_TOPK_ROW_SPLIT, versions: ">=1.0", cost: speed, note: "SGLang names SGLANG_DSA_TOPK_ROW_SPLIT, which its Python code does not read"}
  - {variable: SGLANG_USE_SGL_XPU, versions: ">=1.0", cost: speed, note: --moe-runner-backend triton selects the Triton kernels}

  # Variables that are ignored.
  - {variable: [SGLANG_ENABLE_FLASHINFER_GEMM, SGLANG_ENABLE_FLASHINFER_FP8_GEMM, SGLANG_SUPPORT_CUTLASS_BLOCK_FP8], versions: ">=0.5.10", ignored: true, cost: speed, note: --fp8-gemm-backend selects the kernels}
  - {variable: SGLANG_FLASHINFER_FP4_GEMM_BACKEND, versions: ">=0.5.10", ignored: true, cost: speed, note: --fp4-gemm-backend selects the kernels}
  - {variable: SGLANG_ENABLE_SPEC_V2, versions: ">=1.0.1", ignored: true, cost: speed}
  - variable: [SGL_DISABLE_TP_MEMORY_INBALANCE_CHECK, SGLANG_DISABLE_TP_MEMORY_INBALANCE_CHECK]
    value: *true
    versions: ">=0.5.23"
    ignored: true
    set: {SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK: "0"}
  - renamed:
      SGLANG_GC_LOG: SGLANG_LOG_GC
      SGLANG_CUTEDSL_MOE_NVFP4_DISPATCH: SGLANG_MOE_NVFP4_DISPATCH
      SGLANG_ENABLE_THINKING: SGLANG_DEFAULT_THINKING
      SGLANG_REASONING_EFFORT: SGLANG_DSV4_REASONING_EFFORT
      SGLANG_USE_JIT_ALL_REDUCE: SGLANG_OPT_USE_CUSTOM_ALL_REDUCE_V2
    versions: ">=0.5.23"
    ignored: true
  - {variable: SGLANG_QUEUED_TIMEOUT_MS, versions: ">=0.5.23", ignored: true, cost: none, note: SGLANG_REQ_WAITING_TIMEOUT takes seconds}
  - {variable: SGLANG_FORWARD_TIMEOUT_MS, versions: ">=0.5.23", ignored: true, cost: none, note: SGLANG_REQ_RUNNING_TIMEOUT takes seconds}
  - {variable: SGLANG_CUTLASS_MOE, value: *true, versions: ">=0.5.23", ignored: true, set: {--moe-runner-backend: cutlass}}
  - {variable: SGLANG_ENABLE_GRPC, versions: ">=0.5.23", ignored: true, cost: none, note: --grpc-port starts the gRPC service}
