"""Adapters that graft exports, run by llama.cpp."""

import shutil

import llama_cpp
import peer
import pytest
import torch
from programs import driver
from record_models import COMMON, PATTERNS, VOCABULARY, make_examples, save_model
from test_models import check, driver_tensors, write_examples
from transformers import GPT2Config, LlamaConfig, MistralConfig, Qwen2Config, Qwen3Config

SIZES = {
    **COMMON,
    "hidden_size": 48,
    "intermediate_size": 53,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 12,
}
EVERY_LAYER = {"target_modules": r".*(_proj|embed_tokens|lm_head)", "use_rslora": True, **PATTERNS}
CASES = {
    "llama": (LlamaConfig(**SIZES), EVERY_LAYER),
    "mistral": (MistralConfig(**SIZES), {"target_modules": ["q_proj", "k_proj"], "layers_to_transform": [1]}),
    "qwen2": (Qwen2Config(**SIZES), EVERY_LAYER),
    "qwen3": (Qwen3Config(**SIZES, tie_word_embeddings=True), {"target_modules": "all-linear"}),
    "gpt2": (
        GPT2Config(**COMMON, n_embd=48, n_head=4, n_inner=53),
        {"target_modules": "all-linear", "fan_in_fan_out": True},
    ),
}


@pytest.mark.skipif(shutil.which("llama-server") is None, reason="llama.cpp's llama-server is not on the PATH")
@pytest.mark.parametrize("family", CASES)
def test_llama_cpp_agrees_with_graft(family, tmp_path):
    config, options = CASES[family]
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    torch.manual_seed(0)
    save_model(base, config, torch.float32, "1GB")
    llama_cpp.write_base(peer.load(base), tmp_path / "base.gguf")
    peer.used_adapter(peer.load(base), 0.2, r=3, lora_alpha=5, **options).save_pretrained(adapter)
    driver("export", base, "-", tmp_path / "adapter.gguf", "-", adapter)

    example = make_examples()[0]
    theirs = llama_cpp.next_log_probabilities(
        tmp_path / "base.gguf", tmp_path / "adapter.gguf", example["input_ids"], VOCABULARY
    )

    def largest_gap(*adapter):
        logits = driver_tensors(tmp_path, "logits", base, "f32", write_examples([example], tmp_path), *adapter)[
            "logits"
        ]
        return float((logits[-1].log_softmax(0) - theirs).abs().max())

    # llama.cpp looks GELU up in a table of f16.
    check(f"{family}: largest gap in log-probability", largest_gap(adapter), 5e-3 if family == "gpt2" else 1e-4)
    assert largest_gap() > 0.1
