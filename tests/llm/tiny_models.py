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
SLIDING = {"sliding_window": 5}
EXTRAS = {
    "gpt2": {},
    "bloom": {},
    "mistral": GROUPED | SLIDING,
    "gemma2": GROUPED | SLIDING,
    "gemma3_text": GROUPED | SLIDING | {"layer_types": ["sliding_attention", "full_attention"]},
    "qwen2": GROUPED | SLIDING | {"use_sliding_window": True, "max_window_layers": 1},
}


def tiny(architecture, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **SHAPE | EXTRAS.get(architecture, GROUPED) | changes)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
