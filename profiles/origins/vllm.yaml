# Where vLLM's source has what profiles/engines/vllm.yaml relies on. docs/development.md has the format.

code: [vllm/*.py]
parsers: [vllm/engine/arg_utils.py, vllm/entrypoints/*cli_args.py, vllm/entrypoints/cli/*.py, vllm/scripts.py]
fields: [vllm/entrypoints/*cli_args.py]
settings: [vllm/engine/arg_utils.py, vllm/entrypoints/*cli_args.py, vllm/config.py, vllm/config/*.py, vllm/platforms/cpu.py, vllm/platforms/cuda.py]
# From here on, the parser adds --disable-X to each --enable-X.
opposites: ">=0.35"
# The parser rewrites these before it looks them up.
undeclared_flags: [-O]
# scripts/uncovered-messages reads these.
startup: [vllm/config.py, vllm/config/*.py, vllm/envs.py, vllm/engine/arg_utils.py, vllm/entrypoints/*cli_args.py,
  vllm/entrypoints/cli/serve.py, vllm/platforms/*.py, vllm/transformers_utils/config.py, vllm/transformers_utils/repo_utils.py,
  vllm/tokenizers/hf.py, vllm/model_executor/model_loader/*.py, vllm/model_executor/models/registry.py,
  vllm/model_executor/layers/quantization/*.py, vllm/model_executor/layers/fused_moe/oracle/*.py, vllm/compilation/*.py,
  vllm/distributed/parallel_state.py, vllm/distributed/utils.py, vllm/v1/attention/backends/*.py, vllm/v1/core/kv_cache_utils.py,
  vllm/v1/engine/utils.py, vllm/v1/executor/*.py, vllm/v1/worker/gpu_worker.py, vllm/v1/worker/cpu_worker.py, vllm/v1/worker/utils.py,
  vllm/lora/peft_helper.py]

defaults:
  port: {names: [port, --port]}
  host: {names: [host, --host], as: {0.0.0.0: null}}
  fraction: {names: [gpu_memory_utilization, DEFAULT_GPU_MEMORY_UTILIZATION]}
  batch_tokens: {names: [default_max_num_batched_tokens, max_num_batched_tokens]}
  seqs: {names: [default_max_num_seqs, max_num_seqs]}
  graph_size:
    names: [max_cudagraph_capture_size, default_max_graph_size, legacy_max_tokens, cuda_graph_sizes, batch_size_capture_list]
    as: {160: 100}  # it asks for capability 10.0, which only cards of that size have
  lora_slots: {names: [max_loras]}
  block_size: {names: [block_size, DEFAULT_BLOCK_SIZE]}

common:
  - Cannot find any model weights with
  - weights were not initialized from
  - Attempted to load weight
  - Cannot find the config file for
  - are not supported for now
  - is not supported for the current GPU
  - Unknown quantization method
  - is not divisible by
  - does not match the quantization method specified
  - model_loader/
  - There is no module or parameter named
  - must be divisible by
  - vLLM failed to compile the model
  - Inductor cache lookup failed
  - failed to get the hash of the compiled graph
  - The compiled artifact is not serializable
  - DeepGEMM backend is
  - DeepGEMM is not available
  - when batch testing peer-to-peer
  - Bfloat16 is only supported on GPUs with compute capability
  - KV cache is not supported by the Triton
  - kv-cache is not supported with fp8 checkpoints
  - kv-cache on this device
  - KV cache is not supported with MLA
  - is not supported by the CPU attention backend
  - quantization is currently not supported in
  - Current platform does not support
  - No valid attention backend found
  - is not valid for this configuration
  - Sinks are only supported in FlashAttention 3
  - 'Supported head sizes are: '
  - 'Unsupported FA version: '
  - MoE backend supports the deployment configuration
  - does not support the deployment configuration
  - ' MoE. Expected one of'
  - must be divisible by tensor parallel size
  - is not divisible by weight quantization
  - size is not aligned with the quantized weight shape

foreign:
  argparse: ["usage: "]
  torch: [Device string must not be empty]
  pynvml: [NVMLError_InvalidArgument]

composed:
  "usage: ": ["usage: "]
  device_config=cpu: [device_config=]
  "args: Namespace(": ["args: "]
  "RuntimeError: cancelled": [cancelled]
  "RuntimeError: Executor failed": [Executor failed]
  "Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: 0.0":
    ["Avg prompt throughput: 0.0 tokens/s", "Avg generation throughput: 0.0"]

versions:
  ">=0.8.5":
    - size is not aligned with the quantized weight shape
    - is not divisible by weight quantization
    - must be divisible by tensor parallel size
    - 'Unsupported FA version: '
    - quantization is currently not supported in
    - kv-cache on this device
    - kv-cache is not supported with fp8 checkpoints
    - Bfloat16 is only supported on GPUs with compute capability
    - when batch testing peer-to-peer
    - Inductor cache lookup failed
    - looks like a file path
    - appears path-like
    - This model requires `--tokenizer-mode mistral`
    - must be divisible by n_predict=
    - must be >= max_loras
    - is greater than max_lora_rank
    - Number of experts in the model must be greater than 0
    - invalid reasoning parser
    - --enable-auto-tool-choice requires --tool-call-parser
    - must be greater than or equal to max_num_seqs
    - is smaller than max_model_len
    - does not support LoRA yet
    - Pipeline parallelism is not supported for this model
    - is not compatible with vLLM
    - --data-parallel-size
    - -dp
    - --enable-expert-parallel
    - --hf-token
    - --speculative-config
    - --hf-config-path
    - --model-impl
    - Initializing a V1 LLM engine
    - Model loading took
    - ' KV cache size: '
    - KV cache is needed
    - available KV cache memory (
    - estimated maximum model length is
    - max_tokens_per_mm_item (
    - dummy requests
    - No available shared memory broadcast block found
    - Cannot use FA version
    - is longer than the maximum model length
    - Error retrieving file list
    - EngineCore failed to start
    - WorkerProc hit an exception
    - WorkerProc initialization failed
    - Engine core initialization failed
    - EngineCore encountered a fatal error
    - died unexpectedly
    - EngineCore encountered an issue
    - Worker failed with error
    - 'RuntimeError: Executor failed'
    - determine_available_memory
    - _dummy_sampler_run
    - _process_engine_step
    - To serve at least one request with the model
    - larger than the available KV cache memory
    - out of memory occurred when warming up
    - Invalid repository ID or local directory specified
    - Could not detect config format
    - has no vLLM implementation
    - does not support ray.
    - Chunked MM input disabled but
    - No model specified!
  ">=0.9":
    - --data-parallel-size-local
    - -dpl
    - --headless
    - 'non-default args: '
    - Waiting for
    - Waiting for init message from front-end
    - Failed core proc(s)
  ">=0.11":
    - Sinks are only supported in FlashAttention 3
    - DeepGEMM backend is
    - vLLM failed to compile the model
    - Did not receive response from front-end process
    - --enable-log-outputs requires --enable-log-requests
    - must be a valid integer
    - appears to be a URI
    - please try cudagraph_mode=PIECEWISE
    - does not support float16. Reason
    - Not enough resources to allocate
    - --data-parallel-rank
    - -dpn
    - --data-parallel-backend
    - -dpb
    - --uds
    - --runner
    - --convert
    - --disable-hybrid-kv-cache-manager
    - --decode-context-parallel-size
    - -dcp
    - Using max model len
    - Available KV cache memory
    - on startup is less than
    - memory utilization (
    - Generated response
    - Failed to import Triton kernels
    - Error retrieving safetensors
    - Error during atomic write
    - 'Resolved architecture: '
    - Loading model from scratch
    - _dummy_pooler_run
    - kernel_warmup
    - 'Available KV cache memory: -'
    - on startup is less than desired
    - is less than desired GPU memory utilization
    - was supported in vLLM until
    - Timed out waiting for engine
  ">=0.12":
    - --nnodes
    - -n
    - --node-rank
    - -r
    - --cudagraph-capture-sizes
    - -cc
    - --prefill-context-parallel-size
    - -pcp
    - vllm:engine_sleep_state
    - ' details: prompt'
    - Failed to create oneDNN
    - 'serving.py:'
    - init_kv_cache
    - sample_tokens
    - is out of bounds
    - No valid attention backend found
  ">=0.13":
    - is larger than the number of available GPUs
  ">=0.17.1":
    - -ep
    - --language-model-only
    - --offload-group-size
    - --mm-encoder-only
    - 'vLLM server version '
    - Auto-fit max_model_len
    - VLLMValidationError
    - warmup_kernels
    - Cannot auto-fit max_model_len
    - should be provided as the first positional argument
  ">=0.19":
    - --grpc
    - --shutdown-timeout
    - -sc
    - --kv-cache-dtype-skip-layers
    - Mamba cache blocks (
    - kernel warmup (T=
    - VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS
    - profile_cudagraph_memory
  ">=0.20":
    - ' MoE. Expected one of'
    - does not support the deployment configuration
    - MoE backend supports the deployment configuration
    - is not valid for this configuration
    - DeepGEMM is not available
    - The compiled artifact is not serializable
    - Inconsistent GPU visibility env vars
    - 'Unknown attention backend: '
    - support async scheduling
    - Async scheduling is not compatible
    - To bypass, set `--allow-deprecated-quantization`
    - 'not found. Available parsers: '
    - No common block size for
    - --omni
    - headless multiproc executor
    - 'Starting vLLM '
    - GiB for KV cache on node
    - Available memory on node
    - requested memory for kv (
    - exceeds available Mamba cache blocks
    - Using Ray backend requires installation of ray
    - max_num_scheduled_tokens is set to
  ">=0.20 <0.30":
    - In Mamba cache align mode, block_size
  ">=0.30":
    - --device-ids
    - --spec-model
    - --quantization-config
    - '[shutdown]'
    - was found but failed to import
    - failed during detection
    - kernel warmup failed for layer
    - 'died unexpectedly (exit code: -9'
    - Insufficient space in
  ">=0.34":
    - --enable-extensible-kv-cache
    - Extended KV cache to
    - Disabling the extensible KV cache
    - extend_kv_cache
    - GiB (model weights and runtime), more than the
    - 'GPU driver error 2:'
  "<0.6.6":
    - Capturing the model for CUDA graphs
  "<0.8.5":
    - --speculative-model
    - Initializing an LLM engine
    - weights took (?P<weights_gib>[\d.]+) GB
    - is too long to fit into the model
    - No supported config format found
  ">=0.7 <0.8.5":
    - EngineCore hit an exception
  "<0.9":
    - CUDA_VISIBLE_DEVICES is set to empty string
  ">=0.8.5 <0.11":
    - Initializing a V0 LLM engine
  "<0.11":
    - --device
    - stored in KV cache (
    - Engine process failed to start
    - Engine background task failed
    - Loading model weights took
    - Capturing cudagraphs for decoding
    - _init_cache_engine
    - is larger than the maximum number of tokens
    - that can be stored in KV cache
    - 'died, exit code: -9'
    - than max local gpu count
    - Engine iteration timed out
  "<0.12":
    - --rope-scaling
    - VLLM_USE_V1
    - determine_num_available_blocks
    - GPU memory utilization must be
  "<0.13":
    - --task
  "<0.17.1":
    - 'serving_chat.py:'
    - 'serving_completion.py:'
    - 'serving_engine.py:'
    - VLLM_ATTENTION_BACKEND
  "<0.19":
    - Error in preprocessing prompt inputs
    - Too large swap space
  "<0.30":
    - vLLM API server version
    - Shutting down FastAPI HTTP server
  ">=0.19 <0.34":
    - Profiling CUDA graph memory
  ">=0.8.5 <0.34":
    - Every node should have a unique IP address
    - dummy_metadata
  ">=0.11 <0.34":
    - _capture_cudagraphs
  ">=0.13 <0.34":
    - Failed to load model - not enough GPU memory
  "<0.34":
    - 'chat_utils.py:'
    - Starting to load model
    - Current node has no
  ">=0.35":
    - is not supported by the CPU attention backend
    - vLLM on x86 CPUs requires Triton
  ">=0.8.5 <0.12":
    - 'Supported head sizes are: '
    - Current platform does not support
    - VLLM_USE_V1=1 is not supported with
  ">=0.32":
    - KV cache is not supported with MLA
    - KV cache is not supported by the Triton
    - NaNs detected in logits
    - is incompatible with PYTORCH_CUDA_ALLOC_CONF
    - does not have enough slots to schedule a token
    - share no supported KV cache block size
  ">=0.8.5 <0.30":
    - Expandable segments are not compatible with memory pool
  ">=0.11 <0.12":
    - supported with async scheduling
  ">=0.8.5 <0.9":
    - failed to get the hash of the compiled graph
