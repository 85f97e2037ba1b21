# The flags, values and variables that vLLM has given up, from 0.6.6 to 0.36.0. docs/upgrades.md
# describes the format. The costs are model-labelled.

declared_in: [engine/arg_utils.py, entrypoints/*/cli_args.py, entrypoints/cli/serve.py]
field_classes: ["*FrontendArgs"]

rejections:
  - 'error: unrecognized arguments: (?P<words>.+)'
  - 'error: ambiguous option: (?P<words>\S+)'
  - 'error: argument (?P<flag>-\S+): (?:Value (?P<value>.+) cannot be converted)?'
  - 'ValueError: (?P<words>VLLM_\w+(?:=\S*)?) (?:has been removed|is no longer supported)'
  - 'ValueError: Unknown vLLM environment variable detected: (?P<words>\w+)'

migrations:
  # The engine's first generation, and other features that are gone.
  - {switch: --worker-use-ray, versions: ">=0.8", set: {--distributed-executor-backend: ray}}
  - {flag: --quantization-param-path, versions: ">=0.8", cost: answers, note: the scales of the KV cache now come from the checkpoint}
  - {flag: --device, value: auto|cuda|cpu|tpu|xpu|hpu|neuron|openvino, versions: ">=0.10", cost: none, note: the device follows from the build that is installed}
  - switch: [--use-v2-block-manager, --expand-tools-even-if-tool-choice-none]
    flag: [--tokenizer-pool-size, --tokenizer-pool-type, --tokenizer-pool-extra-config, --qlora-adapter-name-or-path, --max-prompt-adapters, --max-prompt-adapter-token]
    versions: ">=0.10"
    cost: none
  - {switch: --enable-reasoning, versions: ">=0.10", cost: none, note: --reasoning-parser is enough}
  - {list: [--prompt-adapters, --long-lora-scaling-factors], versions: ">=0.10", cost: answers}
  - {flag: --num-scheduler-steps, switch: --multi-step-stream-outputs, versions: ">=0.10.1", cost: none}
  - {switch: --enable-prompt-adapter, versions: ">=0.10.2", cost: none}
  - {flag: --override-neuron-config, versions: ">=0.10.2", cost: answers}
  - {flag: [--max-seq-len-to-capture, --preemption-mode, --scheduler-delay-factor], switch: --disable-async-output-proc, versions: ">=0.11", cost: none}
  - {switch: --enable-lora-bias, versions: ">=0.11.1", cost: answers, note: the biases of adapters are no longer applied}
  - {flag: [--lora-extra-vocab-size, --num-lookahead-slots], versions: ">=0.12", cost: none}
  - {flag: --logits-processor-pattern, versions: ">=0.17", cost: answers, note: a request can no longer name a logits processor}
  # From 0.35, every --enable-X has a --disable-X, so this flag works again.
  - {switch: --disable-log-requests, versions: ">=0.17 <0.35", cost: none, note: requests are logged only with --enable-log-requests}
  - {renamed: {--no-disable-log-requests: --enable-log-requests}, versions: ">=0.17"}
  - {flag: --swap-space, versions: ">=0.18", cost: none}
  - {switch: --use-gpu-for-pooling-score, versions: ">=0.18", cost: speed}
  - {switch: --disable-frontend-multiprocessing, versions: ">=0.19", cost: none}
  - {flag: [--max-num-partial-prefills, --max-long-partial-prefills], versions: ">=0.27", cost: speed}
  - {switch: --calculate-kv-scales, versions: ">=0.28", cost: answers, note: "an FP8 KV cache then uses the checkpoint's scales, or 1.0"}
  - {flag: --override-attention-dtype, versions: ">=0.28", cost: answers}
  - {switch: --enable-bf16x3-router-gemm, versions: ">=0.30", cost: speed}
  - {renamed: {--enable-mamba-fine-grained-prefix-cache: --enable-mamba-shared-prefix-checkpoint}, versions: ">=0.31"}
  - {switch: --disable-cascade-attn, versions: ">=0.35", cost: none, note: cascade attention is gone}
  - {flag: --mamba-cache-mode, versions: ">=0.35", cost: speed}
  - {flag: --log-config-file, versions: ">=0.35", set: {--logging-config.pylogging_config_file: "{value}"}}
  - {flag: --enable-chunked-prefill, value: '(?i:true)', versions: ">=0.9", set: {--enable-chunked-prefill: true}}
  - {flag: --enable-chunked-prefill, value: '(?i:false)', versions: ">=0.9", set: {--no-enable-chunked-prefill: true}}

  # RoPE.
  - flag: [--rope-scaling, --rope-theta]
    versions: ">=0.12"
    set: {--hf-overrides.rope_parameters: "{value}"}
    convert: rope_parameters
    note: rope_parameters replaces all of the model's own, so it must hold rope_theta too; for YaRN, max_position_embeddings gives the longest context
  - {flag: --rope-scaling, versions: ">=0.11.1 <0.12", set: {--hf-overrides.rope_scaling: "{value}"}}
  - {flag: --rope-theta, versions: ">=0.11.1 <0.12", set: {--hf-overrides.rope_theta: "{value}"}}

  # What the model is used for.
  - {flag: --task, value: auto, versions: ">=0.13", cost: none, note: the task follows from the model}
  - {flag: --task, value: generate|transcription, versions: ">=0.13", set: {--runner: generate}}
  - {flag: --task, value: embed|embedding|reward, versions: ">=0.13", set: {--runner: [pooling, --convert, embed]}}
  - {flag: --task, value: classify, versions: ">=0.13", set: {--runner: [pooling, --convert, classify]}}
  - {flag: --task, value: score, versions: ">=0.13", set: {--runner: pooling}}
  - {flag: --convert, value: reward, versions: ">=0.16", becomes: embed}
  - {renamed: {--override-pooler-config: --pooler-config}, versions: ">=0.12"}
  - {key: [--pooler-config.normalize, --pooler-config.softmax, --pooler-config.activation], versions: ">=0.16", set: {--pooler-config.use_activation: "{value}"}}

  # Speculative decoding.
  - {flag: --speculative-model, value: '\[ngram\]', versions: ">=0.8.3", set: {--speculative-config.method: ngram}}
  - renamed:
      --speculative-model: --speculative-config.model
      --num-speculative-tokens: --speculative-config.num_speculative_tokens
      --speculative-model-quantization: --speculative-config.quantization
      --speculative-max-model-len: --speculative-config.max_model_len
      --speculative-draft-tensor-parallel-size: --speculative-config.draft_tensor_parallel_size
      -spec-draft-tp: --speculative-config.draft_tensor_parallel_size
      --ngram-prompt-lookup-max: --speculative-config.prompt_lookup_max
      --ngram-prompt-lookup-min: --speculative-config.prompt_lookup_min
    versions: ">=0.8.3"
  - {flag: --speculative-disable-by-batch-size, switch: --speculative-disable-mqa-scorer, versions: ">=0.8.3", cost: speed}
  - {flag: --spec-decoding-acceptance-method, value: rejection_sampler, versions: ">=0.8.3", cost: none}
  - {flag: --disable-logprobs-during-spec-decoding, versions: ">=0.8.3", cost: none}
  - flag: [--spec-decoding-acceptance-method, --typical-acceptance-sampler-posterior-alpha, --typical-acceptance-sampler-posterior-threshold]
    versions: ">=0.8.3"
    cost: answers

  # Structured output.
  - flag: --guided-decoding-backend
    value: '(?P<backend>[\w-]+):.*disable-any-whitespace.*'
    versions: ">=0.12"
    set: {--structured-outputs-config.backend: "{backend}", --structured-outputs-config.disable_any_whitespace: true}
  - {flag: --guided-decoding-backend, value: '(?P<backend>[\w-]+)(:no-fallback)?', versions: ">=0.12", set: {--structured-outputs-config.backend: "{backend}"}}
  - {switch: --guided-decoding-disable-any-whitespace, versions: ">=0.12", set: {--structured-outputs-config.disable_any_whitespace: true}}
  - {switch: --guided-decoding-disable-additional-properties, versions: ">=0.12", set: {--structured-outputs-config.disable_additional_properties: true}}
  - {switch: --guided-decoding-disable-fallback, versions: ">=0.12", cost: none}
  - {key: --structured-outputs-config.disable_fallback, versions: ">=0.18", cost: none}
  - {key: --structured-outputs-config.backend, value: lm-format-enforcer, versions: ">=0.35", cost: answers}

  # Expert load balancing.
  - renamed:
      --num-redundant-experts: --eplb-config.num_redundant_experts
      --eplb-window-size: --eplb-config.window_size
      --eplb-step-interval: --eplb-config.step_interval
    versions: ">=0.12"
  - {switch: --eplb-log-balancedness, versions: ">=0.12", set: {--eplb-config.log_balancedness: true}}

  # Images, video and audio.
  - {flag: --limit-mm-per-prompt, value: '\w+=\d{1,9}(, ?\w+=\d{1,9})*', versions: ">=0.10", becomes: "{value}", convert: pairs}
  - {switch: --disable-mm-preprocessor-cache, versions: ">=0.13", set: {--mm-processor-cache-gb: 0}}
  - {switch: --enable-multimodal-encoder-data-parallel, versions: ">=0.13", set: {--mm-encoder-tp-mode: data}}

  # Compilation and CUDA graphs. Up to 0.11.0, a single size was the largest one to capture.
  - {list: --cuda-graph-sizes, value: '\d+', versions: ">=0.13", rename: --max-cudagraph-capture-size}
  - {renamed: {--cuda-graph-sizes: --cudagraph-capture-sizes}, versions: ">=0.13"}
  - {flag: -O, value: '\{.*', versions: ">=0.13", rename: --compilation-config}
  - {flag: --compilation-config, value: '[0-3]', versions: ">=0.12", becomes: '{"mode": {value}}'}
  - {key: --compilation-config.level, versions: ">=0.18", set: {--compilation-config.mode: "{value}"}}
  - {key: --compilation-config.full_cuda_graph, value: "true", versions: ">=0.13", set: {--compilation-config.cudagraph_mode: FULL}}
  - {key: --compilation-config.use_cudagraph, value: "false", versions: ">=0.13", set: {--compilation-config.cudagraph_mode: NONE}}
  - {key: --compilation-config.use_inductor, value: "false", versions: ">=0.13", set: {--compilation-config.backend: eager}}
  - {key: [--compilation-config.full_cuda_graph, --compilation-config.use_cudagraph, --compilation-config.use_inductor], versions: ">=0.13", cost: none}
  - key: --compilation-config.pass_config.enable_fusion
    versions: ">=0.13"
    set: {--compilation-config.pass_config.fuse_norm_quant: "{value}", --compilation-config.pass_config.fuse_act_quant: "{value}"}
  - renamed:
      --compilation-config.pass_config.enable_attn_fusion: --compilation-config.pass_config.fuse_attn_quant
      --compilation-config.pass_config.enable_noop: --compilation-config.pass_config.eliminate_noops
      --compilation-config.pass_config.enable_sequence_parallelism: --compilation-config.pass_config.enable_sp
      --compilation-config.pass_config.enable_async_tp: --compilation-config.pass_config.fuse_gemm_comms
      --compilation-config.pass_config.enable_fi_allreduce_fusion: --compilation-config.pass_config.fuse_allreduce_rms
    versions: ">=0.13"
  - {key: [--compilation-config.pass_config.enable_sp, --compilation-config.pass_config.fuse_gemm_comms], versions: ">=0.32", cost: speed}

  # Variables that stop the start.
  - {variable: VLLM_USE_V2_MODEL_RUNNER, value: '(?!1$).*', versions: ">=0.34", cost: speed, note: the first model runner is gone}
  - {variable: VLLM_MARLIN_INPUT_DTYPE, versions: ">=0.34", cost: answers, note: "for 8-bit activations, use --quantization humming with VLLM_HUMMING_INPUT_QUANT_CONFIG"}

  # Variables that are ignored.
  - {variable: VLLM_USE_V1, versions: ">=0.11.1", ignored: true, cost: none, note: only the V1 engine is left}
  - {variable: [VLLM_USE_TRITON_FLASH_ATTN, VLLM_USE_AITER_UNIFIED_ATTENTION], versions: ">=0.11.1", ignored: true, cost: speed, note: --attention-backend selects the back end}
  - {variable: [VLLM_USE_RAY_COMPILED_DAG, VLLM_USE_RAY_SPMD_WORKER, VLLM_LOGITS_PROCESSOR_THREADS, VLLM_V0_USE_OUTLINES_CACHE], versions: ">=0.11.1", ignored: true, cost: none}
  - {variable: VLLM_SKIP_DEEP_GEMM_WARMUP, value: "1", versions: ">=0.11.1", ignored: true, set: {VLLM_DEEP_GEMM_WARMUP: skip}}
  - {renamed: {GPT_OSS_SYSTEM_TOOL_MCP_LABELS: VLLM_GPT_OSS_SYSTEM_TOOL_MCP_LABELS}, versions: ">=0.11.1", ignored: true}
  - {renamed: {VLLM_MM_INPUT_CACHE_GIB: --mm-processor-cache-gb}, versions: ">=0.13", ignored: true}
  - renamed:
      VLLM_ATTENTION_BACKEND: --attention-backend
      VLLM_FLASH_ATTN_VERSION: --attention-config.flash_attn_version
      VLLM_FLASH_ATTN_MAX_NUM_SPLITS_FOR_CUDA_GRAPH: --attention-config.flash_attn_max_num_splits_for_cuda_graph
      VLLM_USE_TRTLLM_ATTENTION: --attention-config.use_trtllm_attention
      VLLM_FLASHINFER_DISABLE_Q_QUANTIZATION: --attention-config.disable_flashinfer_q_quantization
    versions: ">=0.15"
    ignored: true
  - variable: [VLLM_DISABLE_FLASHINFER_PREFILL, VLLM_USE_CUDNN_PREFILL, VLLM_USE_TRTLLM_RAGGED_DEEPSEEK_PREFILL, VLLM_V1_USE_PREFILL_DECODE_ATTENTION]
    versions: ">=0.15"
    ignored: true
    cost: speed
    note: --attention-config holds the settings of attention
  - {renamed: {VLLM_ALL2ALL_BACKEND: --all2all-backend}, versions: ">=0.16", ignored: true}
  - {variable: VLLM_TORCH_PROFILER_DIR, versions: ">=0.16", ignored: true, set: {--profiler-config.profiler: torch, --profiler-config.torch_profiler_dir: "{value}"}}
  - variable: [
      VLLM_PROFILER_DELAY_ITERS, VLLM_PROFILER_MAX_ITERS, VLLM_TORCH_CUDA_PROFILE, VLLM_TORCH_PROFILER_RECORD_SHAPES,
      VLLM_TORCH_PROFILER_USE_GZIP, VLLM_TORCH_PROFILER_WITH_FLOPS, VLLM_TORCH_PROFILER_WITH_PROFILE_MEMORY, VLLM_TORCH_PROFILER_WITH_STACK]
    versions: ">=0.16"
    ignored: true
    cost: none
    note: --profiler-config holds the settings of the profiler
  - {variable: [VLLM_SLEEP_WHEN_IDLE, VLLM_FUSED_MOE_CHUNK_SIZE, VLLM_ENABLE_FUSED_MOE_ACTIVATION_CHUNKING], versions: ">=0.18", ignored: true, cost: speed}
  - {variable: [VLLM_MOE_DP_CHUNK_SIZE, VLLM_ENABLE_MOE_DP_CHUNK], versions: ">=0.20", ignored: true, cost: speed}
  - {variable: VLLM_NIXL_ABORT_REQUEST_TIMEOUT, versions: ">=0.22", ignored: true, cost: none}
  - {variable: VLLM_RPC_TIMEOUT, versions: ">=0.23", ignored: true, cost: none}
  - variable: [
      VLLM_FLASHINFER_MOE_BACKEND, VLLM_USE_FLASHINFER_MOE_FP16, VLLM_USE_FLASHINFER_MOE_FP8, VLLM_USE_FLASHINFER_MOE_FP4,
      VLLM_USE_FLASHINFER_MOE_MXFP4_BF16, VLLM_USE_FLASHINFER_MOE_MXFP4_MXFP8, VLLM_USE_FLASHINFER_MOE_MXFP4_MXFP8_CUTLASS]
    versions: ">=0.24"
    ignored: true
    cost: speed
    note: "--moe-backend selects the kernels, such as flashinfer_trtllm or flashinfer_cutlass"
  - {variable: VLLM_MXFP4_USE_MARLIN, value: "1", versions: ">=0.24", ignored: true, set: {--moe-backend: marlin}}
  - {variable: [VLLM_NVFP4_GEMM_BACKEND, VLLM_USE_FBGEMM, VLLM_USE_NVFP4_CT_EMULATIONS], versions: ">=0.24", ignored: true, cost: speed, note: --linear-backend selects the kernels}
  - {variable: [VLLM_TPU_BUCKET_PADDING_GAP, VLLM_TPU_MOST_MODEL_LEN, VLLM_ROCM_USE_AITER_PAGED_ATTN, VLLM_FLASHINFER_ALLREDUCE_FUSION_THRESHOLDS_MB], versions: ">=0.26", ignored: true, cost: speed}
  - {variable: VLLM_CPU_SGL_KERNEL, versions: ">=0.28", ignored: true, cost: speed}
  - {variable: VLLM_TEST_FORCE_FP8_MARLIN, versions: ">=0.29", ignored: true, cost: speed, note: --linear-backend and --moe-backend select the kernels}
  - {renamed: {VLLM_MM_HASHER_ALGORITHM: --mm-hasher-algorithm, VLLM_PREFIX_CACHE_RETENTION_INTERVAL: --prefix-cache-retention-interval}, versions: ">=0.30", ignored: true}
  - {variable: VLLM_ENGINE_ITERATION_TIMEOUT_S, versions: ">=0.32", ignored: true, cost: none}
  - variable: [VLLM_USE_RAY_COMPILED_DAG_CHANNEL_TYPE, VLLM_USE_RAY_COMPILED_DAG_OVERLAP_COMM, VLLM_USE_RAY_V2_EXECUTOR_BACKEND, VLLM_USE_RAY_WRAPPED_PP_COMM]
    versions: ">=0.33"
    ignored: true
    cost: speed
