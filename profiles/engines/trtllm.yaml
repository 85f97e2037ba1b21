# TensorRT-LLM's PyTorch backend, 1.0 to 1.3. docs/profiles.md describes the format.

title: TensorRT-LLM
programs: [trtllm-serve]
modules: [tensorrt_llm.commands.serve]
distributions: [tensorrt_llm]
newest: 1.3.0
signs: ["[TRT-LLM]", "[TensorRT-LLM]", tensorrt_llm/, trtllm-serve, Executor creation failed, component could not be created]
variables: [TLLM_ALLOW_LONG_MAX_MODEL_LEN]

syntax: {positional_model: true, subcommand: serve}

flags:
  model: {}
  config: {names: [--extra_llm_api_options, --config]}
  fraction: {names: [--kv_cache_free_gpu_memory_fraction, --free_gpu_memory_fraction], type: float}
  context: {names: [--max_seq_len], type: size}
  batch_tokens: {names: [--max_num_tokens], type: size}
  seqs: {names: [--max_batch_size], type: size}
  # Not every release has these as flags, so they are written to the YAML file.
  chunked_prefill: {names: [--enable_chunked_prefill], type: switch}
  kv_dtype: {names: [--kv_cache_dtype]}
  graph_size: {type: size}
  eager: {type: switch}
  compile_jobs: {variable: MAX_JOBS, type: size}

  tp: {names: [--tp_size, --tensor_parallel_size], type: size}
  pp: {names: [--pp_size, --pipeline_parallel_size], type: size}
  node_gpus: {names: [--gpus_per_node], type: size}
  host: {names: [--host]}
  port: {names: [--port], type: size, least: 0}
  grpc: {names: [--grpc], type: switch}
  role: {names: [--server_role]}
  tokenizer: {names: [--tokenizer]}
  revision: {names: [--revision, --hf_revision]}
  remote_code: {names: [--trust_remote_code], type: switch}
  pool_tokens: {type: size}
  pool_cap: {type: size}
  graph_list: {}
  transfer: {}

  # With one of these, memory cannot be estimated from the model's files, so the command runs as given.
  backend: {names: [--backend], opaque: true, unless: [pytorch]}
  context_parallel: {names: [--cp_size, --context_parallel_size], type: size, opaque: true, unless: [1]}
  set: {names: [--set], opaque: true}
  attention_dp: {names: [--enable_attention_dp], type: switch, opaque: true}
  speculative: {opaque: true}

# Where each flag's value stands in the YAML file.
config_keys:
  fraction: kv_cache_config.free_gpu_memory_fraction
  kv_dtype: kv_cache_config.dtype
  pool_tokens: kv_cache_config.max_tokens
  pool_cap: kv_cache_config.max_gpu_total_bytes
  context: max_seq_len
  batch_tokens: max_num_tokens
  seqs: max_batch_size
  chunked_prefill: enable_chunked_prefill
  eager: cuda_graph_config
  graph_size: cuda_graph_config.max_batch_size
  graph_list: cuda_graph_config.batch_sizes
  tp: tensor_parallel_size
  pp: pipeline_parallel_size
  context_parallel: context_parallel_size
  backend: backend
  attention_dp: enable_attention_dp
  speculative: speculative_config
  transfer: cache_transceiver_config

defaults:
  port: [{value: 8000}]
  host: [{value: localhost}]
  fraction: [{value: 0.9}]
  batch_tokens: [{value: 8192}]
  seqs: [{value: 2048}]
  graph_size: [{value: 128}]

# Each of these came in during the release candidates of its version.
features:
  config_merges: ">=1.2"  # before, a group in the file replaces all its flags
  flags_win: ">=1.3"
# The last candidate that was published before the change was even proposed.
last_candidate_without: {config_merges: 2, flags_win: 16}

probes:
  health: /health
  models: /v1/models
  info: [/version]
  info_fields: {version: version}

addresses:
  - Uvicorn running on

launches:
  - {text: "LLM version: ", match: '\] TensorRT[- ]LLM version: '}

phases:
  init: [to spawn MPI processes]
  weights: [GB for model weights, "Loading weights: "]
  profile: [Model init total --]
  kv_alloc: [Peak memory during memory usage profiling]

frames:
  graph: [_run_cuda_graph_warmup, _capture_generation_cuda_graphs]
  weights: [load_single_module, _load_weights_impl]

# A `sized_` figure counts only after the profile: before it, the same lines describe a trial KV cache.
measurements:
  - {text: "LLM version: ", match: 'TensorRT[- ]LLM version: (?P<version>\d\S*)'}
  - {text: using inferred value, match: 'max_seq_len is not specified, using inferred value (?P<context>\d+)'}
  - {text: than what the model can support, match: 'can support \((?P<context_limit>\d+)'}
  - {text: "weights (inside torch)", match: 'profiling: (?P<weights_gib>[\d.]+) GiB'}
  - {text: "weights (outside torch)", match: 'profiling: (?P<outside_gib>[\d.]+) GiB'}
  - {text: Peak memory during, match: 'non-torch\): (?P<peak_gib>[\d.]+) GiB'}
  - {text: available KV cache memory when, match: 'calculating max tokens: (?P<pool_gib>-?[\d.]+) GiB'}
  - {text: "fraction is set ", match: 'fraction is set (?P<fraction>\d\.?\d*)'}
  - {text: "device total memory ", match: 'device total memory (?P<total_gib>[\d.]+) GiB'}
  - {text: "Total GPU memory (GiB)", match: ': (?P<total_gib>[\d.]{1,20})\W{0,40}$'}
  - {text: max tokens in paged KV cache (, match: 'paged KV cache \((?P<sized_pool_tokens>\d+)\)'}
  - {text: ", max_num_requests=", match: 'max_seq_len=(?P<fitted_context>\d+), max_num_requests=\d+, max_num_tokens=(?P<batch_tokens>\d+)'}
  - {text: [Adjusted max_seq_len to, "kv cache manager, setting max_seq_len"], match: 'max_seq_len to (?P<sized_shrunk_context>\d+)'}
  - {text: Setting PyTorch memory fraction to, match: 'fraction to (?P<torch_share>0\.\d+)'}

causes:
  # The allocator's own error comes first, or not at all; the component tells the stage.
  oom:
    - {text: [due to insufficient GPU memory, might indicate insufficient GPU memory], echo: true}
    - {text: "CUDA runtime error in ", match: ': out of memory'}
  oom_weights:
    - {text: deserialize.cpp, match: OutOfMemory}
    - {text: "could not be created: ", match: 'created: (?:Model|Draft model for speculative decoding)(?:\\n|\W*$)'}
  oom_profile:
    - {text: ["could not be created: Sampler", "could not be created: Drafter"], lever: seqs}
    - {text: "could not be created: ", match: 'created: [\w ]{1,40} \(temporary', lever: batch_tokens}
    - "could not be created: Model resources created during usage"
  oom_kv_alloc:
    - "could not be created: KV cache"
  oom_graph:
    - {text: "could not be created: Additional executor resources", unless: 'created: [\w ]{1,40} \(temporary'}
  context_exceeds_kv:
    - must be large enough to process at least 1 sequence to completion
  no_kv_memory:
    - to fit in any sequence in kvCache
  seqs_exceed_cache:
    - cache quota is too small for live recurrent states
    - run out of mamba cache blocks
  host_oom:
    - {text: [MPI worker exited unexpectedly, lost process liveness], echo: true}
    - {text: "exited on signal 9 (Killed)", echo: true}
  no_device:
    - No GPU devices found on the node
    - {text: " GPUs are available, but ", match: 'Only \d+ GPUs are available, but \d+ are required'}
  model_load:
    - No weight files found in
  unsupported:
    - text: Unknown architecture for AutoModelForCausalLM
      advice: This version of TensorRT-LLM does not have this architecture. Upgrade it to the version that the model's card names.
    - text: TRTLLMGenFusedMoE does not support
      raised: true
      advice: The TRTLLM MoE backend does not run on this GPU. Set moe_config.backend to CUTLASS in the YAML file.
    - text: ["Assertion failed: Unsupported architecture", The attention sinks is only supported on]
      advice: This build has no attention kernel for this GPU and model. Upgrade TensorRT-LLM.
    - enabled together is not supported yet
  port_in_use:
    - text: "Failed to bind socket to "
      unless: Cannot assign
      advice: >-
        Another process is using the address. In releases before August 2026, the last server's
        connections also hold it for a minute. Wait, or choose another {port}.
  bad_arguments:
    - text: "Error: No such option"
      advice: This version of trtllm-serve has no such option. Most are spelled with underscores, and many settings exist only in the YAML file.
    - "Error: Invalid value for '"
    - "Error: Missing argument 'MODEL'"
    - text: LLM got invalid argument
      advice: This version does not know that key of the YAML file. Leave it out, or move it to the group where it now belongs.

crashes:
  - Failed to initialize executor on rank
  - LLM initialization failed [

wrappers:
  - Executor worker returned error

harmless:
  - is incompatible with nvidia-modelopt
  - OOM during general warmup with
  - should not exceed max_num_tokens

remarks:
  - when: crowded
    say: >-
      But the KV cache is only {pool_bytes} of {total_bytes}: it is {fraction} of what the profiled peak
      leaves, and {outside_bytes} of that peak was in use outside PyTorch. Other processes count
      there, and on unified memory (DGX Spark) probably the page cache that reading the checkpoint
      fills. A higher fraction gains little. Stop other users of the memory; on unified memory, run
      `sync; echo 3 > /proc/sys/vm/drop_caches` as root on the host, and start again.
  - when: high_peak
    say: >-
      But the KV cache is only {pool_bytes} of {total_bytes}: it is {fraction} of what the profiled peak
      of {peak_bytes} leaves, so a higher fraction gains little. Beside the weights, that peak counts
      all that is in use outside PyTorch: other processes, and on unified memory (DGX Spark) probably
      the page cache. If the weights are much smaller, stop those processes, or run
      `sync; echo 3 > /proc/sys/vm/drop_caches` as root on the host, and start again. Otherwise lower
      --max_num_tokens, with chunked prefill on.
  - when: shrunk_context
    say: The KV cache is smaller than the context, which was cut to {shrunk_context} tokens.
  - when: torch_share
    say: >-
      "Setting PyTorch memory fraction to {torch_share}" is harmless: it limits only what is outside
      the KV cache. The first, small KV cache is harmless too: it is a trial.

advice:
  context_exceeds_kv: "The KV cache is smaller than the context. Raise {fraction}, free the GPU, or lower {batch_tokens} with chunked prefill on."
  no_kv_memory: "The profiled peak, which counts other processes too, leaves no memory for the KV cache. Free the GPU, lower {batch_tokens} and {seqs}, or use more GPUs."
  oom_graph: "Lower {fraction}. If that is not enough, lower cuda_graph_config.max_batch_size in the YAML file, and as a last resort turn CUDA graphs off."
