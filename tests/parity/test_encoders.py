"""Real encoders in the `graft` command, beside the running transformers and PEFT."""

import json
import os
import random
from pathlib import Path

import peer
import pytest
import record_encoders as encoders
import torch
from huggingface_hub import snapshot_download
from peft import PeftModel
from programs import graft, report, run, write_rows
from transformers import AutoModel, AutoTokenizer

BERT, ESM = "sentence-transformers/all-MiniLM-L6-v2", "facebook/esm2_t6_8M_UR50D"
FILES = ["config.json", "model.safetensors", "vocab.txt", "tokenizer*.json", "special_tokens_map.json"]
TOPICS = {
    "animal": [
        "dog",
        "cat",
        "horse",
        "sheep",
        "tiger",
        "rabbit",
        "wolf",
        "monkey",
        "donkey",
        "zebra",
        "otter",
        "camel",
    ],
    "food": [
        "bread",
        "cheese",
        "soup",
        "pasta",
        "butter",
        "salad",
        "rice",
        "cake",
        "pizza",
        "yogurt",
        "pancake",
        "noodles",
    ],
    "vehicle": [
        "car",
        "truck",
        "bus",
        "train",
        "bicycle",
        "tram",
        "van",
        "tractor",
        "scooter",
        "ferry",
        "taxi",
        "wagon",
    ],
}
FRAMES = ["I saw the {} today.", "Where is your {}?", "That {} was Zoë's, wasn't it?", "We talked about a {}"]


def topic_rows(words: slice):
    return [{"text": f.format(w), "label": topic} for topic in TOPICS for w in TOPICS[topic][words] for f in FRAMES]


def text_rows(name):
    if name == BERT:
        texts = [row["text"] for row in topic_rows(slice(2))[::3]]
    else:
        rng = random.Random(0)
        texts = ["".join(rng.choices("LAGVSERTIDPKQNFYMHWC", k=length)) for length in (5, 61, 300, 17)]
    return [{"text": text, "label": i % 3} for i, text in enumerate(texts)]


def folder_of(name):
    return Path(snapshot_download(name, allow_patterns=FILES))


def tokenized(folder, rows):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return [{"input_ids": tokenizer.encode(row["text"]), "label": row["label"]} for row in rows]


def probabilities(**flags):
    return torch.tensor(
        [json.loads(line)["probabilities"] for line in graft("predict", "--json", **flags).splitlines()]
    )


@pytest.fixture(params=[BERT, ESM])
def case(request, tmp_path):
    """A real model's folder with its dropout turned off, a file of texts, and the peer's tokens for them."""
    source, folder = folder_of(request.param), tmp_path / "model"
    folder.mkdir()
    for file in source.iterdir():
        if file.name != "config.json":
            (folder / file.name).symlink_to(file)
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | encoders.NO_DROPOUT))
    rows = text_rows(request.param)
    return folder, write_rows(tmp_path / "rows.jsonl", rows), tokenized(folder, rows)


def test_adapters_cross_and_train_alike(case, tmp_path):
    folder, data, rows = case
    torch.manual_seed(0)
    targets = ["query", "key", "value", "dense"]
    model = encoders.used_adapter(encoders.load(folder, num_labels=3), 0.02, r=8, lora_alpha=12, target_modules=targets)
    model.save_pretrained(tmp_path / "peft")
    ours = probabilities(model=folder, adapter=tmp_path / "peft", data=data)
    assert peer.relative_error(ours, encoders.logits(model, rows).softmax(-1)) < 1e-4

    losses = encoders.train(model, rows, 10, 1e-4)
    settings = {"steps": 10, "batch": len(rows), "lr": 1e-4, "schedule": "constant", "warmup": 0}
    result = report("train", model=folder, adapter=tmp_path / "peft", data=data, out=tmp_path / "out", **settings)
    assert result["loss"] == pytest.approx(losses[-1], abs=1e-3)


@pytest.mark.parametrize("name", [BERT, ESM, "bert_mlm"])
def test_a_fresh_head_loads_in_peft(name, tmp_path):
    """The last has no pooler, so its adapter must carry one."""
    folder = encoders.FIXTURES / name if name == "bert_mlm" else folder_of(name)
    rows = encoders.make_rows() if name == "bert_mlm" else tokenized(folder, text_rows(name))
    data, out = write_rows(tmp_path / "rows.jsonl", rows), tmp_path / "out"
    report("train", task="classify", model=folder, data=data, out=out, method="dora", steps=5, lr=3e-3)
    model = PeftModel.from_pretrained(encoders.load(folder, num_labels=3), out)
    ours = probabilities(model=folder, adapter=out, data=data)
    assert peer.relative_error(ours, encoders.logits(model, rows).softmax(-1)) < 1e-4


def test_bert_learns_topics_of_words_it_was_not_trained_on(tmp_path):
    data = write_rows(tmp_path / "train.jsonl", topic_rows(slice(8)))
    held_out = write_rows(tmp_path / "held_out.jsonl", topic_rows(slice(8, None)))
    flags = {"model": folder_of(BERT), "task": "classify"}
    report("train", data=data, out=tmp_path / "out", epochs=5, lr=2e-3, **flags)
    assert report("eval", data=held_out, adapter=tmp_path / "out", **flags)["accuracy"] > 0.85


class Sorter(torch.nn.Module):
    """The model of examples/03_own_head.cpp."""

    def __init__(self, folder):
        super().__init__()
        self.bert = AutoModel.from_pretrained(folder)
        self.scorer = torch.nn.Linear(self.bert.config.hidden_size, 2)

    def forward(self, input_ids):
        return self.scorer(self.bert(input_ids).last_hidden_state.mean(1))


@torch.no_grad()
def test_the_adapter_of_a_users_own_model_loads_in_peft(tmp_path):
    folder = encoders.FIXTURES / "bert"
    printed = run(str(Path(os.environ["GRAFT_DRIVER"]).with_name("example_03_own_head")), folder, tmp_path)
    model = PeftModel.from_pretrained(Sorter(folder), tmp_path).eval()
    logits = torch.cat([model(torch.tensor([ids])) for ids in ([4, 5, 6], [4, 9, 6], [7, 8, 5, 6], [9, 8, 5, 7])])
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor([0, 1, 0, 1]))
    assert loss.item() == pytest.approx(float(printed.split()[-1]), abs=2e-6)
