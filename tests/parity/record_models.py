"""Writes tests/fixtures/peer: tiny random models and adapters, and what transformers, PEFT and bitsandbytes compute.

Sizes are no multiple of a block or a vector, and no norm, bias or factor keeps its initial value.
"""

import json
import random
import shutil
from pathlib import Path

import peer
import torch
from peft import PeftModel
from safetensors.torch import save_file
from transformers import (
    AutoModelForCausalLM,
    GPT2Config,
    LlamaConfig,
    MistralConfig,
    PretrainedConfig,
    Qwen2Config,
    Qwen3Config,
)

FIXTURES = Path(__file__).parents[1] / "fixtures" / "peer"
VOCABULARY = 67
STEPS, LR = 20, 2e-3

COMMON = {"vocab_size": VOCABULARY, "num_hidden_layers": 2, "bos_token_id": None, "eos_token_id": None}
# The scaling keeps the first frequency, blends the second, and divides the other three.
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA = LlamaConfig(
    **COMMON,
    hidden_size=36,
    intermediate_size=53,
    num_attention_heads=6,
    num_key_value_heads=2,
    head_dim=10,
    rms_norm_eps=1e-3,
    attention_bias=True,
    mlp_bias=True,
    tie_word_embeddings=True,
    rope_parameters={**LLAMA3, "original_max_position_embeddings": 48},
)
MISTRAL = MistralConfig(
    **COMMON, hidden_size=24, intermediate_size=41, num_attention_heads=4, num_key_value_heads=1, sliding_window=5
)
SMALL = {**COMMON, "hidden_size": 20, "intermediate_size": 27, "num_attention_heads": 4, "num_key_value_heads": 2}
# The scaling keeps the first frequency, blends the next two, and divides the other three.
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64}
WINDOW = {"use_sliding_window": True, "sliding_window": 6}
QWEN2 = Qwen2Config(
    **SMALL, **WINDOW, head_dim=12, max_window_layers=1, max_position_embeddings=256, rope_parameters=YARN
)
QWEN3 = Qwen3Config(
    **SMALL,
    **WINDOW,
    head_dim=14,
    layer_types=["sliding_attention", "full_attention"],
    attention_bias=True,
    tie_word_embeddings=True,
    max_position_embeddings=192,
    rope_parameters={
        **YARN,
        "factor": 3.0,
        "beta_fast": 6.0,
        "beta_slow": 0.5,
        "truncate": False,
        "mscale": 2.0,
        "mscale_all_dim": 0.5,
    },
)
NO_DROPOUT = {"embd_pdrop": 0.0, "attn_pdrop": 0.0, "resid_pdrop": 0.0}
GPT2 = GPT2Config(
    **COMMON, **NO_DROPOUT, n_embd=21, n_head=3, n_inner=29, n_positions=301, scale_attn_by_inverse_layer_idx=True
)
MODELS = {
    "llama": (LLAMA, torch.float32, "1GB"),
    "mistral": (MISTRAL, torch.bfloat16, "12KB"),
    "qwen2": (QWEN2, torch.float16, "1GB"),
    "qwen3": (QWEN3, torch.bfloat16, "1GB"),
    "gpt2": (GPT2, torch.float32, "1GB"),
}
# The checkpoint's name, the model that it is made from, and bitsandbytes' options.
QUANTIZED = [
    ("bnb_nf4", "gpt2", {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}),
    ("bnb_fp4", "mistral", {"load_in_4bit": True, "bnb_4bit_quant_storage": "bfloat16"}),
    ("bnb_int8", "qwen2", {"load_in_8bit": True}),
]

PATTERNS = {"rank_pattern": {"k_proj": 2, r"layers\.1\.mlp\.up_proj": 7}, "alpha_pattern": {"v_proj": 11}}
ENDS = ["embed_tokens", "lm_head", "o_proj"]
# The adapter's name, its model, and its options beside a rank of 3 and an alpha of 5.
ADAPTERS = [
    ("lora", "llama", {"target_modules": "all-linear", "use_rslora": True, **PATTERNS}),
    ("dora", "llama", {"target_modules": "all-linear", "use_dora": True}),
    ("lora_ends", "llama", {"target_modules": ENDS}),
    ("dora_ends", "mistral", {"target_modules": ENDS, "use_dora": True, "use_rslora": True}),
    ("lora_some", "mistral", {"target_modules": ["q_proj", "down_proj"], "layers_to_transform": [1]}),
    ("qwen2_lora", "qwen2", {"target_modules": ["q_proj", "k_proj", "up_proj"], "bias": "all"}),
    (
        "qwen3_dora",
        "qwen3",
        {"target_modules": "all-linear", "use_dora": True, "modules_to_save": ["k_norm", "lm_head"]},
    ),
    (
        "gpt2_dora",
        "gpt2",
        {"target_modules": "all-linear", "use_dora": True, "fan_in_fan_out": True, "modules_to_save": ["wpe"]},
    ),
]


def make_examples() -> list[peer.Example]:
    rng = random.Random(0)
    examples = []
    for length, prompt in [(23, 9), (2, 1), (37, 0), (11, 10)]:
        ids = rng.choices(range(VOCABULARY), k=length)
        examples.append({"input_ids": ids, "labels": [peer.IGNORED] * prompt + ids[prompt:]})
    return examples


@torch.no_grad()
def save_model(folder: Path, config: PretrainedConfig, dtype: torch.dtype, shard_size: str) -> None:
    model = AutoModelForCausalLM.from_config(config)
    for path, parameter in model.named_parameters():
        parameter.normal_(mean=float("norm" in path or "ln_" in path), std=0.2)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)


def save_adapter(model: torch.nn.Module, name: str) -> None:
    model.save_pretrained(FIXTURES / name)
    (FIXTURES / name / "README.md").unlink()
    # The order of the targets and the base's path would differ from run to run.
    path = FIXTURES / name / "adapter_config.json"
    config = json.loads(path.read_text())
    config |= {"target_modules": sorted(config["target_modules"]), "base_model_name_or_path": None}
    path.write_text(json.dumps(config, indent=2) + "\n")


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    torch.manual_seed(0)
    for name, model in MODELS.items():
        save_model(FIXTURES / name, *model)
    examples = make_examples()
    (FIXTURES / "examples.json").write_text(json.dumps(examples) + "\n")

    expected = {"matrix": torch.randn(131, 129)}  # more than one run of 256 blocks, and a short last block
    for kind in ("nf4", "fp4"):
        expected[f"matrix.{kind}"] = peer.quantized(expected["matrix"], kind, nested=False)
    expected["matrix.nf4_nested"] = peer.quantized_with_nearest_scales(expected["matrix"], "nf4")

    for name in MODELS:
        model = peer.load(FIXTURES / name)
        expected[f"{name}.logits"] = peer.logits(model, examples)
        expected[f"{name}.greedy"] = torch.tensor(peer.greedy(model, examples[-1]["input_ids"], 24)).float()

    for name, base, options in QUANTIZED:
        peer.save_quantized(FIXTURES / base, FIXTURES / name, **options)
        expected[f"{name}.logits"] = peer.logits(peer.dequantized(FIXTURES / name, FIXTURES / base), examples)

    def record(name: str, model: torch.nn.Module) -> None:
        expected[f"{name}.logits"] = peer.logits(model, examples)
        expected[f"{name}.losses"] = torch.tensor(peer.train(model, [examples] * STEPS, LR))

    for name, base, options in ADAPTERS:
        model = peer.used_adapter(peer.load(FIXTURES / base), 0.1, r=3, lora_alpha=5, **options)
        save_adapter(model, name)
        record(name, model)

    model = peer.load(FIXTURES / "llama")
    for weight in peer.projections(model).values():
        weight.data = peer.quantized_with_nearest_scales(weight.data, "nf4")
    record("nf4_dora", PeftModel.from_pretrained(model, FIXTURES / "dora", is_trainable=True))
    save_file({name: values.contiguous() for name, values in expected.items()}, FIXTURES / "expected.safetensors")


if __name__ == "__main__":
    main()
