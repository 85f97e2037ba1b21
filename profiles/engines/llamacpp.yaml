# llama.cpp's llama-server, as of build 9222. docs/profiles.md describes the format.

title: llama.cpp
programs: [llama-server, llama serve]
signs: [llama_model_load, llama_context, llama_kv_cache, ggml_, common_init_, "load_tensors: ", "srv    load_model", llama-server, gguf_init_]

syntax: {underscores: true, two_words: true, leading_digits: true}

flags:
  model: {names: [--model, -m], variable: LLAMA_ARG_MODEL}
  repository: {names: [--hf-repo, -hf, -hfr], variable: LLAMA_ARG_HF_REPO}
  file: {names: [--hf-file, -hff], variable: LLAMA_ARG_HF_FILE}
  model_url: {names: [--model-url, -mu], variable: LLAMA_ARG_MODEL_URL, opaque: true}
  docker_model: {names: [--docker-repo, -dr], variable: LLAMA_ARG_DOCKER_REPO, opaque: true}
  context: {names: [--ctx-size, -c], variable: LLAMA_ARG_CTX_SIZE, type: size, least: 0}
  seqs: {names: [--parallel, -np], variable: LLAMA_ARG_N_PARALLEL, type: size, least: -1}
  shared_pool: {names: [--kv-unified, -kvu], variable: LLAMA_ARG_KV_UNIFIED, type: switch}
  split_pool: {names: [--no-kv-unified, -no-kvu], type: switch}
  gpu_layers: {names: [--n-gpu-layers, --gpu-layers, -ngl], variable: LLAMA_ARG_N_GPU_LAYERS}
  batch_tokens: {names: [--ubatch-size, -ub], variable: LLAMA_ARG_UBATCH, type: size}
  logical_batch: {names: [--batch-size, -b], variable: LLAMA_ARG_BATCH, type: size}
  kv_dtype: {names: [--cache-type-k, -ctk], variable: LLAMA_ARG_CACHE_TYPE_K}
  value_dtype: {names: [--cache-type-v, -ctv], variable: LLAMA_ARG_CACHE_TYPE_V}
  flash: {names: [--flash-attn, -fa], variable: LLAMA_ARG_FLASH_ATTN, type: optional}
  full_windows: {names: [--swa-full], variable: LLAMA_ARG_SWA_FULL, type: switch}
  fit: {names: [--fit, -fit], variable: LLAMA_ARG_FIT}
  margin_mib: {names: [--fit-target, -fitt], variable: LLAMA_ARG_FIT_TARGET, type: size, least: 0}
  least_context: {names: [--fit-ctx, -fitc], variable: LLAMA_ARG_FIT_CTX, type: size}

  devices: {names: [--device, -dev], variable: LLAMA_ARG_DEVICE}
  split_mode: {names: [--split-mode, -sm], variable: LLAMA_ARG_SPLIT_MODE}
  main_gpu: {names: [--main-gpu, -mg], variable: LLAMA_ARG_MAIN_GPU, type: size, least: 0}

  host: {names: [--host], variable: LLAMA_ARG_HOST}
  port: {names: [--port], variable: LLAMA_ARG_PORT, type: size, least: 0}
  prefix: {names: [--api-prefix], variable: LLAMA_ARG_API_PREFIX}
  certificate: {names: [--ssl-cert-file], variable: LLAMA_ARG_SSL_CERT_FILE}
  api_key: {names: [--api-key], variable: LLAMA_API_KEY, secret: API_KEY}
  api_key_file: {names: [--api-key-file]}
  hub_token: {names: [--hf-token, -hft], secret: HF_TOKEN}
  embedding: {names: [--embeddings, --embedding], variable: LLAMA_ARG_EMBEDDINGS, type: switch}
  rerank: {names: [--reranking, --rerank], variable: LLAMA_ARG_RERANKING, type: switch}
  sleeps_after_s: {names: [--sleep-idle-seconds], type: size, least: -1}
  no_projector: {names: [--no-mmproj, --no-mmproj-auto, --no-mmproj-offload], type: switch}
  rope_scale: {names: [--rope-scale, --rope-freq-scale], variable: LLAMA_ARG_ROPE_SCALE}

  # With one of these, memory cannot be estimated from the model's file, so the command runs as given.
  cpu_experts: {names: [--cpu-moe, -cmoe], variable: LLAMA_ARG_CPU_MOE, type: switch, opaque: true}
  cpu_expert_layers: {names: [--n-cpu-moe, -ncmoe], variable: LLAMA_ARG_N_CPU_MOE, opaque: true, unless: ["0"]}
  placed_tensors: {names: [--override-tensor, -ot], variable: LLAMA_ARG_OVERRIDE_TENSOR, opaque: true}
  host_cache: {names: [--no-kv-offload, -nkvo], variable: LLAMA_ARG_NO_KV_OFFLOAD, type: switch, opaque: true}
  device_cache: {variable: LLAMA_ARG_KV_OFFLOAD, opaque: true, unless: ["1", "true", "on", enabled]}
  tensor_split: {names: [--tensor-split, -ts], variable: LLAMA_ARG_TENSOR_SPLIT, opaque: true}
  overrides: {names: [--override-kv], opaque: true}
  rpc: {names: [--rpc], variable: LLAMA_ARG_RPC, opaque: true}
  projector: {names: [--mmproj, -mm, --mmproj-url, -mmu], variable: LLAMA_ARG_MMPROJ, opaque: true}
  draft_model:
    names: [--model-draft, --spec-draft-model, -md, --hf-repo-draft, --spec-draft-hf, -hfd, -hfrd]
    variable: LLAMA_ARG_SPEC_DRAFT_MODEL
    opaque: true

defaults:
  port: [{value: 8080}]
  host: [{value: 127.0.0.1}]
  batch_tokens: [{value: 512}]
  seqs: [{value: 4}]
  margin_mib: [{value: 1024}]
  least_context: [{value: 4096}]

probes:
  health: /health
  models: /v1/models
  model_fields: {context: data.0.meta.n_ctx_train, fitted_context: data.0.meta.n_ctx}
  info: [/props]
  info_fields: {fitted_context: default_generation_settings.n_ctx}
  metrics: /slots  # /metrics is off by default
  # A 500 with these words comes after the model has run. Later builds use the second wording.
  unparsed_output: [Failed to parse input at pos, The model produced output that does not match]

listens_only_for_http: true
addresses:
  - "listening on "

# In quotes: a key of a JSON page, wherever it stands.
metrics:
  work: ['"n_decoded"', '"id_task"', '"n_prompt_tokens_processed"']

launches:
  - "log_info: verbosity = "
  - {text: "build: ", match: '(?:^|\s)build: \d+ \(\w+\) with '}

phases:
  init: [binding port with default address family]
  weights: ["load_model: loading model '", "load_tensors: loading model tensors"]
  kv_alloc: [constructing llama_context, ") < n_ctx_train (", ") > n_ctx_train ("]
  warmup: [warming up the model with an empty run]
  http: ["initializing slots, n_slots", "initializing, n_slots = "]
  ready: [server is listening on]

measurements:
  - {text: MiB of total host memory, match: '(?P<on_cpu>)projected to use \d+ MiB of host memory'}
  - text: MiB of free device memory
    match: 'projected to use (?P<projected_mib>\d+) MiB of device memory vs\. (?P<device_free_mib>\d+)'
  - {text: [no usable GPU found, "failed to initialize CUDA: ", "failed to initialize ROCm: "], match: '(?P<on_cpu>)(?P<lost_gpu>)'}
  - {text: " layers to GPU", match: 'offloaded (?P<gpu_layers>\d+)/(?P<all_layers>\d+) layers'}
  - {text: ") < n_ctx_train (", match: '\((?P<fitted_context>\d+)\) < n_ctx_train \((?P<context>\d+)'}
  - {text: ["new slot, n_ctx", "n_ctx_slot = "], match: '(?:new slot, n_ctx(?:_slot)?|n_slots = \d+, n_ctx_slot) = (?P<fitted_context>\d+)'}
  - {text: "cudaMalloc failed", match: 'allocating (?P<tried_mib>[\d.]+) MiB on device (?P<gpu>\d+)'}
  - {text: " buffer of size ", match: 'failed to allocate \S+ buffer of size (?P<tried_bytes>\d+)'}

causes:
  # The lines that name the stage are often lost in the crash, so the allocator's stand in for them.
  oom:
    - {text: ["cudaMalloc failed: out of memory", "ggml_vulkan: Device memory allocation of size"], echo: true}
  oom_weights:
    - {text: "error loading model: unable to allocate ", unless: 'allocate (?:CPU|\w+_Host)'}
  host_oom:
    - text: "error loading model: unable to allocate "
      lever: weights
      advice: >-
        The host has too little RAM for the weights. Free some, leave out --no-mmap and --mlock, or
        take a smaller file; fewer GPU layers would make it worse.
  oom_kv_alloc:
    - failed to allocate buffer for kv cache
    - {text: "alloc_tensor_range: failed to allocate ", echo: true}
  oom_graph:
    - {text: [failed to allocate compute pp buffers, failed to allocate compute tg buffers]}
    - {text: ggml_gallocr_reserve_n, match: failed to allocate, echo: true}
    - {text: failed to allocate compute buffers, echo: true}
  seqs_exceed_cache:
    - failed to allocate buffer for rs cache
  no_device:
    - text: "invalid device: "
      match: 'error while handling argument'
      advice: Give --device a name that `llama-server --list-devices` shows.
    - {text: invalid value for main_gpu, advice: "Set --main-gpu to a device that `llama-server --list-devices` shows, counted from 0."}
  toolchain:
    - text: no backends are loaded
      advice: llama.cpp finds none of its libggml backends. Keep them in the folder of llama-server, or start it from their folder.
  model_load:
    - text: [data is not within the file bounds, failed to read key-value pairs, invalid magic characters, failed to read magic]
      advice: The file is cut short, or is no GGUF file. Download it again.
    - {text: failed to open GGUF file, advice: "The file cannot be opened. Check its path and permissions, and in a container its mount."}
    - text: [model must be loaded with the first split, failed to load GGUF split from]
      advice: Keep all parts of the model in one folder, and give --model the part that is numbered 00001.
    - text: ["error loading model: missing tensor '", wrong number of tensors; expected, "' has wrong shape; expected", "key not found in model: "]
      advice: The file was converted for another version of llama.cpp, or for a fork. Upgrade llama.cpp, or take a newer conversion.
    - text: "mmap failed: "
      unless: Cannot allocate memory
      advice: This file system cannot map the model into memory. Add --no-mmap.
      fixes: [{set: {--no-mmap: true}, cost: speed, why: so that the model is read and not mapped}]
    - text: [mismatch between text model, failed to load multimodal model]
      advice: The projector is missing, or belongs to another model. Correct --mmproj, or add --no-mmproj to serve text only.
      fixes: [{set: {--no-mmproj: true}, cost: answers, why: so that the model serves text only}]
      echo: true
    - failed to download model from Hugging Face
    - no GGUF files found in repository
    - {text: gguf_init_from_, match: 'gguf_init_from_\w{1,40}: failed to read'}
    - {text: "error loading model: ", echo: true}
  unsupported:
    - text: ["unknown model architecture: '", "unknown pre-tokenizer type: '", has invalid ggml type, unknown projector type]
      advice: This build of llama.cpp is too old for the model, or the file is for a fork. Upgrade llama.cpp.
    - text: [V cache quantization requires flash_attn, "quantized V cache was requested, but this requires Flash Attention"]
      advice: Add --flash-attn on, or leave out --cache-type-v.
      fixes:
        - {set: {--flash-attn: "on"}, cost: speed, why: which a quantized V cache needs}
        - {remove: [--cache-type-v], cost: capacity, why: so that the V cache is f16}
    - text: does not divide n_embd_head_
      advice: This model's heads cannot take that cache type. Leave out --cache-type-k and --cache-type-v.
      fixes: [{remove: [--cache-type-k, --cache-type-v], cost: capacity, why: so that the KV cache is f16}]
    - text: [SPLIT_MODE_TENSOR not implemented for architecture, SPLIT_MODE_TENSOR requires flash_attn, SPLIT_MODE_TENSOR and KV cache quantization]
      advice: This model or these settings do not work with --split-mode tensor. Use --split-mode layer.
      fixes: [{set: {--split-mode: layer}, cost: speed, why: so that each GPU holds whole layers}]
    - text: fattn
      match: 'fattn[\w-]{0,40}\.cuh?:\d{1,9}: (?:fatal error|ERROR)'
      advice: This build has no flash attention kernel for this model, GPU and cache type. Add --flash-attn off, and leave out --cache-type-v.
      fixes: [{set: {--flash-attn: "off"}, cost: speed, why: so that attention uses the plain kernels}]
    - text: please consider disabling jinja
      advice: llama.cpp cannot parse the model's chat template. Upgrade it, give --chat-template-file, or add --no-jinja.
      fixes: [{set: {--no-jinja: true}, cost: answers, why: so that a built-in chat template is used}]
  port_in_use:
    - couldn't bind HTTP server socket
  bad_arguments:
    - text: "error: invalid argument: "
      match: 'argument: --(?P<flag>[\w.-]{1,80})'
      advice: This build of llama.cpp has no --{flag}. Check its spelling; if it was renamed or removed, replace it or leave it out.
    - text: "error: invalid argument: "
      advice: llama.cpp takes this word for no flag's value. Check for a variable that is empty, or a flag before it that lacks its value.
    - text: unknown value for --flash-attn
      advice: This build wants a value after the flag. Write --flash-attn on.
    - error while handling argument "
    - "error: --model is required"
    - error while handling environment variable "
    - n_seq_max must be <=

crashes:
  - exiting due to model loading error
  - exiting due to HTTP server error

shutdowns:
  - cleaning up before exit

recoveries:
  - retrying without pipeline parallelism

harmless:
  - "failed to initialize CUDA: "
  - "failed to initialize ROCm: "
  - fit params to free device memory
  - MiB of pinned memory
  - "warning: failed to mlock"
  - exceeds the available context size
  - failed to find free space in the KV cache
  - failed to find a memory slot for batch
  - Context size has been exceeded

quotes:
  - {text: [log_server_r, "converted request: "], match: 'request: +[{\[]|response: +[{\[]'}

repeats:
  - all slots are idle
  - {text: "request: GET /", match: log_server_r}

remarks:
  - when: lost_gpu
    say: >-
      But llama.cpp found no GPU that it can use, and runs on the CPU: check the driver, and that
      `llama-server --list-devices` shows the card.

summaries:
  oom_graph: out of memory for the compute buffer

advice:
  context_exceeds_kv: "Free memory on the device, or take a smaller file. With {seqs}, each slot gets only its share of {context}."
  no_kv_memory: "The weights leave no memory for the KV cache. Lower {gpu_layers}, or take a smaller file."
  free_memory_short: Other processes are using memory on this device. Wait for them to end, or lower {context}.
  oom_weights: "Lower {gpu_layers} or leave it out; for a mixture of experts, raise --n-cpu-moe. A shorter context does not help."
  oom_kv_alloc: "Lower {context}, or set --cache-type-k and --cache-type-v to q8_0."
  oom_graph: "The compute buffer did not fit. Lower {batch_tokens} or {context}, and keep --flash-attn on."
  oom_profile: "Raise {margin_mib}, or lower {batch_tokens} or {context}."
  oom_serving: "Raise {margin_mib}, or lower {batch_tokens} or {context}."
  seqs_exceed_cache: Lower {seqs}.
  host_oom: "The host seems to have run out of RAM. Lower {context} or --cache-ram, and leave out --mlock."
  unknown: >-
    No known message names the cause, so no setting was changed. Read the engine's last lines. The
    engine can die before it has written them, and --log-disable hides them all.
