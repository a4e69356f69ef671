"""A real model in graft against the same in the running transformers, PEFT and bitsandbytes.

Run with -s to see each figure.
"""

import json
from pathlib import Path

import peer
import pytest
import torch
from huggingface_hub import snapshot_download
from peft import PeftModel
from programs import driver, graft, report, write_rows
from safetensors.torch import load_file
from transformers import PreTrainedTokenizerFast

STEPS, LR = 20, 1e-4
TEXTS = [
    "The ferry leaves at 7:45, unless fog closes the harbour.",
    "def mean(xs):\n    return sum(xs) / len(xs)\n",
    "Bees navigate by the sun, and tell each other where the flowers are by dancing.",
]


def download(name):
    return snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])


@pytest.fixture(scope="module")
def folder():
    return download(peer.REAL_MODEL)


@pytest.fixture(scope="module")
def tokenizer(folder):
    return PreTrainedTokenizerFast.from_pretrained(folder)


@pytest.fixture(scope="module")
def examples(tokenizer):
    return [{"input_ids": ids, "labels": [peer.IGNORED] * 3 + ids[3:]} for ids in map(tokenizer.encode, TEXTS)]


def write_examples(examples, tmp_path):
    (tmp_path / "examples.json").write_text(json.dumps(examples))
    return tmp_path / "examples.json"


def driver_tensors(tmp_path, job, folder, base, *arguments):
    path = tmp_path / "tensors.safetensors"
    driver(job, folder, base, path, *arguments)
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    path.unlink()
    return tensors


def logit_error(model, examples, tmp_path, folder, base, *adapter):
    ours = driver_tensors(tmp_path, "logits", folder, base, write_examples(examples, tmp_path), *adapter)["logits"]
    return peer.relative_error(ours, peer.logits(model, examples))


def check(what, figure, limit):
    print(f"{what}: {figure:.1e}")
    assert figure < limit


def test_logits(folder, tokenizer, examples, tmp_path):
    ids = tokenizer.encode(Path(json.__file__).read_text())[:600]
    examples = [*examples, {"input_ids": ids, "labels": ids}]
    check("logits", logit_error(peer.load(folder), examples, tmp_path, folder, "f32"), 1e-4)


@pytest.mark.parametrize("prompt", ["Why is the sky blue?", "Name the capital of France."])
def test_greedy_generation(prompt, folder, tokenizer):
    expected = peer.greedy(peer.load(folder), peer.chat_prompt(tokenizer, prompt), 48)
    ours = graft("generate", model=folder, prompt=prompt, max_tokens=48)
    assert ours.removesuffix("\n") == tokenizer.decode(expected, skip_special_tokens=True)


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
def test_quantized_values(kind, folder, tmp_path):
    ours = driver_tensors(tmp_path, "weights", folder, kind)
    weights = {name: weight.data for name, weight in peer.projections(peer.load(folder)).items()}
    assert ours.keys() == weights.keys()

    def distance(values, other):
        squares = sum(float((values[name] - other(weight)).square().sum()) for name, weight in weights.items())
        return (squares / sum(float(weight.square().sum()) for weight in weights.values())) ** 0.5

    theirs = {name: peer.quantized(weight, kind, nested=True) for name, weight in weights.items()}
    exact = distance(ours, lambda weight: peer.quantized_with_nearest_scales(weight, kind))
    check(f"{kind}: from bitsandbytes with nearest scales", exact, 1e-5)
    check(f"{kind}: from bitsandbytes", distance(ours, lambda weight: peer.quantized(weight, kind, nested=True)), 1e-3)
    our_error, their_error = (distance(values, torch.clone) for values in (ours, theirs))
    print(f"{kind}: from the weights: {our_error:.6f} graft, {their_error:.6f} bitsandbytes")
    assert our_error < 1.001 * their_error


@pytest.mark.parametrize(("base", "method"), [("f32", "lora"), ("f32", "dora"), ("nf4", "dora")])
def test_training_from_the_same_adapter(base, method, folder, examples, tmp_path):
    name = f"{base} {method}"
    weights = driver_tensors(tmp_path, "weights", folder, base)

    def load_base():
        model = peer.load(folder)
        for path, weight in peer.projections(model).items():
            weight.data = weights[path]
        return model

    initial = tmp_path / "initial"
    options = {"r": 8, "lora_alpha": 12, "target_modules": "all-linear", "use_dora": method == "dora"}
    model = peer.used_adapter(load_base(), 0.01, **options)
    model.save_pretrained(initial)
    check(f"{name}: logits of PEFT's adapter", logit_error(model, examples, tmp_path, folder, base, initial), 1e-4)

    expected = peer.train(model, [examples] * STEPS, LR)
    print(f"{name}: PEFT's loss falls from {expected[0]:.4f} to {expected[-1]:.4f}")
    assert expected[-1] < 0.8 * expected[0]
    curve = driver("train", folder, base, tmp_path / "driven", write_examples(examples, tmp_path), initial, STEPS, LR)
    gaps = [abs(float(ours) - theirs) for ours, theirs in zip(curve.split(), expected, strict=True)]
    check(f"{name}: largest gap in loss", max(gaps), 1e-3)

    trained = tmp_path / "trained"
    files = {"data": write_rows(tmp_path / "rows.jsonl", examples), "adapter": initial, "out": trained}
    last = report("train", model=folder, base=base, steps=STEPS, lr=LR, schedule="constant", warmup=0, **files)
    check(f"{name}: gap in the command's last loss", abs(last["loss"] - expected[-1]), 1e-3)
    crossed = PeftModel.from_pretrained(load_base(), trained)
    check(f"{name}: logits of graft's adapter", logit_error(crossed, examples, tmp_path, folder, base, trained), 1e-4)
