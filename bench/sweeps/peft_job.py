"""A whole fine-tune in PEFT, with no Trainer to import. As a program, it takes train()'s arguments as JSON."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from beside_peft import Workload, adamw, take_step, with_adapter

from .materials import classifies, model_class, read_column

OPTIMIZER_FILE = "optimizer.pt"


def compute_type(device: str) -> Any:
    return torch.float32 if device == "cpu" else torch.bfloat16


def load_base(folder: Path | str, base: str, device: str) -> Any:
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}.get(base, compute_type(device))
    four_bits = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True, "bnb_4bit_compute_dtype": dtype}
    bits = {"nf4": {"load_in_4bit": True, **four_bits}, "int8": {"load_in_8bit": True}}.get(base)
    dense = {"llm_int8_skip_modules": ["classifier"]} if classifies(folder) else {}  # or PEFT cannot load its head
    options = {"quantization_config": transformers.BitsAndBytesConfig(**bits, **dense)} if bits else {}
    return model_class(folder).from_pretrained(folder, dtype=dtype, device_map=device, **options)


def sync_files(folder: Path) -> None:
    """graft's files are on the disk when it returns."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def save_checkpoint(model: Any, optimizer: Any, out: Path) -> None:
    model.save_pretrained(out)
    torch.save(optimizer.state_dict(), out / OPTIMIZER_FILE)
    sync_files(out)


def train(folder: str, data: str, out: str, device: str, work: Workload, steps: int) -> None:
    model = with_adapter(load_base(folder, work["base"], device), work)
    optimizer = adamw(model)
    ids = torch.tensor(read_column(Path(data), "input_ids"), device=device)
    for _ in range(steps):
        take_step(model, optimizer, ids)
        save_checkpoint(model, optimizer, Path(out))


if __name__ == "__main__":
    train(**json.loads(sys.argv[1]))
