# Start-ups that others have published, with what the engine logged on one GPU. Each figure is the
# work of the source that `from` names. Collecting them, and every inference in a `note`, is
# model-labelled. A `shape` has only the keys that decide memory, and may be that of a sibling.

sources:
  apron: https://github.com/mondegreens/apron  # a record is named by the start of its report's digest
  recipes: https://github.com/vllm-project/recipes/blob/8959cf64189c71d36e11c6a30335f923f261b1f7
  club: https://github.com/noonghunna/club-3090/blob/4a29ab57d42a1d587de1042fa5dfd9535f94a063
  inferencex: https://github.com/SemiAnalysisAI/InferenceX/blob/843c6254ff69b567f772f6a5fd97675af3d04431
  github: https://github.com

shapes:
  qwen3-8b: &qwen3
    {model_type: qwen3, num_hidden_layers: 36, hidden_size: 4096, intermediate_size: 12288, num_attention_heads: 32,
     num_key_value_heads: 8, head_dim: 128, vocab_size: 151936, max_position_embeddings: 40960}
  qwen3-32b:
    {<<: *qwen3, num_hidden_layers: 64, hidden_size: 5120, intermediate_size: 25600, num_attention_heads: 64}
  llama-8b:
    {<<: *qwen3, model_type: llama, num_hidden_layers: 32, intermediate_size: 14336, vocab_size: 128256,
     max_position_embeddings: 131072}
  qwen-27b: &hybrid
    {model_type: qwen3_5, num_hidden_layers: 64, hidden_size: 5120, intermediate_size: 17408, num_attention_heads: 24,
     num_key_value_heads: 4, head_dim: 256, attn_output_gate: true, vocab_size: 248320, max_position_embeddings: 262144,
     full_attention_interval: 4, linear_num_key_heads: 16, linear_num_value_heads: 48, linear_key_head_dim: 128,
     linear_value_head_dim: 128, mamba_ssm_dtype: float32, mtp_num_hidden_layers: 1,
     vision_config: &tower {depth: 27, hidden_size: 1152, intermediate_size: 4304}}
  qwen-35b: &hybrid_moe
    {<<: *hybrid, model_type: qwen3_5_moe, num_hidden_layers: 40, hidden_size: 2048, intermediate_size: null,
     num_attention_heads: 16, num_key_value_heads: 2, linear_num_value_heads: 32, num_experts: 256,
     num_experts_per_tok: 8, moe_intermediate_size: 512, shared_expert_intermediate_size: 512}
  qwen-397b:
    {<<: *hybrid_moe, num_hidden_layers: 60, hidden_size: 4096, num_attention_heads: 32, linear_num_value_heads: 64,
     num_experts: 512, num_experts_per_tok: 10, moe_intermediate_size: 1024, shared_expert_intermediate_size: 1024}
  gemma2-2b:
    {model_type: gemma2, num_hidden_layers: 26, hidden_size: 2304, intermediate_size: 9216, num_attention_heads: 8,
     num_key_value_heads: 4, head_dim: 256, vocab_size: 256000, max_position_embeddings: 8192, sliding_window: 4096,
     tie_word_embeddings: true}
  gemma4-31b: &gemma4
    {model_type: gemma4_text, num_hidden_layers: 60, hidden_size: 5376, intermediate_size: 21504, num_attention_heads: 32,
     num_key_value_heads: 16, head_dim: 256, num_global_key_value_heads: 4, global_head_dim: 512, vocab_size: 262144,
     max_position_embeddings: 262144, sliding_window: 1024, sliding_window_pattern: 6, tie_word_embeddings: true,
     vision_config: *tower}
  gemma4-26b:
    {<<: *gemma4, num_hidden_layers: 30, hidden_size: 2816, intermediate_size: 2112, num_attention_heads: 16,
     num_key_value_heads: 8, num_global_key_value_heads: 2, num_experts: 128, top_k_experts: 8, moe_intermediate_size: 704}
  muse:
    {model_type: muse_glimmer, num_hidden_layers: 52, hidden_size: 6656, intermediate_size: 19968, num_attention_heads: 32,
     num_key_value_heads: 2, head_dim: 128, vocab_size: 202048, max_position_embeddings: 131072, sliding_window: 2048,
     sliding_window_pattern: 4, vision_config: {depth: 50, hidden_size: 1536, intermediate_size: 8960}}
  gpt-oss-120b:
    {model_type: gpt_oss, num_hidden_layers: 36, hidden_size: 2880, intermediate_size: 2880, num_attention_heads: 64,
     num_key_value_heads: 8, head_dim: 64, vocab_size: 201088, max_position_embeddings: 131072, sliding_window: 128,
     sliding_window_pattern: 2, num_local_experts: 128, num_experts_per_tok: 4}
  deepseek-v2-lite: &latent
    {model_type: deepseek_v2, num_hidden_layers: 27, hidden_size: 2048, intermediate_size: 10944, num_attention_heads: 16,
     kv_lora_rank: 512, qk_rope_head_dim: 64, qk_nope_head_dim: 128, v_head_dim: 128, vocab_size: 102400,
     max_position_embeddings: 163840, n_routed_experts: 64, n_shared_experts: 2, num_experts_per_tok: 6,
     moe_intermediate_size: 1408, first_k_dense_replace: 1}
  kimi-k2:
    {<<: *latent, model_type: kimi_k2, num_hidden_layers: 61, hidden_size: 7168, intermediate_size: 18432,
     num_attention_heads: 64, q_lora_rank: 1536, vocab_size: 163840, max_position_embeddings: 262144,
     n_routed_experts: 384, n_shared_experts: 1, num_experts_per_tok: 8, moe_intermediate_size: 2048}
  deepseek-v4-flash: &compressed
    {model_type: deepseek_v4, num_hidden_layers: 43, hidden_size: 4096, num_attention_heads: 64, head_dim: 512,
     q_lora_rank: 1024, o_lora_rank: 1024, o_groups: 8, hc_mult: 4, index_head_dim: 128, index_topk: 512,
     sliding_window: 128, vocab_size: 129280, max_position_embeddings: 1048576, n_routed_experts: 256,
     n_shared_experts: 1, num_experts_per_tok: 6, moe_intermediate_size: 2048, expert_dtype: fp4,
     num_nextn_predict_layers: 1,
     compress_ratios: [0, 0, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128,
       4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4]}
  deepseek-v4-pro:
    {<<: *compressed, num_hidden_layers: 61, hidden_size: 7168, num_attention_heads: 128, q_lora_rank: 1536,
     o_groups: 16, index_topk: 1024, n_routed_experts: 384, moe_intermediate_size: 3072,
     compress_ratios: [128, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128,
       4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128,
       4, 128, 4, 128, 4, 128, 4, 128, 4]}

# A size in round gigabytes is all that its source gives.
models:
  Qwen/Qwen3-8B-AWQ: {shape: qwen3-8b, bytes: 6098479104, format: {quant_method: awq}}
  Qwen/Qwen3-32B: {shape: qwen3-32b, bytes: 65524246528}
  meta-llama/Llama-3.1-8B-Instruct: {shape: llama-8b, bytes: 16060522496}
  Qwen/Qwen3.8-27B-FP8: {shape: qwen-27b, bytes: 30866866928, format: &fp8 {quant_method: fp8}}
  Inferact/Qwen3.8-27B-NVFP4: {shape: qwen-27b, bytes: 26381249312, format: &nvfp4 {quant_method: modelopt, quant_algo: NVFP4}}
  RadixArk/Qwen3.8-27B-NVFP4: {shape: qwen-27b, bytes: 21900000000, format: *nvfp4}
  nvidia/Qwen3.6-27B-NVFP4: {shape: qwen-27b, bytes: 21900000000, format: *nvfp4}
  Frozenlock/Qwen3.8-27B-int4-AutoRound: {shape: qwen-27b, bytes: 19000000000, format: &rounded {quant_method: auto-round, bits: 4}}
  Qwen/Qwen3.6-35B-A3B-FP8: {shape: qwen-35b, bytes: 37454789472, format: *fp8}
  Intel/Qwen3.6-35B-A3B-int4-mixed-AutoRound: {shape: qwen-35b, bytes: 20000000000, format: *rounded}
  cyankiwi/Qwen-AgentWorld-35B-A3B-AWQ-INT4: {shape: qwen-35b, bytes: 23520000000, format: &packed {quant_method: compressed-tensors}}
  nvidia/Qwen3.5-397B-A17B-NVFP4: {shape: qwen-397b, bytes: 251255586816, format: *nvfp4}
  google/gemma-2-2b-it: {shape: gemma2-2b, bytes: 5228683776}
  google/gemma-4-31B-it: {shape: gemma4-31b, bytes: 62766378712}
  cyankiwi/gemma-4-26B-A4B-it-AWQ-4bit: {shape: gemma4-26b, bytes: 17000000000, format: *packed}
  meta-models/Muse-Glimmer-30B: {shape: muse, bytes: 59580000000}
  openai/gpt-oss-120b: {shape: gpt-oss-120b, bytes: 65248815744, format: {quant_method: mxfp4}}
  deepseek-ai/DeepSeek-V2-Lite: {shape: deepseek-v2-lite, bytes: 31412968448}
  moonshotai/Kimi-K2-Thinking: {shape: kimi-k2, bytes: 594000000000, format: *packed}
  deepseek-ai/DeepSeek-V4-Flash: {shape: deepseek-v4-flash, bytes: 159622459555, format: *fp8}
  deepseek-ai/DeepSeek-V4-Pro: {shape: deepseek-v4-pro, bytes: 865000000000, format: *fp8}

startups:
  # Apron publishes no command line. The fraction is requested over total memory, and the length is
  # tokens over concurrency. Where it has no tokens, the length is taken to be its usual 640.
  - &apron
    id: gemma4-31b-h100
    from: apron 1220ea39d74241fc
    model: google/gemma-4-31B-it
    engine: vllm 0.29.0
    gpu: 1xH100
    args: --gpu-memory-utilization 0.9 --max-model-len 640
    logged: {kv_gib: 8.57, kv_tokens: 9986}
  - {<<: *apron, id: muse-h100, from: apron 1220bf6b162c4318, model: meta-models/Muse-Glimmer-30B, engine: vllm 0.30.0,
     logged: {kv_gib: 10.99, kv_tokens: 217478}}
  - {<<: *apron, id: gptoss120b-h100, from: apron 1220ded0ff281432, model: openai/gpt-oss-120b,
     logged: {kv_gib: 5.7, kv_tokens: 81951}}
  - {<<: *apron, id: qwen36-35b-fp8-h100, from: apron 12208654b66bdeae, model: Qwen/Qwen3.6-35B-A3B-FP8, engine: vllm 0.30.0,
     logged: {kv_gib: 32.43, kv_tokens: 147108}}
  - {<<: *apron, id: deepseek-v2-lite-a100, from: apron 1220697d834da838, model: deepseek-ai/DeepSeek-V2-Lite,
     gpu: 1xA100-80, logged: {kv_gib: 40.46}}
  - {<<: *apron, id: gemma2-2b-4090, from: apron 12206b393c533d0a, model: google/gemma-2-2b-it, gpu: 1xRTX4090,
     args: --max-model-len 640, logged: {kv_gib: 14.81}}
  - {<<: *apron, id: qwen3-8b-awq-h100, from: apron 1220df650fa3167d, model: Qwen/Qwen3-8B-AWQ, args: "",
     logged: {kv_gib: 63.86, kv_tokens: 464992}}
  - {<<: *apron, id: qwen3-32b-h100, from: apron 1220eef514a1a275, model: Qwen/Qwen3-32B, logged: {kv_gib: 4.15}}
  - {<<: *apron, id: qwen3-32b-a100, from: apron 1220374d2a3c7d3a, model: Qwen/Qwen3-32B, gpu: 1xA100-80,
     logged: {kv_gib: 7.76}}
  - {<<: *apron, id: llama31-8b-4090, from: apron 1220636ca167b3f0, model: meta-llama/Llama-3.1-8B-Instruct,
     gpu: 1xRTX4090, logged: {kv_gib: 4.49}}

  - &muse
    id: muse-mi300x
    from: recipes models/meta-models/Muse-Glimmer-30B.yaml
    model: meta-models/Muse-Glimmer-30B
    engine: vllm 0.27.1
    gpu: 1xMI300X
    args: --max-model-len 131072 --attention-backend ROCM_AITER_FA
    logged: {kv_tokens: 6660000}
    note: The version is that of the recipe's date.
  - {<<: *muse, id: muse-mi355x, gpu: 1xMI355X, logged: {kv_tokens: 11640000}}
  - {<<: *muse, id: muse-mi355x-tp4, gpu: 4xMI355X, args: -tp 4 --max-model-len 131072 --attention-backend ROCM_AITER_FA,
     logged: {kv_tokens: 27680000}}
  - {<<: *muse, id: muse-gb300-tp4, gpu: 4xGB300,
     args: -tp 4 --gpu-memory-utilization 0.92 --max-model-len 131072 --max-num-seqs 64, logged: {kv_tokens: 26800000}}

  - &qwen
    id: qwen38-fp8-5090-tp2
    from: recipes models/Qwen/Qwen3.8-27B.yaml
    model: Qwen/Qwen3.8-27B-FP8
    engine: vllm 0.26.1
    gpu: 2xRTX5090
    args: -tp 2 --max-model-len 262144
    logged: {kv_tokens: 377456}
    note: >-
      The recipe prints the command of another checkpoint, with an FP8 cache. This figure and the next
      are whole numbers of blocks only with a 16-bit cache, so they are planned with one.
  - {<<: *qwen, id: qwen38-nvfp4-5090-tp2, model: Inferact/Qwen3.8-27B-NVFP4, logged: {kv_tokens: 445875}}
  - &eager
    {<<: *qwen, id: qwen38-nvfp4-5090-text, model: Inferact/Qwen3.8-27B-NVFP4, gpu: 1xRTX5090, note: "",
     args: --max-model-len 32768 --kv-cache-dtype fp8 --enforce-eager --language-model-only, logged: {kv_tokens: 135926}}
  - {<<: *eager, id: qwen38-nvfp4-5090-seqs8, logged: {kv_tokens: 152917},
     args: --max-model-len 32768 --kv-cache-dtype fp8 --enforce-eager --language-model-only --max-num-seqs 8}
  - {<<: *eager, id: qwen38-nvfp4-5090-bf16, logged: {kv_tokens: 76458},
     args: --max-model-len 32768 --enforce-eager --language-model-only,
     note: The recipe does not say which flags stayed. The figure is as many blocks as with --language-model-only.}

  - &kimi
    id: kimi-k2-h200-tp8
    from: recipes moonshotai/Kimi-K2-Think.md
    model: moonshotai/Kimi-K2-Thinking
    engine: vllm 0.11.0
    gpu: 8xH200
    args: -tp 8
    logged: {kv_gib: 46.8, kv_tokens: 715072}
    note: The version is that of the log's date.
  - {<<: *kimi, id: kimi-k2-h200-dcp8, args: -tp 8 -dcp 8, logged: {kv_gib: 46.8, kv_tokens: 5721088}}

  # The flags are the defaults of each compose file, which may have changed since it was measured.
  - &club
    id: qwen38-fp8-3090-mtp
    from: club models/qwen3.8-27b/vllm/compose/dual/fp8/mtp.yml
    model: Qwen/Qwen3.8-27B-FP8
    engine: vllm 0.27.1
    gpu: 2xRTX3090
    args: >-
      -tp 2 --max-model-len 262144 --gpu-memory-utilization 0.92 --max-num-seqs 2 --max-num-batched-tokens 8192
      --kv-cache-dtype fp8 --enable-prefix-caching -sc {"method":"mtp","num_speculative_tokens":3}
    logged: {kv_tokens: 270930}
  - <<: *club
    id: qwen38-int4-3090-mtp
    from: club models/qwen3.8-27b/vllm/compose/dual/autoround-int4/mtp.yml
    model: Frozenlock/Qwen3.8-27B-int4-AutoRound
    args: >-
      -tp 2 --max-model-len 262144 --gpu-memory-utilization 0.90 --max-num-seqs 1 --max-num-batched-tokens 8192
      --kv-cache-dtype fp8_e4m3 --enable-prefix-caching -sc {"method":"mtp","num_speculative_tokens":4}
    logged: {kv_tokens: 567737}
  - <<: *club
    id: qwen38-int4-3090
    from: club models/qwen3.8-27b/vllm/compose/dual/autoround-int4/mtp.yml
    model: Frozenlock/Qwen3.8-27B-int4-AutoRound
    args: >-
      -tp 2 --max-model-len 262144 --gpu-memory-utilization 0.90 --max-num-seqs 1 --max-num-batched-tokens 8192
      --kv-cache-dtype fp8_e4m3 --enable-prefix-caching
    logged: {kv_tokens: 652346}
  - <<: *club
    id: qwen38-nvfp4-3090-mtp
    from: club models/qwen3.8-27b/vllm/compose/dual/nvfp4/mtp.yml
    model: RadixArk/Qwen3.8-27B-NVFP4
    engine: vllm 0.25.1
    args: >-
      -tp 2 --max-model-len 262144 --gpu-memory-utilization 0.90 --max-num-seqs 2 --max-num-batched-tokens 8192
      --kv-cache-dtype fp8_e4m3 --enable-prefix-caching -sc {"method":"mtp","num_speculative_tokens":3}
    logged: {kv_tokens: 518430}
  - <<: *club
    id: qwen36-nvfp4-5090-mtp
    from: club models/qwen3.6-27b/vllm/compose/dual/nvfp4/mtp.yml
    model: nvidia/Qwen3.6-27B-NVFP4
    engine: vllm 0.25.1
    gpu: 2xRTX5090
    args: >-
      -tp 2 --max-model-len 262144 --gpu-memory-utilization 0.85 --max-num-seqs 2 --max-num-batched-tokens 8192
      --kv-cache-dtype fp8 --no-enable-prefix-caching -sc {"method":"mtp","num_speculative_tokens":3}
    logged: {kv_gib: 14.68, kv_tokens: 841541}
    note: The version is that of the measurement's date.
  - <<: *club
    id: qwen36-35b-int4-3090
    from: club models/qwen3.6-35b-a3b/vllm/compose/dual/autoround-int4/fp8.yml
    model: Intel/Qwen3.6-35B-A3B-int4-mixed-AutoRound
    args: >-
      -tp 2 --max-model-len 262144 --gpu-memory-utilization 0.92 --max-num-seqs 1 --max-num-batched-tokens 8192
      --kv-cache-dtype fp8_e4m3 --limit-mm-per-prompt {"image":2,"audio":0}
    logged: {kv_tokens: 2050000}
  - <<: *club
    id: agentworld-35b-3090
    from: club models/qwen-agentworld-35b-a3b/vllm/compose/dual/cyankiwi-awq-int4/fp8.yml
    model: cyankiwi/Qwen-AgentWorld-35B-A3B-AWQ-INT4
    args: >-
      -tp 2 --max-model-len 262144 --gpu-memory-utilization 0.92 --max-num-seqs 4 --max-num-batched-tokens 8192
      --kv-cache-dtype fp8 --language-model-only --enable-prefix-caching
    logged: {kv_tokens: 1795289}
  - <<: *club
    id: gemma4-26b-awq-3090
    from: club models/gemma-4-26b-a4b/vllm/compose/dual/awq/mtp.yml
    model: cyankiwi/gemma-4-26B-A4B-it-AWQ-4bit
    engine: vllm 0.24.0
    args: >-
      -tp 2 --max-model-len 262144 --gpu-memory-utilization 0.92 --max-num-seqs 256 --max-num-batched-tokens 4096
      --limit-mm-per-prompt {"image":0,"audio":0}
    logged: {kv_tokens: 944000}

  - &large
    id: qwen35-397b-pro6000
    from: inferencex benchmarks/single_node/fixed_seq_len/qwen3.5_fp4_rtx6000pro_sglang.sh
    model: nvidia/Qwen3.5-397B-A17B-NVFP4
    engine: sglang 0.5.16
    gpu: 4xRTXPRO6000
    args: >-
      --tp-size 4 --kv-cache-dtype fp8_e4m3 --mamba-ssm-dtype bfloat16 --disable-radix-cache --mem-fraction-static 0.8
      --chunked-prefill-size 16384 --context-length 9236 --max-running-requests 128
    logged: {kv_tokens: 2200000}
    note: A comment in the script, good to two digits.
  - <<: *large
    id: qwen35-397b-pro6000-mtp
    from: inferencex benchmarks/single_node/fixed_seq_len/qwen3.5_fp4_rtx6000pro_sglang_mtp.sh
    args: >-
      --tp-size 4 --kv-cache-dtype fp8_e4m3 --mamba-ssm-dtype bfloat16 --disable-radix-cache --mem-fraction-static 0.8
      --chunked-prefill-size 16384 --context-length 9236 --max-running-requests 64 --speculative-algorithm EAGLE
      --speculative-num-draft-tokens 4
    logged: {kv_tokens: 1700000}
  - &pro
    id: deepseek-v4-pro-mi355x
    from: inferencex perf-changelog.yaml
    model: deepseek-ai/DeepSeek-V4-Pro
    engine: vllm 0.27.1
    gpu: 8xMI355X
    args: >-
      -tp 8 --gpu-memory-utilization 0.86 --kv-cache-dtype fp8 --max-num-seqs 128 --max-num-batched-tokens 8192
      -sc {"method":"mtp","num_speculative_tokens":3}
    logged: {kv_tokens: 8524228}
    note: A nightly build of 17 August 2026. The flags are those of dsv4_fp4_mi355x_vllm_mtp.sh for 64 users.
  - <<: *pro
    id: deepseek-v4-pro-mi355x-16k
    args: >-
      -tp 8 --gpu-memory-utilization 0.86 --kv-cache-dtype fp8 --max-num-seqs 128 --max-num-batched-tokens 16384
      -sc {"method":"mtp","num_speculative_tokens":3}
    logged: {kv_tokens: 4730981}
  - &flash
    id: deepseek-v4-flash-b200-dp8
    from: github vllm-project/recipes/issues/762
    model: deepseek-ai/DeepSeek-V4-Flash
    engine: vllm 0.25.0
    gpu: 8xB200
    args: -dp 8 -ep --gpu-memory-utilization 0.95 --kv-cache-dtype fp8 --max-num-batched-tokens 8192 --max-num-seqs 256
    logged: {kv_tokens: 20565000}
    note: >-
      A concurrency of 156.9 over eight ranks, at 1,048,576 tokens. The flags are in vllm-project/vllm issue 51454.
      It served the release of 31 July, which differs by a draft that was not loaded.
  - <<: *flash
    id: deepseek-v4-flash-b200-tp8
    args: -tp 8 -ep --gpu-memory-utilization 0.95 --kv-cache-dtype fp8 --max-num-batched-tokens 8192 --max-num-seqs 256
    logged: {kv_tokens: 21422000}
    note: A concurrency of 20.43. The other flags are taken to be those of the run with data parallelism.
