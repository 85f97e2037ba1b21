# The flags and values that trtllm-serve has given up. docs/upgrades.md describes the format.
# They come from its repository. No release could be read, so no entry has versions, and each
# applies only after the engine's error. The costs are model-labelled.

declared_in: [commands/serve.py]

rejections:
  - 'Error: No such option:? ''?(?P<words>-[\w-]+)'
  - 'Error: Invalid value for ''(?P<flag>-[\w-]+)''[^:]*: ''(?P<value>[^'']*)'''

migrations:
  - {flag: --backend, value: trt, becomes: tensorrt}
  - {flag: --backend, value: tensorrt|_autodeploy, cost: answers, note: "the PyTorch back end then serves, and it needs a checkpoint, not a built engine"}
  - {switch: --fail_fast_on_attention_window_too_large, cost: none}
  - {renamed: {--extra_visual_gen_options: --visual_gen_args}}
