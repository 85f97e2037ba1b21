# What a llama.cpp command may hold and still be understood. Only an understood command is refused or
# changed on an estimate. A name belongs here if it cannot make the weights or the KV cache smaller
# than estimated, move them to other devices, or loosen the engine's start-up checks. The flags of
# engines/llamacpp.yaml need no entry, unless only some of their values are modelled.
# The lists are model-labelled.

flags:
  any_value: [
    # The HTTP server and its pages.
    --alias, -a, --tags, --reuse-port, --path, --ssl-key-file, --timeout, -to, --threads-http,
    --metrics, --props, --slots, --no-slots, --slot-save-path, --media-path, --tools, --ui, --no-ui,
    --webui, --no-webui, --ui-config, --webui-config, --ui-config-file, --webui-config-file,
    --ui-mcp-proxy, --no-ui-mcp-proxy, --webui-mcp-proxy, --no-webui-mcp-proxy,
    # Templates and parsers.
    --jinja, --no-jinja, --chat-template, --chat-template-file, --chat-template-kwargs, --reasoning,
    -rea, --reasoning-format, --reasoning-budget, --reasoning-budget-message, --skip-chat-parsing,
    --no-skip-chat-parsing, --prefill-assistant, --no-prefill-assistant, --escape, -e, --no-escape,
    --special, -sp, --spm-infill, --reverse-prompt, -r, --pooling, --embd-normalize,
    # Sampling.
    --predict, --n-predict, -n, --seed, -s, --samplers, --sampler-seq, --sampling-seq, --ignore-eos,
    --temp, --temperature, --top-k, --top-p, --min-p, --top-nsigma, --top-n-sigma, --typical,
    --typical-p, --xtc-probability, --xtc-threshold, --repeat-last-n, --repeat-penalty,
    --presence-penalty, --frequency-penalty, --dry-multiplier, --dry-base, --dry-allowed-length,
    --dry-penalty-last-n, --dry-sequence-breaker, --adaptive-target, --adaptive-decay,
    --dynatemp-range, --dynatemp-exp, --mirostat, --mirostat-lr, --mirostat-ent, --logit-bias, -l,
    --grammar, --grammar-file, --json-schema, -j, --json-schema-file, -jf, --backend-sampling, -bs,
    # Logs.
    --log-disable, --log-file, --log-colors, --verbose, --log-verbose, -v, --verbosity,
    --log-verbosity, -lv, --log-prefix, --no-log-prefix, --log-timestamps, --no-log-timestamps,
    --perf, --no-perf,
    # Threads.
    --threads, -t, --threads-batch, -tb, --cpu-mask, -C, --cpu-mask-batch, -Cb, --cpu-range, -Cr,
    --cpu-range-batch, -Crb, --cpu-strict, --cpu-strict-batch, --prio, --prio-batch, --poll,
    --poll-batch, --numa,
    # How the file is read.
    --offline, --mlock, --mmap, --no-mmap, --direct-io, -dio, --no-direct-io, -ndio, --repack,
    --no-repack, -nr, --no-host, --op-offload, --no-op-offload, --check-tensors, --warmup,
    --no-warmup,
    # Slots, and the prompt cache in host memory.
    --cont-batching, -cb, --no-cont-batching, -nocb, --keep, --context-shift, --no-context-shift,
    --defrag-thold, -dt, --slot-prompt-similarity, -sps, --cache-prompt, --no-cache-prompt,
    --cache-reuse, --cache-ram, -cram, --cache-idle-slots, --no-cache-idle-slots, --ctx-checkpoints,
    --swa-checkpoints, -ctxcp, --checkpoint-every-n-tokens, -cpent,
    # The shape of the rotary embedding.
    --rope-scaling, --rope-freq-base, --yarn-orig-ctx, --yarn-ext-factor, --yarn-attn-factor,
    --yarn-beta-slow, --yarn-beta-fast,
    # These add a little memory, or none.
    --lora, --lora-scaled, --lora-init-without-apply, --control-vector, --control-vector-scaled,
    --control-vector-layer-range, --mmproj-auto, --mmproj-offload, --image-min-tokens,
    --image-max-tokens,
    # Drafting without a second model.
    --spec-type, --spec-default, --spec-draft-n-max, --spec-draft-n-min, --spec-draft-p-min,
    --draft-p-min, --spec-draft-p-split, --draft-p-split, --draft, --draft-n, --draft-max,
    --draft-min, --draft-n-min, --spec-ngram-mod-n-min, --spec-ngram-mod-n-max,
    --spec-ngram-mod-n-match, --spec-ngram-size-n, --spec-ngram-size-m, --spec-ngram-min-hits,
    --spec-ngram-simple-size-n, --spec-ngram-simple-size-m, --spec-ngram-simple-min-hits,
    --spec-ngram-map-k-size-n, --spec-ngram-map-k-size-m, --spec-ngram-map-k-min-hits,
    --spec-ngram-map-k4v-size-n, --spec-ngram-map-k4v-size-m, --spec-ngram-map-k4v-min-hits,
    --lookup-cache-static, -lcs, --lookup-cache-dynamic, -lcd,
    # The KV cache stays on the GPU, as it does by default.
    --kv-offload, -kvo,
  ]
  some_values:
    --cache-type-k: &cache_types [f32, f16, bf16, q8_0]
    --cache-type-v: *cache_types
    --split-mode: &split_modes [none, layer]
    --device: &devices [
      none, cuda0, cuda1, cuda2, cuda3, cuda4, cuda5, cuda6, cuda7,
      rocm0, rocm1, rocm2, rocm3, rocm4, rocm5, rocm6, rocm7,
      "cuda0,cuda1", "cuda0,cuda1,cuda2", "cuda0,cuda1,cuda2,cuda3", "cuda2,cuda3",
      "rocm0,rocm1", "rocm0,rocm1,rocm2", "rocm0,rocm1,rocm2,rocm3", "rocm2,rocm3",
    ]

variables:
  prefixes: [LLAMA_ARG_, GGML_]
  any_value: [
    # These stand for flags that are modelled.
    LLAMA_ARG_MODEL, LLAMA_ARG_HF_REPO, LLAMA_ARG_HF_FILE, LLAMA_ARG_CTX_SIZE, LLAMA_ARG_N_PARALLEL,
    LLAMA_ARG_KV_UNIFIED, LLAMA_ARG_N_GPU_LAYERS, LLAMA_ARG_UBATCH, LLAMA_ARG_BATCH,
    LLAMA_ARG_FLASH_ATTN, LLAMA_ARG_SWA_FULL, LLAMA_ARG_FIT, LLAMA_ARG_FIT_TARGET,
    LLAMA_ARG_FIT_CTX, LLAMA_ARG_MAIN_GPU, LLAMA_ARG_HOST, LLAMA_ARG_PORT, LLAMA_ARG_API_PREFIX,
    LLAMA_ARG_SSL_CERT_FILE, LLAMA_ARG_EMBEDDINGS, LLAMA_ARG_RERANKING, LLAMA_ARG_ROPE_SCALE,
    # These stand for the flags above.
    LLAMA_ARG_ALIAS, LLAMA_ARG_TAGS, LLAMA_ARG_REUSE_PORT, LLAMA_ARG_STATIC_PATH,
    LLAMA_ARG_SSL_KEY_FILE, LLAMA_ARG_API_KEY_FILE, LLAMA_ARG_TIMEOUT, LLAMA_ARG_THREADS,
    LLAMA_ARG_THREADS_HTTP, "LLAMA_ARG_ENDPOINT_*", LLAMA_ARG_TOOLS, LLAMA_ARG_UI, "LLAMA_ARG_UI_*",
    LLAMA_ARG_WEBUI, "LLAMA_ARG_WEBUI_*", LLAMA_ARG_NO_WEBUI, LLAMA_ARG_JINJA,
    "LLAMA_ARG_CHAT_TEMPLATE*", LLAMA_ARG_REASONING, LLAMA_ARG_THINK, "LLAMA_ARG_THINK_*",
    LLAMA_ARG_SKIP_CHAT_PARSING, LLAMA_ARG_PREFILL_ASSISTANT, LLAMA_ARG_POOLING,
    LLAMA_ARG_N_PREDICT, LLAMA_ARG_TOP_K, LLAMA_ARG_BACKEND_SAMPLING, "LLAMA_ARG_LOG_*",
    LLAMA_ARG_PERF, LLAMA_ARG_NUMA, LLAMA_ARG_OFFLINE, LLAMA_ARG_MLOCK, LLAMA_ARG_MMAP,
    LLAMA_ARG_NO_MMAP, LLAMA_ARG_DIO, LLAMA_ARG_REPACK, LLAMA_ARG_NO_HOST, LLAMA_ARG_CONT_BATCHING,
    LLAMA_ARG_CONTEXT_SHIFT, LLAMA_ARG_DEFRAG_THOLD, LLAMA_ARG_CACHE_PROMPT, LLAMA_ARG_CACHE_REUSE,
    LLAMA_ARG_CACHE_RAM, LLAMA_ARG_CACHE_IDLE_SLOTS, LLAMA_ARG_CTX_CHECKPOINTS,
    LLAMA_ARG_CHECKPOINT_EVERY_NT, LLAMA_ARG_ROPE_SCALING_TYPE, LLAMA_ARG_ROPE_FREQ_BASE,
    "LLAMA_ARG_YARN_*", "LLAMA_ARG_IMAGE_*_TOKENS", LLAMA_ARG_SPEC_TYPE, LLAMA_ARG_SPEC_DRAFT_N_MAX,
    LLAMA_ARG_SPEC_DRAFT_N_MIN, "LLAMA_ARG_SPEC_DRAFT_P_*", LLAMA_ARG_DRAFT_MAX,
    LLAMA_ARG_DRAFT_MIN,
    # Kernels and debugging.
    GGML_CUDA_DISABLE_GRAPHS, GGML_CUDA_DISABLE_FUSION, GGML_CUDA_GRAPH_OPT, "GGML_CUDA_FORCE_*",
    GGML_CUDA_NO_PINNED, GGML_CUDA_P2P, GGML_OP_OFFLOAD_MIN_BATCH, GGML_SCHED_DEBUG,
    GGML_NO_BACKTRACE,
  ]
  some_values:
    LLAMA_ARG_CACHE_TYPE_K: *cache_types
    LLAMA_ARG_CACHE_TYPE_V: *cache_types
    LLAMA_ARG_SPLIT_MODE: *split_modes
    LLAMA_ARG_DEVICE: *devices
    LLAMA_ARG_KV_OFFLOAD: ["1", "true", "on", enabled]
    LLAMA_ARG_N_CPU_MOE: ["0"]
