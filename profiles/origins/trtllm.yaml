# Where TensorRT-LLM has what profiles/engines/trtllm.yaml relies on. docs/development.md has the format.
# No release has been checked, so the messages that it composes, and their versions, are not listed.

code: [tensorrt_llm/*]
parsers: [tensorrt_llm/commands/*.py]
settings: [tensorrt_llm/commands/*.py, tensorrt_llm/llmapi/llm_args.py, tensorrt_llm/builder.py]
# scripts/uncovered-messages reads these.
startup: [tensorrt_llm/commands/serve.py, tensorrt_llm/llmapi/llm_args.py, tensorrt_llm/mapping.py, tensorrt_llm/_torch/pyexecutor/*.py]

defaults:
  port: {names: [--port]}
  host: {names: [--host]}
  fraction: {names: [--kv_cache_free_gpu_memory_fraction]}
  batch_tokens: {names: [max_num_tokens]}
  seqs: {names: [max_batch_size]}
  graph_size: {names: [max_batch_size]}

common: []

foreign:
  click: ["Error: No such option", "Error: Invalid value for '", "Error: Missing argument 'MODEL'"]
  uvicorn: [Uvicorn running on]
  libmpi: [exited on signal 9 (Killed)]

composed:
  "Error: No such option": [No such option]
  "Error: Invalid value for '": ["Invalid value for "]
  "Error: Missing argument 'MODEL'": [Missing argument]
