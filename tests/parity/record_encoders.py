"""Writes tests/fixtures/encoders: tiny random encoders and adapters, and what transformers and PEFT compute.

Sizes are no multiple of a block or a vector, and no norm, bias or factor keeps its initial value.
"""

import json
import random
import shutil
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification, BertConfig, EsmConfig

FIXTURES = Path(__file__).parents[1] / "fixtures" / "encoders"
VOCABULARY, MASK = 33, 32
STEPS, LR = 20, 2e-3
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}

Row = dict[str, Any]  # input_ids, and a label

COMMON: dict[str, Any] = {"vocab_size": VOCABULARY, "num_hidden_layers": 2, "hidden_size": 30, "intermediate_size": 43}
COMMON |= {"layer_norm_eps": 1e-3, "id2label": {0: "red", 1: "green", 2: "blue"}, **NO_DROPOUT}
BERT = {**COMMON, "num_attention_heads": 6, "max_position_embeddings": 37}
ESM = {**COMMON, "num_attention_heads": 3, "position_embedding_type": "rotary", "pad_token_id": 1}
# A model's name, its config, and its head.
MODELS = [
    ("bert", BertConfig(**BERT), AutoModelForSequenceClassification),
    ("bert_mlm", BertConfig(**BERT, hidden_act="relu"), AutoModelForMaskedLM),
    ("esm", EsmConfig(**ESM, token_dropout=True, mask_token_id=MASK), AutoModelForSequenceClassification),
    ("esm_mlm", EsmConfig(**ESM, emb_layer_norm_before=True, rope_theta=90.0), AutoModelForMaskedLM),
]
# For the adapter on each model: its number of classes, and its options beside a rank of 3 and an alpha of 5.
ADAPTERS: dict[str, tuple[int, dict[str, Any]]] = {
    "bert": (3, {"target_modules": ["query", "key", "value", "dense"], "use_dora": True}),
    "bert_mlm": (5, {"target_modules": ["query", "value"], "modules_to_save": ["pooler"]}),
    "esm": (3, {"target_modules": ["query", "key", "value", "dense"]}),
    "esm_mlm": (4, {"target_modules": "all-linear", "use_dora": True}),
}


def load(folder: Path | str, **options: Any) -> torch.nn.Module:
    return AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32, **options)


def padded(rows: list[Row]) -> dict[str, torch.Tensor]:
    ids = [torch.tensor(row["input_ids"]) for row in rows]
    mask = pad_sequence([torch.ones_like(each) for each in ids], batch_first=True)
    return {"input_ids": pad_sequence(ids, batch_first=True), "attention_mask": mask}


def logits(model: torch.nn.Module, rows: list[Row]) -> torch.Tensor:
    return model.eval()(**padded(rows)).logits.detach()


def train(model: torch.nn.Module, rows: list[Row], steps: int, lr: float) -> list[float]:
    """The loss before each step of AdamW, with clipping at 1."""
    parameters = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=lr, weight_decay=0)
    losses = []
    for _ in range(steps):
        loss = model(**padded(rows), labels=torch.tensor([row["label"] for row in rows])).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def used_adapter(model: torch.nn.Module, spread: float, **options: Any) -> PeftModel:
    """An adapter and a head as training might leave them."""
    adapted = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", **options))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data.add_(spread * torch.randn_like(parameter))
    return adapted


def save_adapter(model: torch.nn.Module, folder: Path) -> None:
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    # The order of the targets and the base's path would differ from run to run.
    path = folder / "adapter_config.json"
    config = json.loads(path.read_text())
    config |= {"target_modules": sorted(config["target_modules"]), "base_model_name_or_path": None}
    path.write_text(json.dumps(config, indent=2) + "\n")


def make_rows() -> list[Row]:
    rng = random.Random(0)
    shapes = [(23, 2), (1, 0), (37, 1), (11, 2)]
    rows: list[Row] = [{"input_ids": rng.choices(range(2, MASK), k=size), "label": label} for size, label in shapes]
    rows[0]["input_ids"][3:6] = [MASK] * 3
    return rows


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    torch.manual_seed(0)
    rows = make_rows()
    (FIXTURES / "examples.json").write_text(json.dumps(rows) + "\n")
    expected = {}
    for name, config, kind in MODELS:
        model = kind.from_config(config)
        for path, parameter in model.named_parameters():
            parameter.data.normal_(mean=float("norm.weight" in path.lower() or "after.weight" in path), std=0.2)
        if name == "esm":  # The published ones are rounded too, though less.
            model.esm.rotary_emb.inv_freq.copy_(model.esm.rotary_emb.inv_freq.bfloat16())
        model.save_pretrained(FIXTURES / name)

        classes, options = ADAPTERS[name]
        model = load(FIXTURES / name, num_labels=classes)
        with torch.no_grad():
            inputs = padded(rows)
            hidden, mask = model.base_model(**inputs).last_hidden_state, inputs["attention_mask"]
            expected[f"{name}.hidden"] = hidden[mask.bool()]
            expected[f"{name}.mean"] = (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        if kind is AutoModelForSequenceClassification:
            expected[f"{name}.logits"] = logits(model, rows)

        model = used_adapter(model, 0.1, r=3, lora_alpha=5, **options)
        save_adapter(model, FIXTURES / f"{name}_adapter")
        expected[f"{name}.adapted"] = logits(model, rows)
        expected[f"{name}.losses"] = torch.tensor(train(model, rows, STEPS, LR))
    save_file({name: values.contiguous() for name, values in expected.items()}, FIXTURES / "expected.safetensors")


if __name__ == "__main__":
    main()
