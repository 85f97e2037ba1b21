# Where SGLang's source has what profiles/engines/sglang.yaml relies on. docs/development.md has the format.

code: [sglang/srt/*.py, sglang/cli/*.py, sglang/launch_server.py, sglang/utils.py]
parsers: [sglang/srt/server_args.py, sglang/srt/arg_groups/*.py, sglang/cli/serve.py]
fields: [sglang/srt/server_args.py, sglang/srt/arg_groups/fields/*.py]
settings: [sglang/srt/server_args.py, sglang/srt/arg_groups/*.py, sglang/srt/model_executor/*.py, sglang/srt/mem_cache/kv_cache_configurator.py]
# scripts/uncovered-messages reads these.
startup: [sglang/srt/server_args.py, sglang/srt/arg_groups/*.py, sglang/srt/configs/model_config.py, sglang/srt/model_loader/*.py,
  sglang/srt/model_executor/*.py, sglang/srt/distributed/*.py, sglang/srt/layers/attention/attention_registry.py,
  sglang/srt/layers/quantization/*.py, sglang/srt/lora/lora_manager.py, sglang/srt/entrypoints/engine.py, sglang/srt/utils/common.py]

defaults:
  port: {names: [port]}
  host: {names: [host]}
  batch_tokens: {names: [chunked_prefill_size, chunk_size]}
  seqs: {names: [max_num_reqs, estimated]}
  speculative_seqs: {names: [max_running_requests]}
  graph_size: {names: [cuda_graph_max_bs, max_bs, capture_bs]}
  lora_slots: {names: [max_loras_per_batch, max_device_loras]}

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
  - Inductor cache lookup failed
  - DeepGEMM is not available
  - less than the minimum required version
  - with minimum required version
  - when batch testing peer-to-peer
  - only supports kv-cache-dtype of
  - quantization is currently not supported in
  - Current platform does not support
  - FlashAttention v3 Backend requires
  - backend can only be used with
  - Please use a different backend
  - attention backend, but got the following
  - is required for Llama4 model
  - Capture prefill CUDA graph failed
  - Piecewise CUDA Graph failed with error
  - 'Capture cuda graph failed: '
  - is not divisible by weight quantization
  - must be divisible by moe_tp_size
  - For quantized MoE models, please make sure
  - size is not aligned with the quantized weight shape

foreign:
  argparse: ["usage: "]
  uvicorn: [Uvicorn running on]
  urllib3: [Read timed out. (read timeout=600), Read timed out. (read timeout=1800)]
  sgl_kernel: [Could not load any common_ops library]

composed:
  "usage: ": ["usage: "]
  "mem_fraction_static(?:=|': )(?P<fraction>[\\d.]+)": [server_args=]
  "(?P<on_cpu>)\\bdevice(?:=|': )'cpu'": [server_args=]
  "(?P<aiter>)\\battention_backend(?:=|': )'aiter'": [server_args=]
  "(?P<aiter>)Use aiter backend by default": [" backend by default"]
  HTTPConnectionPool: [Read timed out. (read timeout=]
  /hf_quant_config.json: [hf_quant_config.json]
  To allow overriding: [is greater than the derived context_length, To allow overriding]
  Piecewise CUDA Graph failed with error: [Piecewise CUDA Graph failed with error]
  Capture prefill CUDA graph failed: [Capture prefill CUDA graph failed]
  "graph failed: ": ["Capture cuda graph failed: "]

versions:
  ">=0.5.2":
    - --max-mamba-cache-size
    - --speculative-draft-model
    - --offload-group-size
    - exceeds the model's context length
    - Not enough space for mamba
  ">=0.5.3":
    - --config
    - Current value
    - SIGQUIT received
    - Config file must
    - Multiple config files specified
  ">=0.5.5":
    - must be divisible by moe_tp_size
    - attention backend, but got the following
    - Please use a different backend
    - backend can only be used with
    - only supports kv-cache-dtype of
    - Inductor cache lookup failed
    - speculative_eagle_topk > 1 with page_size > 1
    - --grpc-mode
    - --mamba-full-memory-ratio
    - --modelopt-quant
    - Out of memory. Try to lower your batch size
    - Can not alloc mamba cache
  ">=0.5.10":
    - For quantized MoE models, please make sure
    - DeepGEMM is not available
    - extra_buffer is not supported for
    - Pipeline Parallel is not compatible with this model
    - --use-ray
    - --ssl-certfile
    - --admin-api-key
    - --ssl-keyfile-password
    - --ssl-keyfile
    - --kt-weight-path
    - --model-type
    - --encoder-only
    - --attn-cp-size
    - --attention-context-parallel-size
    - sglang:num_retracted_requests
    - Receive OpenAI
    - Out of memory even after retracting
    - Failed to load hf_quant_config.json
    - scheduler died during initialization
    - Triggering SIGQUIT for cleanup
    - '(exit code: -9)'
    - with exit code -9
    - Unsupported config option
  ">=0.5.13":
    - Not enough GPU memory for hybrid
    - state cache is too small to serve any requests
  ">=0.5.14":
    - --cuda-graph-bs-decode
    - --cuda-graph-config
    - --disable-prefill-cuda-graph
    - Raise --mem-fraction-static above
    - alloc_memory_pool
    - Loaded weights leave no GPU memory for the KV cache
    - Capture prefill CUDA graph failed
    - leaves no room for the full KV pool
  ">=0.5.19":
    - --enable-unified-memory
    - --dcp-size
    - Failed to allocate shared memory for multimodal
    - SGLANG_ENABLE_POST_CAPTURE_KV_SIZING
    - cannot fit ONE worst-case request
  ">=0.5.22":
    - --attn-dp-size
    - --attention-data-parallel-size
    - Init parallel begin
    - weights were not initialized from
  ">=1.0.1":
    - no_buffer do not support overlap schedule
    - no_buffer only supports page_size=1
    - extra_buffer requires platform support
    - Could not reserve
    - Holding a request received while the KV cache is
    - 'No prompt fits: '
    - was removed in SGLang
  "<0.4.10":
    - Decode out of memory happened
  "<0.5.3":
    - sglang:total_retracted_reqs
  "<0.5.5":
    - forward_thread_func
  ">=0.5.5 <0.5.10":
    - --kt-amx-weight-path
  "<0.5.10":
    - scheduler is dead
    - 'Exit code: -9'
  ">=0.5.2 <0.5.14":
    - init_device_graphs
  ">=0.5.10 <0.5.14":
    - init_piecewise_cuda_graphs
    - kernel_warmup
    - Piecewise CUDA Graph failed with error
  "<0.5.19":
    - --torchao-config
  ">=0.5.10 <0.5.20":
    - --disable-piecewise-cuda-graph
  "<0.5.20":
    - --cuda-graph-bs
  "<0.5.22":
    - Init torch distributed begin
  "<1.0.1":
    - is longer than the model's context length
  ">=0.5.10 <0.5.13":
    - is not compatible with radix cache when using
