# Each flag, under the first release that has it. `check-profiles --record` adds to this.
"0.6.6": [--allow-credentials, --allowed-headers, --allowed-local-media-path, --allowed-methods,
  --allowed-origins, --api-key, --block-size, --chat-template, --chat-template-content-format,
  --code-revision, --collect-detailed-traces, --compilation-config, --config-format,
  --cpu-offload-gb, --device, --disable-async-output-proc, --disable-custom-all-reduce,
  --disable-fastapi-docs, --disable-frontend-multiprocessing, --disable-log-requests,
  --disable-log-stats, --disable-logprobs-during-spec-decoding, --disable-mm-preprocessor-cache,
  --disable-sliding-window, --distributed-executor-backend, --download-dir, --dtype,
  --enable-auto-tool-choice, --enable-chunked-prefill, --enable-lora, --enable-lora-bias,
  --enable-prefix-caching, --enable-prompt-adapter, --enable-prompt-tokens-details,
  --enable-request-id-headers, --enforce-eager, --fully-sharded-loras, --generation-config,
  --gpu-memory-utilization, --guided-decoding-backend, --hf-overrides, --host, --ignore-patterns,
  --kv-cache-dtype, --kv-transfer-config, --limit-mm-per-prompt, --load-format,
  --logits-processor-pattern, --long-lora-scaling-factors, --lora-dtype, --lora-extra-vocab-size,
  --lora-modules, --max-cpu-loras, --max-log-len, --max-logprobs, --max-lora-rank, --max-loras,
  --max-model-len, --max-num-batched-tokens, --max-num-seqs, --max-parallel-loading-workers,
  --max-prompt-adapter-token, --max-prompt-adapters, --max-seq-len-to-capture, --middleware,
  --mm-processor-kwargs, --model, --model-loader-extra-config, --multi-step-stream-outputs,
  --ngram-prompt-lookup-max, --ngram-prompt-lookup-min, --num-gpu-blocks-override,
  --num-lookahead-slots, --num-scheduler-steps, --num-speculative-tokens, --otlp-traces-endpoint,
  --override-neuron-config, --override-pooler-config, --pipeline-parallel-size, --port,
  --preemption-mode, --prompt-adapters, --qlora-adapter-name-or-path, --quantization,
  --quantization-param-path, --ray-workers-use-nsight, --response-role,
  --return-tokens-as-token-ids, --revision, --root-path, --rope-scaling, --rope-theta,
  --scheduler-delay-factor, --scheduling-policy, --seed, --served-model-name, --skip-tokenizer-init,
  --spec-decoding-acceptance-method, --speculative-disable-by-batch-size,
  --speculative-disable-mqa-scorer, --speculative-draft-tensor-parallel-size,
  --speculative-max-model-len, --speculative-model, --speculative-model-quantization,
  --ssl-ca-certs, --ssl-cert-reqs, --ssl-certfile, --ssl-keyfile, --swap-space, --task,
  --tensor-parallel-size, --tokenizer, --tokenizer-mode, --tokenizer-pool-extra-config,
  --tokenizer-pool-size, --tokenizer-pool-type, --tokenizer-revision, --tool-call-parser,
  --tool-parser-plugin, --trust-remote-code, --typical-acceptance-sampler-posterior-alpha,
  --typical-acceptance-sampler-posterior-threshold, --use-v2-block-manager, --uvicorn-log-level,
  --worker-cls, --worker-use-ray, -O, -pp, -q, -spec-draft-tp, -tp]
"0.8.0": [--additional-config, --calculate-kv-scales, --config, --enable-expert-parallel,
  --enable-reasoning, --enable-server-load-tracking, --enable-sleep-mode, --enable-ssl-refresh,
  --hf-config-path, --long-prefill-token-threshold, --max-long-partial-prefills,
  --max-num-partial-prefills, --model-impl, --override-generation-config, --reasoning-parser,
  --scheduler-cls, --show-hidden-metrics-for-version, --use-tqdm-on-load, --worker-extension-cls]
"0.8.2": [--disable-cascade-attn, --disable-uvicorn-access-log, --speculative-config]
"0.8.3": [--data-parallel-size, --prefix-caching-hash-algo, -dp]
"0.8.4": [--disable-chunked-mm-input, --hf-token]
"0.9.0": [--cuda-graph-sizes, --data-parallel-address, --data-parallel-rpc-port,
  --data-parallel-size-local, --data-parallel-start-rank, --enable-prompt-embeds,
  --guided-decoding-disable-additional-properties, --guided-decoding-disable-any-whitespace,
  --guided-decoding-disable-fallback, --headless, --kv-events-config, --pt-load-map-location, -dpa,
  -dpl, -dpp, -dpr]
"0.9.1": [--api-server-count, --data-parallel-backend, --disable-hybrid-kv-cache-manager,
  --enable-multimodal-encoder-data-parallel, --log-config-file, -asc, -dpb]
"0.9.2": [--data-parallel-rank, --enable-eplb, --enable-force-include-usage,
  --eplb-log-balancedness, --eplb-step-interval, --eplb-window-size,
  --expand-tools-even-if-tool-choice-none, --media-io-kwargs, --num-redundant-experts,
  --override-attention-dtype, -dpn]
"0.10.0": [--async-scheduling, --data-parallel-hybrid-lb, --default-mm-loras,
  --enable-tokenizer-info-endpoint, --interleave-mm-strings, --logprobs-mode]
"0.10.1": [--convert, --enable-log-outputs, --enable-log-requests,
  --exclude-tools-when-tool-choice-none, --kv-sharing-fast-prefill, --logits-processors,
  --mamba-cache-dtype, --mamba-ssm-cache-dtype, --mm-processor-cache-gb, --runner,
  --skip-mm-profiling, --tool-server, --uds]
"0.10.2": [--decode-context-parallel-size, --eplb-config, --h11-max-header-count,
  --h11-max-incomplete-event-size, --io-processor-plugin, --kv-cache-memory-bytes,
  --log-error-stack, --mm-encoder-tp-mode, --safetensors-load-strategy, -dcp]
"0.11.0": [--allowed-media-domains, --dbo-decode-token-threshold, --dbo-prefill-token-threshold,
  --enable-dbo, --expert-placement-strategy, --mm-processor-cache-type,
  --mm-shm-cache-max-object-size-mb, --pooler-config, --structured-outputs-config,
  --trust-request-chat-template, --video-pruning-rate]
"0.11.1": [--aggregate-engine-logging, --all2all-backend, --cudagraph-capture-sizes,
  --data-parallel-external-lb, --dcp-kv-cache-interleave-size,
  --disable-nccl-for-dp-synchronization, --ec-transfer-config, --enable-mm-embeds,
  --kv-offloading-backend, --kv-offloading-size, --mamba-block-size, --master-addr, --master-port,
  --max-cudagraph-capture-size, --mm-encoder-attn-backend, --nnodes, --node-rank,
  --reasoning-parser-plugin, --stream-interval, --tokens-only, -dpe, -dph, -n, -r]
"0.12.0": [--cp-kv-cache-interleave-size, --kv-cache-metrics, --kv-cache-metrics-sample,
  --optimization-level, --prefill-context-parallel-size, -cc, -pcp]
"0.13.0": [--attention-backend, --attention-config, --cudagraph-metrics,
  --enable-layerwise-nvtx-tracing, --profiler-config, -ac]
"0.14.0": [--allow-deprecated-quantization, --default-chat-template-kwargs, --enable-log-deltas,
  --enable-logging-iteration-details, --enable-mfu-metrics, --enable-offline-docs,
  --enable-return-routed-experts, --enable-tower-connector-lora, --ubatch-size, -ep]
"0.15.0": [--mamba-cache-mode, --mm-encoder-only, --ssl-ciphers]
"0.16.0": [--disable-access-log-for-endpoints, --enable-flashinfer-autotune, --kernel-config,
  --specialize-active-lora, --weight-transfer-config]
"0.17.0": [--cpu-offload-params, --enable-elastic-ep, --fail-on-environ-validation,
  --language-model-only, --moe-backend, --offload-backend, --offload-group-size,
  --offload-num-in-group, --offload-params, --offload-prefetch-step, --performance-mode,
  --use-gpu-for-pooling-score]
"0.18.0": [--dcp-comm-backend, --distributed-timeout-seconds, --enable-ep-weight-filter,
  --gdn-prefill-backend, --grpc, --shutdown-timeout]
"0.19.0": [--kv-cache-dtype-skip-layers, --lora-target-modules, --mm-tensor-ipc, --reasoning-config,
  --renderer-num-workers, --scheduler-reserve-full-isl, -sc]
"0.20.0": [--enable-flash-late-interaction, --enable-mamba-cache-stochastic-rounding,
  --ir-op-priority, --mamba-backend, --mamba-cache-philox-rounds, --numa-bind, --numa-bind-cpus,
  --numa-bind-nodes]
"0.21.0": [--fingerprint-mode, --fingerprint-value, --mm-encoder-attn-dtype,
  --mm-encoder-fp8-scale-path, --mm-encoder-fp8-scale-save-margin, --mm-encoder-fp8-scale-save-path,
  --safetensors-prefetch-block-size, --safetensors-prefetch-num-threads]
"0.22.0": [--cpu-distributed-timeout-seconds, --data-parallel-multi-port-external-lb,
  --data-parallel-supervisor-port, --dp-supervisor-probe-failure-threshold,
  --dp-supervisor-probe-interval-s, --dp-supervisor-probe-timeout-s, --enable-cumem-allocator,
  --enable-mixed-moe-lora-format, --linear-backend, --quantization-config, --spec-method,
  --spec-model, --spec-tokens, --use-fp64-gumbel, -dpm]
"0.24.0": [--device-ids, --diffusion-config, --jit-monitor-verbose, --prefill-schedule-interval,
  --watermark, -dc]
"0.25.0": [--enable-per-request-metrics, --jit-monitor-mode, --mm-ipc-gpu-memory-gb,
  --model-class-overrides]
"0.26.0": [--enable-bf16x3-router-gemm, --enable-moe-shared-loras, --max-num-scheduled-tokens,
  --prefix-match-unit]
"0.27.0": [--cohere-format, --cohere-is-reasoning-model, --enable-fault-tolerance,
  --fault-tolerance-config, --kda-prefill-backend, --mamba-ssu-algorithm, --mm-hasher-algorithm,
  --replayssm-buffer-len, --use-replayssm, --video-pruning-method]
"0.28.0": [--ec-manager-config, --mm-device-do-normalize, --mm-processor-device,
  --return-sampling-mask]
"0.29.0": [--dcp-q-replicate, --enable-batch-sharded-sampling, --enable-trace-replay,
  --max-num-queued-reqs, --max-num-queued-tokens, --per-request-spec-decode-metrics,
  --prefix-cache-retention-interval, --sse-keep-alive-interval]
"0.30.0": [--dp-sync-interval, --elastic-ep-max-dp-size, --enable-mamba-fine-grained-prefix-cache,
  --enable-nccl-comm-suspend, --enable-scale-out, --engram-config, --kda-decode-backend,
  --sparse-indexer-topk-backend, --watermark-config]
"0.31.0": [--anthropic-disabled-thinking-effort, --aux-output-config, --device-memory-utilization,
  --enable-mamba-shared-prefix-checkpoint, --log-level, --logging-config,
  --long-prefill-token-threshold-adaptive, --max-lora-cls-labels, --max-num-active-seqs,
  --sleep-preserve-parameter-names, --swa-bounded-replay, --tool-strict-level,
  --trust-request-mm-kwargs]
"0.32.0": [--custom-histogram-buckets, --enable-hc-sp, --enable-shm-tensor-arena, --grpc-port,
  --sleep-mode-offload-cudagraph]
"0.33.0": [--monokernel, --reasoning-effort-map, --sleep-mode-backend, --watchdog-config]
"0.34.0": [--cache-aware-admission-threshold, --cache-aware-admission-window,
  --checkpoint-prepare-on-startup, --enable-extensible-kv-cache,
  --headless-client-handshake-address, --max-num-inflight-kv-loads, --shuffle-safetensors-files]
"0.35.0": [--async-scheduling-depth, --data-parallel-coordinator-startup-timeout-seconds,
  --dbo-schedule, --ec-events-config, --enable-lora-embedding-modules, --encoder-cache-size,
  --lora-split-k-reduction, --mamba-prefill-backend, --masked-token-ids,
  --max-async-kv-loads-per-step, --max-expert-lora-rank, --max-tokenize-tokens,
  --mm-shm-cache-buffer-name, --mm-tensor-refs-config, --pp-microbatch-min-tokens]
"0.36.0": [--all2all-timeout-seconds, --enable-prefill-hold, --enable-prompt-token-ids,
  --endpoint-plugin-stop-timeout, --mm-encoder-fp8-scale-save-every-wrap, --model-share-config,
  --prefill-hold-max-wait, --prefill-hold-ttft-weight, --release-weight-page-cache]
