# What each engine reads and writes while it starts.

# These variables change the use of memory, so evidence is remembered separately for each value.
variables: [PYTORCH_CUDA_ALLOC_CONF, PYTORCH_ALLOC_CONF, PYTORCH_HIP_ALLOC_CONF]

# With these values of --load-format, the engine reads the model's usual files through the page
# cache. The other loaders bypass the cache (fastsafetensors, instanttensor), read other files
# (sharded_state, tensorizer), or read none (dummy, remote).
cached_loaders: [auto, hf, safetensors, pt, mistral, gguf, bitsandbytes, layered, runai_streamer]

engines:
  vllm:
    reads_ahead: true
    # With `auto`, it loads Mistral's consolidated files wherever a model has them.
    prefers_consolidated: true
    compile_cache: {variable: VLLM_CACHE_ROOT, default: "{cache_home}/vllm"}
  sglang:
    reads_ahead: true
    compile_cache: {variable: SGLANG_CACHE_DIR, default: "{home}/.cache/sglang"}
  trtllm:
    reads_ahead: true
  # llama-server imports nothing and loads at once, so the disk is never idle.
  llamacpp: {}
