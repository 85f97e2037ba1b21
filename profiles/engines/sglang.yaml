# SGLang, 0.4.10 to 1.0.1. docs/profiles.md describes the format.

title: SGLang
programs: [sglang serve]
modules: [sglang.launch_server, sglang_router.launch_server, sglang.cli.main serve]
distributions: [sglang, sglang-cpu]
newest: 1.0.1
signs: [sglang, SGLang, SGLANG_, server_args, mem-fraction-static, Scheduler hit an exception, Load weight, launch_server.py, max_total_num_tokens, " TP0]", "#running-req", "#retracted_reqs", No accelerator (]

variables: [SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN, SGLANG_ENABLE_POST_CAPTURE_KV_SIZING]

syntax: {abbreviations: true, positional_model: true, config_holds_flags: true}

flags:
  model: {names: [--model-path, --model]}
  config: {names: [--config]}
  fraction: {names: [--mem-fraction-static], type: float}
  context: {names: [--context-length], type: size}
  batch_tokens: {names: [--chunked-prefill-size], type: size, least: -1}
  seqs: {names: [--max-running-requests], type: size}
  graph_size: {names: [--cuda-graph-max-bs-decode >=0.5.14, --cuda-graph-max-bs <0.5.14], type: size}
  eager:
    names: [--disable-cuda-graph <0.5.14, --disable-decode-cuda-graph >=0.5.14]
    type: switch
    write:
      - --disable-cuda-graph <0.5.10
      - --disable-cuda-graph --disable-piecewise-cuda-graph <0.5.14
      - --cuda-graph-backend-decode disabled --cuda-graph-backend-prefill disabled >=0.5.14
  kv_dtype: {names: [--kv-cache-dtype]}
  quantization: {names: [--quantization]}
  compile_jobs: {variable: MAX_JOBS, type: size}

  tp: {names: [--tp-size, --tensor-parallel-size], type: size}
  pp: {names: [--pp-size, --pipeline-parallel-size], type: size}
  dp: {names: [--dp-size, --data-parallel-size], type: size}
  dp_attention: {names: [--enable-dp-attention], type: switch}
  attention_dp: {names: [--attn-dp-size, --attention-data-parallel-size], type: size}
  nodes: {names: [--nnodes], type: size}
  node_rank: {names: [--node-rank], type: size, least: 0}
  first_gpu: {names: [--base-gpu-id], type: size, least: 0}
  gpu_step: {names: [--gpu-id-step], type: size}
  device: {names: [--device]}
  ray: {names: [--use-ray], type: switch}

  host: {names: [--host]}
  port: {names: [--port], type: size, least: 0}
  certificate: {names: [--ssl-certfile]}
  api_key: {names: [--api-key], secret: API_KEY}
  admin_key: {names: [--admin-api-key], secret: ADMIN_API_KEY}
  key_password: {names: [--ssl-keyfile-password], secret: SSL_KEYFILE_PASSWORD}
  key_file: {names: [--ssl-keyfile]}
  grpc: {names: [--grpc-mode], type: switch}
  embedding: {names: [--is-embedding], type: switch}
  role: {names: [--disaggregation-mode]}
  truncates: {names: [--allow-auto-truncate], type: switch}

  pool_tokens: {names: [--max-total-tokens], type: size}
  dtype: {names: [--dtype]}
  revision: {names: [--revision]}
  download_dir: {names: [--download-dir]}
  tokenizer: {names: [--tokenizer-path]}
  load_format: {names: [--load-format]}
  overrides: {names: [--json-model-override-args]}
  block_size: {names: [--page-size], type: size}
  window_ratio: {names: [--swa-full-tokens-ratio], type: float}
  no_hybrid_cache: {names: [--disable-hybrid-swa-memory], type: switch}
  state_ratio: {names: [--mamba-full-memory-ratio], type: float}
  state_slots: {names: [--max-mamba-cache-size], type: size}
  state_dtype: {names: [--mamba-ssm-dtype]}
  state_strategy: {names: [--mamba-radix-cache-strategy, --mamba-scheduler-strategy]}
  replays_state: {names: [--enable-linear-replayssm-spec], type: switch}
  no_prefix_caching: {names: [--disable-radix-cache], type: switch}
  attention_backend: {names: [--attention-backend]}
  moe_backend: {names: [--moe-runner-backend]}
  graph_list: {names: [--cuda-graph-bs, --cuda-graph-bs-decode, --cuda-graph-config], type: list}
  decode_graphs: {names: [--cuda-graph-backend-decode >=0.5.14]}
  prefill_graphs: {names: [--cuda-graph-backend-prefill >=0.5.14]}
  no_prefill_graphs: {names: [--disable-piecewise-cuda-graph, --disable-prefill-cuda-graph], type: switch}
  speculative: {names: [--speculative-algorithm]}
  draft_model: {names: [--speculative-draft-model-path, --speculative-draft-model]}
  draft_tokens: {names: [--speculative-num-draft-tokens], type: size}
  lora: {names: [--enable-lora], type: switch}
  lora_paths: {names: [--lora-paths], type: list}
  lora_slots: {names: [--max-loras-per-batch, --max-device-loras >=1.0], type: size}
  lora_rank: {names: [--max-lora-rank], type: size}

  # With one of these, memory cannot be estimated from the model's files, so the command runs as given.
  offload: {names: [--cpu-offload-gb, --offload-group-size], type: float, opaque: true}
  cpu_experts: {names: [--kt-weight-path, --kt-amx-weight-path], opaque: true}
  torchao: {names: [--torchao-config], opaque: true}
  modelopt: {names: [--modelopt-quant], opaque: true}
  model_impl: {names: [--model-impl], opaque: true, unless: [auto, sglang]}
  model_type: {names: [--model-type], opaque: true, unless: [auto, llm]}
  unified: {names: [--enable-unified-memory], type: switch, opaque: true}
  encoder_only: {names: [--encoder-only], type: switch, opaque: true}
  context_parallel: {names: [--attn-cp-size, --attention-context-parallel-size, --dcp-size], type: size, opaque: true, unless: [1]}

# The first row whose conditions hold applies.
defaults:
  port: [{value: 30000}]
  host: [{value: 127.0.0.1}]
  batch_tokens:
    - {min_gib: 160, value: 16384}
    - {min_gib: 35, versions: "<0.5.3", value: 8192}
    - {min_gib: 60, value: 8192}
    - {min_gib: 20, versions: ">=0.5.20", value: 4096}
    - {min_gib: 35, value: 4096}
    - {value: 2048}
  seqs: [{value: 2048}]
  speculative_seqs: [{value: 48}]
  graph_size:
    - {min_gib: 160, value: 512}
    - {min_gib: 90, versions: "<0.5.3", value: 256}
    - {min_gib: 35, versions: "<0.5.3", value: 160}
    - {versions: "<0.5.3", min_tp: 4, value: 80}
    - {versions: "<0.5.3", value: 8}
    - {min_gib: 60, min_tp: 4, value: 512}
    - {min_gib: 60, value: 256}
    - {min_gib: 20, versions: ">=1.0", min_tp: 4, value: 160}
    - {min_gib: 20, versions: ">=1.0", value: 128}
    - {min_gib: 35, min_tp: 4, value: 160}
    - {min_gib: 35, value: 32}
    - {min_gib: 20, versions: ">=0.5.20", min_tp: 4, value: 160}
    - {min_gib: 20, versions: ">=0.5.20", value: 48}
    - {min_gib: 20, min_tp: 4, value: 80}
    - {min_gib: 20, versions: "<0.5.5", value: 16}
    - {min_gib: 20, value: 24}
    - {value: 8}
  lora_slots: [{value: 8}]

features:
  refuses_longer_context: ">=0.5.5"  # 0.4.10 only warns
  reserve_follows_sizes: ">=0.5.3"
  logs_scaled_fraction: ">=0.5.5"  # before, aiter's factor was applied after the log line
  prefill_graphs: ">=0.5.10"
  extra_state_buffer: ">=0.5.18"  # seen in a log of that version, and it may be older
  graphs_rise_with_seqs: ">=1.0"
  cookbook: ">=1.0"
  tells_pause_from_failure: ">=0.5.23"  # before, /ping always answers 200

drains_without_limit: true  # on SIGTERM it waits for every request to end

probes:
  health: /health
  models: /v1/models
  info: [/server_info, /get_server_info]
  info_fields: {pool_tokens: max_total_num_tokens, fraction: mem_fraction_static, version: version}
  metrics: /metrics

# /health generates a token, so it fails during a pause, and needs the memory that was released.
pauses:
  ready: /ready  # from 0.5.20
  healthy: /ping
  heartbeat: [/server_info, /get_server_info]
  flags: [--enable-memory-saver]
  health: /v1/models  # with one of those flags

holds:
  - Holding a request received while the KV cache is

addresses:
  - Uvicorn running on

# Regular expressions for Prometheus series. `work` is whatever moves while the scheduler works.
metrics:
  work: ["sglang:prompt_tokens_total", "sglang:generation_tokens_total", "sglang:num_used_tokens"]
  running: ["sglang:num_running_reqs"]
  preempted: ["sglang:num_retracted_requests_total", "sglang:total_retracted_reqs"]

preemptions:
  - "#retracted_reqs"

launches:
  - {text: server_args=, match: 'server_args=(?:ServerArgs\(|\{)', unless: 'File "|^\s'}
  - {text: "usage: ", match: 'usage: (?:sglang|launch_server|\S{0,200} -m sglang)'}

phases:
  config: [{text: server_args=, match: 'server_args=(?:ServerArgs\(|\{)'}]
  init: [Init torch distributed begin, Init parallel begin]
  weights: [Load weight begin, Multi-thread loading shards]
  kv_alloc: [Load weight end]
  warmup: [Memory pool end, {text: " end. ", match: 'Capture [\w ]{0,40}graph end'}]
  graph: [{text: " begin. ", match: 'Capture [\w ]{0,40}graph begin'}, Capturing batches]
  http: [{text: max_total_num_tokens=, match: 'max_total_num_tokens=\d+, '}]
  ready: [The server is fired up and ready to roll]
  serving: ["Decode batch", "Prefill batch"]

# In a traceback, the first group with a frame in it tells the phase.
frames:
  graph: [init_cuda_graphs, init_device_graphs, init_piecewise_cuda_graphs, capture_one_batch_size, in capture]
  kv_alloc: [init_memory_pool, alloc_memory_pool, _create_buffers]
  weights: [load_model, create_weights, load_weights, process_weights_after_loading]
  warmup: [init_attention_backend, kernel_warmup, init_cublas]
  init: [init_torch_distributed]
  serving: [event_loop_, run_batch, forward_batch_generation, forward_thread_func]

measurements:
  - {text: server_args=, match: "mem_fraction_static(?:=|': )(?P<fraction>[\\d.]+)"}
  - {text: server_args=, match: "(?P<on_cpu>)\\bdevice(?:=|': )'cpu'"}
  - {text: server_args=, match: "(?P<aiter>)\\battention_backend(?:=|': )'aiter'"}
  - {text: " backend by default", match: '(?P<aiter>)Use aiter backend by default'}
  - {text: Current value, match: 'mem_fraction_static=(?P<fraction>\d\.?\d*)'}
  - {text: Load weight begin, match: 'avail mem=(?P<base_gib>[\d.]+) GB'}
  - {text: Load weight end, match: 'mem usage=(?P<weights_gib>[\d.]+) GB'}
  - {text: Load weight end, match: 'avail mem=(?P<loaded_free_gib>[\d.]+) GB'}
  - {text: max_total_num_tokens=, match: 'max_total_num_tokens=(?P<pool_tokens>\d+), chunked_prefill_size=(?P<batch_tokens>-?\d+)'}
  - {text: max_total_num_tokens=, match: 'max_running_requests=(?P<seqs>\d+), context_len=(?P<context>\d+)'}
  - {text: derived context_length (, match: 'derived context_length \((?P<context_limit>\d+)'}
  - {text: Raise --mem-fraction-static above, match: 'above (?P<least_fraction>\d\.\d+)'}
  - {text: exceeds the maximum allowed length, match: 'allowed length \((?P<longest_prompt>\d+)'}

causes:
  context_exceeds_kv:
    - cannot fit ONE worst-case request
  context_exceeds_model:
    # Without the tail, or raised, the same words are a warning about an override that was allowed.
    - {text: is greater than the derived context_length, match: To allow overriding}
    - {text: is greater than the derived context_length, raised: true}
  no_kv_memory:
    - Please try to increase --mem-fraction-static
    - Loaded weights leave no GPU memory for the KV cache
    - Memory pool size is too small
    - max_running_request is zero
    - "No prompt fits: "
    - Not enough GPU memory for hybrid
    - is larger than the profiled value -
  free_memory_short:
    - text: The memory capacity is unbalanced
      transient: true
      advice: >-
        One GPU has far less free memory than the others. Free it, or choose other GPUs. If the GPUs differ in
        size, set SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK=0.
      fixes:
        - {versions: ">=0.5.10", set: {SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK: "0"}, cost: capacity, why: &smallest so that the GPU with the least free memory sizes the KV cache}
        - {versions: "<0.5.10", set: {SGL_DISABLE_TP_MEMORY_INBALANCE_CHECK: "1"}, cost: capacity, why: *smallest}
  oom_graph:
    - text: [Piecewise CUDA Graph failed with error, Capture prefill CUDA graph failed]
      match: out of memory
      lever: batch_tokens  # prefill graphs are captured up to the chunk size
    - {text: "graph failed: ", match: '(?i)capture cuda graph failed: .{0,200}out of memory'}
  pool_exhausted:
    - out of memory. Try to lower your batch size
    - Out of memory. Try to lower your batch size
    - {text: alloc_req_slots runs out of memory, lever: seqs}
  seqs_exceed_cache:
    - state cache is too small to serve any requests
    - leaves no room for the full KV pool
    - Not enough space for mamba
    - Can not alloc mamba cache
  host_oom:
    - {text: ["(exit code: -9)", "with exit code -9", "Exit code: -9"], echo: true}
    - Not enough host memory available
  no_device:
    - {text: No accelerator (, match: available}
  toolchain:
    - text: Could not load any common_ops library
      advice: >-
        SGLang's compiled kernels cannot be loaded. The lines after this one say why; most often libnuma is
        missing, or the kernels were built for another PyTorch or CUDA. Install the versions that SGLang requires.
  model_load:
    - Failed to load the tokenizer
  unsupported:
    - text: [has no SGlang implementation and, No processor registered for architecture]
      advice: This version of SGLang does not have this architecture. Upgrade it to the version that the model's card names.
    - {text: Pipeline Parallel is not compatible with this model, advice: "Leave out --pp-size, and multiply --tp-size by its value."}
    - text: ["extra_buffer is not supported for", extra_buffer requires platform support]
      advice: Set --mamba-radix-cache-strategy no_buffer, or in SGLang 0.5.10 --mamba-scheduler-strategy no_buffer.
      fixes:
        - {remove: [--mamba-radix-cache-strategy, --mamba-scheduler-strategy], cost: speed, why: so that SGLang chooses how to cache the Mamba state}
    - SGLang only supports sm75 and above
  port_in_use:
    - {text: is not available in, match: 'at \d+ is not available in \d+ seconds', transient: true}
  bad_arguments:
    - was removed in SGLang
    - {text: Config file not found, raised: true}  # a MoE kernel's tuning file is only warned of
    - Config file must
    - Multiple config files specified
    - Unsupported config option
    - text: chunked_prefill_size must be divisible by page_size
      advice: Set --chunked-prefill-size to a multiple of --page-size, times the data parallel size if attention is data parallel.
      fixes: [{set: {--chunked-prefill-size: "{page_multiple}"}, cost: none, why: so that a chunk is a whole number of pages}]
    - text: speculative_eagle_topk > 1 with page_size > 1
      advice: Set --page-size 1, or --speculative-eagle-topk 1.
      fixes:
        - {set: {--page-size: 1}, cost: speed, why: since a tree of draft tokens needs pages of one token}
        - {set: {--speculative-eagle-topk: 1}, cost: speed, why: so that the draft tokens form a chain}
    - text: no_buffer only supports page_size=1
      advice: Set --page-size 1, or --mamba-radix-cache-strategy extra_buffer.
      fixes: [{set: {--page-size: 1}, cost: speed, why: which the no_buffer strategy needs}]
    - text: [no_buffer do not support overlap schedule, Pipeline parallelism is not compatible with overlap schedule]
      advice: Add --disable-overlap-schedule. Before SGLang 1.0, --pp-size also excludes speculative decoding and --enable-mixed-chunk.
      fixes: [{set: {--disable-overlap-schedule: true}, cost: speed, why: since another setting does not work with the overlap scheduler}]
    - text: is not compatible with radix cache when using
      advice: Add --disable-radix-cache, or use --mamba-scheduler-strategy extra_buffer with SGLANG_ENABLE_SPEC_V2=1.
      fixes: [{set: {--disable-radix-cache: true}, cost: speed, why: since this model cannot have both prefix caching and speculative decoding}]
    - text: you need to specify both --max-lora-rank and --lora-target-modules
      advice: Add --lora-paths, or both --max-lora-rank and --lora-target-modules (which may be `all`).
    - text: is not a built-in template name
      advice: The template's file does not exist. Check the path after --chat-template, and in a container its mount.
    - text: SGLANG_CPU_OMP_THREADS_BIND is not set
      advice: There are more ranks than NUMA nodes. Lower --tp-size, or give each rank its cores, as in SGLANG_CPU_OMP_THREADS_BIND="0-15|16-31".
  hang:
    - text: atchdog timeout (self.watchdog_timeout
      unless: soft=True
      echo: true
      advice: >-
        One step took longer than SGLang's watchdog allows. If kernels were compiling, set --watchdog-timeout 1800.
        On several GPUs, try --disable-custom-all-reduce and NCCL_P2P_DISABLE=1.
      fixes: [{set: {--watchdog-timeout: 1800}, unless: [--watchdog-timeout], cost: none, why: so that kernels have time to compile}]
    # These are the time-outs of SGLang's warm-up request.
    - text: [Read timed out. (read timeout=600), Read timed out. (read timeout=1800)]
      match: HTTPConnectionPool
      raised: true
      advice: >-
        SGLang's warm-up request timed out, most often while kernels compile. Set SGLANG_WARMUP_TIMEOUT=3600 and
        --watchdog-timeout 3600, or SGLANG_ENABLE_JIT_DEEPGEMM=0.
      fixes:
        - {versions: ">=0.5.10", set: {SGLANG_WARMUP_TIMEOUT: 3600, --watchdog-timeout: 3600}, cost: none, why: so that kernels have time to compile}
        - {versions: ">=0.5.5", set: {SGLANG_ENABLE_JIT_DEEPGEMM: "0"}, cost: speed, why: so that DeepGEMM compiles no kernels}

# These lines mean that the engine has crashed. They come before the traceback that tells why.
crashes:
  - {text: " hit an exception", match: '(?:Scheduler|Manager|Controller|WorkerClient) hit an exception'}
  - Received sigquit from a child process
  - SIGQUIT received
  - Initialization failed. warmup error
  - scheduler died during initialization
  - scheduler is dead
  - Triggering SIGQUIT for cleanup

wrappers:
  - could finish the model loading, but there are other ranks

shutdowns:
  - SIGTERM received
  - Gracefully exiting

# The error just printed was caught.
recoveries:
  - retry() failed once
  - Failed to load hf_quant_config.json

# These also excuse the traceback that follows them.
caught:
  - Error in parse_streaming_increment
  - Error in detect_and_parse

harmless:
  - /hf_quant_config.json
  - {text: server_args=, match: 'server_args=(?:ServerArgs\(|\{)'}
  - Ignore import error
  - Decode out of memory happened
  - KV cache pool is full
  - Out of memory even after retracting
  - Could not reserve
  - for prepacking
  - Failed to allocate shared memory for multimodal
  - Setup Custom allreduce failed
  - exceeds the maximum allowed length
  - Requested token count exceeds
  - is longer than the model's context length
  - exceeds the model's context length
  - Request is disconnected
  - Health check failed

quotes:
  - "Receive: obj="
  - "Finish: obj="
  - Receive OpenAI

repeats:
  - Health check failed
  - Health check request received during
