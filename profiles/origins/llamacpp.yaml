# Where llama.cpp has what profiles/engines/llamacpp.yaml relies on. docs/development.md has the format.

code: [bin/llama-server, libllama*, libmtmd*, libggml.*, libggml-base*, libggml-vulkan*, common/*, src/*, tools/server/*, tools/mtmd/*]
parsers: [libllama-common.so*, common/arg.cpp]
settings: [common/common.h, tools/server/*.cpp]

defaults:
  port: {names: [port]}
  host: {names: [hostname]}
  batch_tokens: {names: [n_ubatch]}
  seqs: {names: [n_parallel]}
  margin_mib: {names: [fit_params_target]}
  least_context: {names: [fit_params_min_ctx]}

common: []

# Only builds for these GPUs have them.
foreign:
  libggml-cuda: ["failed to initialize CUDA: ", cudaMalloc failed, "cudaMalloc failed: out of memory", MiB of pinned memory, fattn]
  libggml-hip: ["failed to initialize ROCm: "]

# Most lines start with the name of their function.
composed:
  LLAMA_ARG_NO_KV_OFFLOAD: [LLAMA_ARG_KV_OFFLOAD]
  "cudaMalloc failed: out of memory": ["cudaMalloc failed: "]
  "request: GET /": [log_server_r, "request: "]
  log_server_r: [log_server_r, "request: ", "response: "]
  "load_model: loading model '": [load_model, "loading model '"]
  "load_tensors: loading model tensors": [load_tensors, ": loading model tensors"]
  "error loading model: unable to allocate ": ["error loading model: ", "unable to allocate "]
  "error loading model: missing tensor '": ["error loading model: ", "missing tensor '"]
  "alloc_tensor_range: failed to allocate ": [alloc_tensor_range, ": failed to allocate "]
  ggml_gallocr_reserve_n: [ggml_gallocr_reserve_n, ": failed to allocate "]
  "invalid device: ": ["invalid device: ", error while handling argument]
  'argument: --(?P<flag>[\w.-]{1,80})': ["error: invalid argument: "]
  fattn: [fattn]
  gguf_init_from_: [gguf_init_from_, ": failed to read"]

versions:
  "<9222": ["build: "]
  ">=9223": ["n_ctx_slot = ", "initializing, n_slots = "]
