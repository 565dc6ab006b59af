"""Tiny models with random weights, of any architecture."""

import torch
import transformers

SHAPE = {
    "vocab_size": 12,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 16}
SLIDING = {"sliding_window": 5}
EXTRAS = {
    "gpt2": {},
    "bloom": {},
    "mistral": GROUPED | SLIDING,
    "gemma2": GROUPED | SLIDING | {"attn_logit_softcapping": 2.0},
    "granite": GROUPED | {"attention_multiplier": 0.1, "residual_multiplier": 0.5, "logits_scaling": 4.0},
    "phi": {},
    "phi3": {"num_key_value_heads": 2} | SLIDING,
    "starcoder2": {"num_key_value_heads": 2} | SLIDING,
    "lfm2": {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
    "gemma3_text": GROUPED | SLIDING | {"layer_types": ["sliding_attention", "full_attention"]},
    "qwen2": GROUPED | SLIDING | {"use_sliding_window": True, "max_window_layers": 1},
}


def tiny(architecture, **changes):
    torch.manual_seed(0)
    options = SHAPE | EXTRAS.get(architecture, GROUPED) | changes
    if architecture == "gemma3":  # the larger ones, which can see too
        options = {"text_config": options | EXTRAS["gemma3_text"], "vision_config": VISION, "mm_tokens_per_image": 1}
    config = transformers.AutoConfig.for_model(architecture, **options)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
