"""One epoch of NF4 + DoRA by `graft train` and by PEFT, each with its own quantizer, initial values and shuffling.

GRAFT_E2E_CSV holds the path of devset.csv from github.com/tuetschek/e2e-dataset (CC BY-SA 4.0).
"""

import csv
import math
import os
import random
from collections import defaultdict

import peer
import pytest
import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, get_peft_model
from programs import report, write_rows
from transformers import BitsAndBytesConfig, PreTrainedTokenizerFast

TRAINING_ROWS, HELD_OUT_ROWS = 256, 128
BATCH, RANK, ALPHA, LR, WARMUP = 8, 16, 32, 5e-4, 2


def split(path):
    """One sentence for each of a random sample of descriptions, so that no description is on both sides."""
    sentences = defaultdict(list)
    with open(path, newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            sentences[row["mr"]].append(row["ref"])
    rng = random.Random(0)
    chosen = rng.sample(sorted(sentences), TRAINING_ROWS + HELD_OUT_ROWS)
    rows = [{"prompt": description, "completion": rng.choice(sentences[description])} for description in chosen]
    return rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]


def batches(rows):
    return [rows[first : first + BATCH] for first in range(0, len(rows), BATCH)]


def train_peer(folder, training, held_out):
    """The mean loss of the held-out targets, and their number."""
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    tokenized = [[peer.chat_example(tokenizer, **row) for row in rows] for rows in (training, held_out)]
    nf4 = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)
    torch.manual_seed(0)
    model = get_peft_model(
        peer.load(folder, quantization_config=nf4, device_map="cpu"),
        LoraConfig(r=RANK, lora_alpha=ALPHA, use_dora=True, target_modules="all-linear", task_type="CAUSAL_LM"),
    )
    steps = batches(random.Random(1).sample(tokenized[0], len(training)))
    decay = [(1 + math.cos(math.pi * step / (len(steps) - WARMUP))) / 2 for step in range(len(steps) - WARMUP)]
    peer.train(model, steps, LR, [step / WARMUP for step in range(WARMUP)] + decay)

    total = targets = 0
    for batch in map(peer.padded, batches(tokenized[1])):
        count = int((batch["labels"] != peer.IGNORED).sum())
        # Still in training mode, which without dropout is the same maths: in evaluation mode, bitsandbytes may
        # repack its weights for a bf16 kernel.
        with torch.no_grad():
            total += count * model(**batch).loss.item()
        targets += count
    return total / targets, targets


@pytest.mark.skipif("GRAFT_E2E_CSV" not in os.environ, reason="GRAFT_E2E_CSV does not name the E2E NLG dev set")
def test_held_out_loss_after_one_epoch(tmp_path):
    folder = snapshot_download(peer.REAL_MODEL, allow_patterns=["*.json", "*.safetensors"])
    training, held_out = split(os.environ["GRAFT_E2E_CSV"])
    training_file = write_rows(tmp_path / "training.jsonl", training)
    held_out_file = write_rows(tmp_path / "held_out.jsonl", held_out)

    before = report("eval", model=folder, base="nf4", data=held_out_file)
    settings = {"method": "dora", "rank": RANK, "alpha": ALPHA, "batch": BATCH, "lr": LR, "warmup": WARMUP}
    files = {"data": training_file, "eval_data": held_out_file, "out": tmp_path / "adapter"}
    ours = report("train", model=folder, base="nf4", **settings, **files)["eval_loss"]
    theirs, targets = train_peer(folder, training, held_out)

    print(f"held-out loss of {targets} targets: {before['loss']:.4f} untrained, {ours:.4f} graft, {theirs:.4f} PEFT")
    assert before["tokens"] == targets
    assert theirs < 0.8 * before["loss"], "with so little learned, agreement would show nothing"
    assert ours == pytest.approx(theirs, rel=0.02)
