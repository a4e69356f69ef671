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
from transformers import AutoModelForCausalLM, LlamaConfig, MistralConfig, PretrainedConfig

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

PATTERNS = {"rank_pattern": {"k_proj": 2, r"layers\.1\.mlp\.up_proj": 7}, "alpha_pattern": {"v_proj": 11}}
ENDS = ["embed_tokens", "lm_head", "o_proj"]
# The adapter's name, its model, and its options beside a rank of 3 and an alpha of 5.
ADAPTERS = [
    ("lora", "llama", {"target_modules": "all-linear", "use_rslora": True, **PATTERNS}),
    ("dora", "llama", {"target_modules": "all-linear", "use_dora": True}),
    ("lora_ends", "llama", {"target_modules": ENDS}),
    ("dora_ends", "mistral", {"target_modules": ENDS, "use_dora": True, "use_rslora": True}),
    ("lora_some", "mistral", {"target_modules": ["q_proj", "down_proj"], "layers_to_transform": [1]}),
]


def make_examples() -> list[peer.Example]:
    rng = random.Random(0)
    examples = []
    for length, prompt in [(23, 9), (2, 1), (37, 0), (11, 10)]:
        ids = rng.choices(range(VOCABULARY), k=length)
        examples.append({"input_ids": ids, "labels": [peer.IGNORED] * prompt + ids[prompt:]})
    return examples


@torch.no_grad()
def save_model(name: str, config: PretrainedConfig, dtype: torch.dtype, shard_size: str) -> None:
    model = AutoModelForCausalLM.from_config(config)
    for path, parameter in model.named_parameters():
        parameter.normal_(mean=float("norm" in path), std=0.2)
    model.to(dtype).save_pretrained(FIXTURES / name, max_shard_size=shard_size)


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
    save_model("llama", LLAMA, torch.float32, "1GB")
    save_model("mistral", MISTRAL, torch.bfloat16, "12KB")
    examples = make_examples()
    (FIXTURES / "examples.json").write_text(json.dumps(examples) + "\n")

    expected = {"matrix": torch.randn(131, 129)}  # more than one run of 256 blocks, and a short last block
    for kind in ("nf4", "fp4"):
        expected[f"matrix.{kind}"] = peer.quantized(expected["matrix"], kind, nested=False)
    expected["matrix.nf4_nested"] = peer.quantized_with_nearest_scales(expected["matrix"], "nf4")

    for name in ("llama", "mistral"):
        model = peer.load(FIXTURES / name)
        expected[f"{name}.logits"] = peer.logits(model, examples)
        expected[f"{name}.greedy"] = torch.tensor(peer.greedy(model, examples[-1]["input_ids"], 24)).float()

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
