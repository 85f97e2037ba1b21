# How to read the config of a family that does not spell its shape as most do, by `model_type`.
#   defaults  what its Transformers class assumes where the config is silent
#   keys      for a key that autolaunch reads, the family's own key; a dot leads into a mapping
#   layers    for each name in the family's `layer_types`, the usual name

gemma2: {defaults: {sliding_window_pattern: 2}}
cohere2: {defaults: {sliding_window_pattern: 4}}
gemma3_text:
  defaults:
    sliding_window_pattern: 6
    num_attention_heads: 8
    num_key_value_heads: 4
    head_dim: 256
    vocab_size: 262208
    max_position_embeddings: 131072
    tie_word_embeddings: true
gemma4_text: {keys: {num_experts_per_tok: top_k_experts}}
llama4_text: {keys: {dense_intermediate_size: intermediate_size_mlp}}
qwen3_next: {defaults: {full_attention_interval: 4}}
nemotron_h:
  defaults: {mamba_ssm_cache_dtype: float32, mlp_hidden_act: relu2}
  keys: {routed_expert_hidden_size: moe_latent_size}
kimi_linear: {keys: {num_experts_per_tok: num_experts_per_token}}
ernie4_5_moe: {keys: {num_experts: moe_num_experts, num_experts_per_tok: moe_k}}

# Their files hold the embedding table and the output layer again, for multi-token prediction.
deepseek_v3: &repeats {defaults: {predictor_tables: 2}}
deepseek_v32: *repeats
glm4_moe: *repeats
glm4_moe_lite: *repeats

mimo_v2_flash: &mimo
  keys: {layer_types: hybrid_layer_pattern}
  layers: {"0": full_attention, "1": sliding_attention}
mimo_v2: *mimo

step3p5: &step
  keys:
    num_key_value_heads: num_attention_groups
    num_experts: moe_num_experts
    num_experts_per_tok: moe_top_k
    swa_num_key_value_heads: attention_other_setting.num_attention_groups
    swa_head_dim: attention_other_setting.head_dim
step3p7: *step

minimax_m3: &minimax
  keys:
    index_head_dim: sparse_attention_config.sparse_index_dim
    indexer_types: sparse_attention_config.sparse_attention_freq
    index_topk: sparse_attention_config.sparse_topk_blocks
    index_block_size: sparse_attention_config.sparse_block_size
minimax_m3_text: *minimax
minimax_m3_vl: *minimax
