"""The models, adapters and data that both sides read. Weights are random, and made once."""

import json
import random
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .job import RANK, TARGETS, Job, Setup

BENCH = Path(__file__).resolve().parent.parent
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
VOCABULARY = 49152
ENCODER_TARGETS = r".*\.layer\..*\.(query|key|value|dense)"
CLASSES = 5
ROW_CHARACTERS = 2000


def prepare(setup: Setup, models: Iterable[str]) -> None:
    setup.folder.mkdir(parents=True, exist_ok=True)
    for name in models:
        if not (setup.folder / name).exists():
            unfinished = setup.emptied_out()
            make_model(name, unfinished)
            unfinished.rename(setup.folder / name)


def read_config(folder: Path | str) -> Any:
    return json.loads(Path(folder, "config.json").read_text())


def classifies(folder: Path | str) -> bool:
    return read_config(folder)["model_type"] in ("bert", "esm")


def model_class(folder: Path | str) -> Any:
    import transformers

    return transformers.AutoModelForSequenceClassification if classifies(folder) else transformers.AutoModelForCausalLM


def make_model(name: str, out: Path) -> None:
    """A base in bf16, as models are published, and a LoRA and a DoRA that are no longer fresh."""
    import peft
    import torch
    import transformers
    from huggingface_hub import hf_hub_download

    torch.manual_seed(0)
    source = BENCH / "models" / name
    model = model_class(source).from_config(transformers.AutoConfig.from_pretrained(source), dtype=torch.bfloat16)
    model.save_pretrained(out / "base")
    for file in () if classifies(source) else TOKENIZER_FILES:
        shutil.copyfile(hf_hub_download(TOKENIZER, file), out / "base" / file)
    for method in ("lora", "dora"):
        options = peft.LoraConfig(
            task_type="SEQ_CLS" if classifies(source) else "CAUSAL_LM",
            r=RANK,
            lora_alpha=2 * RANK,
            use_dora=method == "dora",
            target_modules=ENCODER_TARGETS if classifies(source) else TARGETS.split(","),
        )
        adapted = peft.get_peft_model(model, options)
        for key, parameter in adapted.named_parameters():
            if "lora_B" in key:
                torch.nn.init.normal_(parameter, std=0.01)
        adapted.save_pretrained(out / method)
        model = adapted.unload()


def write_rows(path: Path, rows: Iterable[object]) -> Path:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def read_column(path: Path, column: str) -> list[object]:
    return [json.loads(line)[column] for line in path.read_text().splitlines()]


def token_rows(setup: Setup, job: Job) -> Path:
    """Rows of one length, so that the peer computes no padding."""
    draw = random.Random(0)
    ids = range(read_config(setup.model(job))["vocab_size"])
    labels = ({"label": row % CLASSES} if classifies(setup.model(job)) else {} for row in range(job.rows))
    rows = ({"input_ids": draw.choices(ids, k=job.seq), **label} for label in labels)
    return write_rows(setup.folder / "tokens.jsonl", rows)


def text(job: Job) -> str:
    """Prose and code: the project's own manual and sources, repeated if they are too short."""
    files = [file for pattern in ("docs/*.md", "*/**/*.[hc]pp") for file in sorted(BENCH.parent.glob(pattern))]
    corpus = "".join(file.read_text(encoding="utf-8") for file in files if BENCH.parent / "build" not in file.parents)
    length = job.rows * ROW_CHARACTERS
    return (corpus * (1 + length // len(corpus)))[:length]


def text_rows(setup: Setup, job: Job) -> Path:
    whole = text(job)
    rows = ({"text": whole[start : start + ROW_CHARACTERS]} for start in range(0, len(whole), ROW_CHARACTERS))
    return write_rows(setup.folder / "text.jsonl", rows)
