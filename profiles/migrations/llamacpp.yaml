# The flags, values and variables that llama-server has given up since build 5649. docs/upgrades.md
# describes the format. A version is a build's number. The costs are model-labelled.

rejections:
  - 'error: invalid argument: (?P<words>\S+)'
  - 'error while handling (?:argument|environment variable) "(?P<words>[\w-]+)": the argument has been removed'
  - 'error while handling argument "(?P<flag>[\w-]+)": (?P<value>)(?:expected value|error: unk\w+ value for \S+ .-)'

migrations:
  - {flag: [--flash-attn, -fa], value: "", versions: ">=6441", becomes: "on"}
  - {switch: [--embd-bge-small-en-default, --embd-e5-small-en-default, --embd-gte-small-default], versions: ">=6999", cost: answers, note: name the model with --hf-repo}

  # Speculative decoding.
  - {flag: [--draft, --draft-n, --draft-max], when: --spec-type ngram-mod, versions: ">=9222", still_parsed: true, rename: --spec-ngram-mod-n-max}
  - {flag: [--draft, --draft-n, --draft-max], versions: ">=9222", still_parsed: true, rename: --spec-draft-n-max}
  - {flag: [--draft-min, --draft-n-min], when: --spec-type ngram-mod, versions: ">=9222", still_parsed: true, rename: --spec-ngram-mod-n-min}
  - {flag: [--draft-min, --draft-n-min], versions: ">=9222", still_parsed: true, rename: --spec-draft-n-min}
  - {renamed: {LLAMA_ARG_DRAFT_MAX: LLAMA_ARG_SPEC_DRAFT_N_MAX, LLAMA_ARG_DRAFT_MIN: LLAMA_ARG_SPEC_DRAFT_N_MIN}, versions: ">=9222"}
  - {renamed: {--spec-ngram-size-n: --spec-ngram-mod-n-match}, when: --spec-type ngram-mod, versions: ">=9222", still_parsed: true}
  - renamed: {--spec-ngram-size-n: --spec-ngram-simple-size-n, --spec-ngram-size-m: --spec-ngram-simple-size-m, --spec-ngram-min-hits: --spec-ngram-simple-min-hits}
    when: --spec-type ngram-simple
    versions: ">=9222"
    still_parsed: true
  - renamed: {--spec-ngram-size-n: --spec-ngram-map-k-size-n, --spec-ngram-size-m: --spec-ngram-map-k-size-m, --spec-ngram-min-hits: --spec-ngram-map-k-min-hits}
    when: --spec-type ngram-map-k
    versions: ">=9222"
    still_parsed: true
  - renamed: {--spec-ngram-size-n: --spec-ngram-map-k4v-size-n, --spec-ngram-size-m: --spec-ngram-map-k4v-size-m, --spec-ngram-min-hits: --spec-ngram-map-k4v-min-hits}
    when: --spec-type ngram-map-k4v
    versions: ">=9222"
    still_parsed: true
  - {flag: [--spec-ngram-size-n, --spec-ngram-size-m, --spec-ngram-min-hits], versions: ">=9222", still_parsed: true, cost: speed}
  - {flag: --spec-ngram-check-rate, versions: ">=8224", cost: speed}
  - {flag: [--ctx-size-draft, -cd], versions: ">=9222", cost: capacity}
  - {list: --spec-replace, versions: ">=9222", cost: speed}

  # How the weights are loaded.
  - {switch: --no-mmap, when: --mlock, versions: ">=10884", set: {--load-mode: mlock}, remove: --mlock}
  - {switch: --mlock, when: --no-mmap, versions: ">=10884", set: {--load-mode: mlock}, remove: --no-mmap}
  - {switch: --mmap, when: --mlock, versions: ">=10884", set: {--load-mode: mmap+mlock}, remove: --mlock}
  - {switch: --mlock, versions: ">=10884", set: {--load-mode: mmap+mlock}}
  - {switch: --no-mmap, versions: ">=10884", set: {--load-mode: none}}
  - {switch: --mmap, versions: ">=10884", set: {--load-mode: mmap}}
  - {switch: [--direct-io, -dio], versions: ">=10884", set: {--load-mode: dio}}
  - {switch: [--no-direct-io, -ndio], versions: ">=10884", cost: none}

  # Variables that are ignored.
  - renamed:
      LLAMA_ARG_MODEL_DRAFT: LLAMA_ARG_SPEC_DRAFT_MODEL
      LLAMA_ARG_HFD_REPO: LLAMA_ARG_SPEC_DRAFT_HF_REPO
      LLAMA_ARG_CACHE_TYPE_K_DRAFT: LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K
      LLAMA_ARG_CACHE_TYPE_V_DRAFT: LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V
      LLAMA_ARG_CPU_MOE_DRAFT: LLAMA_ARG_SPEC_DRAFT_CPU_MOE
      LLAMA_ARG_N_CPU_MOE_DRAFT: LLAMA_ARG_SPEC_DRAFT_N_CPU_MOE
      LLAMA_ARG_DRAFT_P_MIN: LLAMA_ARG_SPEC_DRAFT_P_MIN
      LLAMA_ARG_DRAFT_P_SPLIT: LLAMA_ARG_SPEC_DRAFT_P_SPLIT
      LLAMA_LOG_PREFIX: LLAMA_ARG_LOG_PREFIX
      LLAMA_LOG_TIMESTAMPS: LLAMA_ARG_LOG_TIMESTAMPS
    versions: ">=9222"
    ignored: true
  - {renamed: {LLAMA_ARG_SWA_CHECKPOINTS: LLAMA_ARG_CTX_CHECKPOINTS}, versions: ">=6999", ignored: true}
  - {variable: LLAMA_ARG_CTX_SIZE_DRAFT, versions: ">=9222", ignored: true, cost: capacity}
