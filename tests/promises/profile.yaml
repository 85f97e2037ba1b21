# A user's profile with every key that the first release's docs/profiles.md describes.
format: 1

common:
  causes:
    shm: [the ring buffer is too small]

vllm:
  causes:
    model_load:
      - text: [weights server refused, weights server is gone]
        advice: Renew the lease, or lower {context}.
      - {text: lease expired, match: 'lease expired \d+', unless: renewed}
      - {text: shard is missing, raised: true}
      - {text: index is stale, warning: true}
      - {text: mirror is busy, transient: true}
    nccl:
      - {text: peer went away, echo: true}
    oom:
      - arena is exhausted
      - {text: too many slots, lever: seqs}
  crashes: [the reactor has stopped]
  wrappers: [see the error above]
  harmless: [telemetry is off]
  caught: [falling back to the slow path]
  recoveries: [carrying on regardless]
  quotes: [client wrote]
  repeats: [still waiting for the lease]
  launches: [site launcher starts]
  shutdowns: [site launcher stops]
  phases:
    config: [step config]
    init: [step init]
    weights: [step weights]
    compile: [step compile]
    profile: [step profile]
    graph_trial: [step trial]
    kv_alloc: [step kv_alloc]
    graph: [step graph]
    warmup: [step warmup]
    http: [step http]
    ready: [step ready]
    serving: [step serving]
  frames:
    graph: [in capture_for_site]
  measurements:
    - {text: site limit is, match: 'site limit is (?P<context_limit>\d+)'}
    - {text: site cache is, match: 'site cache is (?P<pool_gib>[\d.]+)'}
  advice:
    context_exceeds_model: Ask the site's operator.
  flags:
    context: {names: [--context-window >=0.36]}
  defaults:
    fraction: [{versions: ">=0.36", value: 0.95}]
    port: [{versions: ">=0.36", value: 8036}]
    batch_tokens:
      - {card: Y48, value: 1024}
      - {min_gib: 40, value: 1024}
      - {min_tp: 2, value: 1024}
      - {card: X24, min_gib: 20, value: 16384}
  features:
    extensible: ">=0.34 <0.37"
    auto_context: ">=0.38"

sglang:
  causes: {toolchain: [site compiler is missing]}
llamacpp:
  causes: {toolchain: [site compiler is missing]}
trtllm:
  causes: {toolchain: [site compiler is missing]}

cards:
  X24: {gib: 22.5, capability: 8.9, aliases: [X24 Pro]}
