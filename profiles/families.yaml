# The model families whose memory is modelled. A command for any other is launched as given.
# A family belongs here if the KV cache that we read from its config is no larger than the engine's,
# and if its files take about as much room on the GPU as on disk. The lists are model-labelled.
# So qwen4_exp, deepseek_v41 and HYV4Flash, whose n-gram tables may stay in host memory by default,
# do not belong here. configs.yaml says how the configs of some families are read.

# By the config's `model_type`. A multimodal model has two: the outer one, and its language model's.
transformers:
  # Dense models, whose weights and KV cache the arithmetic gives exactly.
  exact: [
    llama, mistral, ministral3, qwen, qwen2, qwen3, gemma, phi, phi3, granite, olmo, olmo2,
    internlm, internlm2, internlm3, chatglm, glm, glm4, baichuan, cohere, exaone, minicpm, nemotron,
    seed_oss, smollm3, apertus, arcee, ernie4_5, stablelm, starcoder2, falcon,
    gpt2, gpt_bigcode, gpt_neox, gptj, opt, bloom,
  ]
  # These are padded, or divided among ranks, in ways that vary with the version and the kernel.
  approximate: [
    # Mixtures of experts, and dense models with a layer for multi-token prediction.
    mixtral, qwen2_moe, qwen3_moe, glm4_moe, minimax_m2, granitemoe, olmoe, phimoe, mimo,
    hy_v3, ernie4_5_moe,
    # Pruned layer by layer.
    nemotron-nas, deci_lm,
    # Sparse and compressed attention.
    minimax_m3, minimax_m3_text, minimax_m3_vl, minimax_m3_sparse, deepseek_v4,
    # Latent attention.
    deepseek_v2, deepseek_v3, deepseek_v32, kimi_k2, glm4_moe_lite, glm_moe_dsa,
    # Sliding windows.
    gpt_oss, gemma2, gemma3, gemma3_text, gemma4, gemma4_text, cohere2, olmo3, exaone4, ministral,
    llama4, llama4_text, muse_glimmer, muse_glimmer_text, laguna, mellum,
    mimo_v2_flash, mimo_v2, step3p5, step3p7, step3p7_flash,
    # Recurrent layers beside attention.
    qwen3_next, qwen3_5, qwen3_5_text, qwen3_5_moe, qwen3_5_moe_text, nemotron_h, kimi_linear,
    granitemoehybrid, falcon_h1, jamba, bamba, lfm2, lfm2_moe, kimi_k3,
    # A vision encoder before one of the language models above.
    qwen2_vl, qwen2_vl_text, qwen2_5_vl, qwen2_5_vl_text, qwen3_vl, qwen3_vl_text, qwen3_vl_moe,
    qwen3_vl_moe_text, glm4v, glm4v_text, glm4v_moe, glm4v_moe_text, mistral3, kimi_k25, kimi_vl,
    internvl, internvl_chat, llava, llava_next, llava_onevision, idefics3, lfm2_vl,
  ]

# By a GGUF file's `general.architecture`.
gguf: [
  llama, mistral3, qwen2, qwen2moe, qwen2vl, qwen3, qwen3moe, qwen3vl, qwen3vlmoe, qwen3next,
  qwen35, qwen35moe, gemma, gemma2, gemma3, phi2, phi3, gpt-oss, deepseek2, glm4, glm4moe,
  minimax-m2, command-r, cohere2, granite, granitemoe, granitehybrid, olmo, olmo2, olmoe, internlm2,
  smollm3, seed_oss, starcoder2, stablelm, falcon, gpt2, gptneox, lfm2,
]
