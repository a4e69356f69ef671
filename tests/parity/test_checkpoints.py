"""Folders that the peers write and graft reads, and the other way round."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import peer
import pytest
import sentencepiece
import torch
from peft import PeftModel
from programs import driver, graft, write_rows
from record_models import ADAPTERS, FIXTURES, NO_DROPOUT, QUANTIZED
from safetensors.torch import load_file
from test_models import TEXTS, check, download, driver_tensors, logit_error, write_examples
from transformers import AutoModelForCausalLM, AutoTokenizer

TINY_EXAMPLES = json.loads((FIXTURES / "examples.json").read_text())
REAL_MODELS = [peer.REAL_MODEL, peer.REAL_GPT2]


def examples_of(folder):
    return [{"input_ids": ids, "labels": ids} for ids in map(AutoTokenizer.from_pretrained(folder).encode, TEXTS)]


def load_whole(folder):
    model, report = peer.load(folder, output_loading_info=True)
    assert not any(report.values())
    return model


def refusal(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode > 0
    return result.stderr


def test_gpt2_logits(tmp_path):
    folder = download(peer.REAL_GPT2)
    ids = AutoTokenizer.from_pretrained(folder).encode(Path(json.__file__).read_text()[:4000])[:1024]
    assert len(ids) == 1024
    examples = [*examples_of(folder), {"input_ids": ids, "labels": ids}]
    check("GPT-2: logits", logit_error(peer.load(folder), examples, tmp_path, folder, "stored"), 1e-4)


def test_gpt2_training(tmp_path):
    source, folder = Path(download(peer.REAL_GPT2)), tmp_path / "gpt2"
    folder.mkdir()
    (folder / "model.safetensors").symlink_to(source / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | NO_DROPOUT))
    examples = examples_of(source)
    options = {"r": 8, "lora_alpha": 12, "target_modules": "all-linear", "use_dora": True, "fan_in_fan_out": True}
    model = peer.used_adapter(peer.load(folder), 0.01, **options)
    model.save_pretrained(tmp_path / "initial")
    expected = peer.train(model, [examples] * 10, 3e-4)
    assert expected[-1] < 0.9 * expected[0]
    curve = driver(
        "train",
        folder,
        "stored",
        tmp_path / "trained",
        write_examples(examples, tmp_path),
        tmp_path / "initial",
        10,
        3e-4,
    )
    check(
        "GPT-2: largest gap in loss", max(abs(float(a) - b) for a, b in zip(curve.split(), expected, strict=True)), 1e-3
    )


@pytest.mark.parametrize(("name", "options"), [(name, options) for name, _, options in QUANTIZED])
def test_real_quantized_checkpoints(name, options, tmp_path):
    source, folder = download(peer.REAL_MODEL), tmp_path / name
    peer.save_quantized(source, folder, **options)
    model = peer.dequantized(folder, source)
    ours = driver_tensors(tmp_path, "weights", folder, "stored")
    check(
        f"{name}: values",
        max(peer.relative_error(ours[path], weight.data) for path, weight in peer.projections(model).items()),
        1e-6,
    )
    check(f"{name}: logits", logit_error(model, examples_of(source), tmp_path, folder, "stored"), 1e-4)


@pytest.mark.parametrize(("name", "base"), [(name, base) for name, base, _ in ADAPTERS])
def test_transformers_loads_a_merged_model(name, base, tmp_path):
    driver("merge", FIXTURES / base, "stored", tmp_path / "merged", "f32", FIXTURES / name)
    expected = load_file(FIXTURES / "expected.safetensors")[f"{name}.logits"]
    assert peer.relative_error(peer.logits(load_whole(tmp_path / "merged"), TINY_EXAMPLES), expected) < 1e-5


@pytest.mark.parametrize("name", REAL_MODELS)
def test_transformers_loads_a_merged_real_model(name, tmp_path):
    folder = download(name)
    options = {"target_modules": "all-linear", "use_dora": True, "fan_in_fan_out": name == peer.REAL_GPT2}
    model = peer.used_adapter(peer.load(folder), 0.01, **options)
    model.save_pretrained(tmp_path / "adapter")
    driver("merge", folder, "stored", tmp_path / "merged", "f32", tmp_path / "adapter")
    examples = examples_of(tmp_path / "merged")
    assert examples == examples_of(folder)
    error = peer.relative_error(peer.logits(load_whole(tmp_path / "merged"), examples), peer.logits(model, examples))
    check(f"{name}: logits of the merged folder", error, 1e-4)


@pytest.mark.parametrize(("name", "dtype"), [("bf16", torch.bfloat16), ("f16", torch.float16)])
def test_a_narrow_merge_rounds_as_torch_does(name, dtype, tmp_path):
    for each in ("f32", name):
        driver("merge", FIXTURES / "gpt2", "stored", tmp_path / each, each, FIXTURES / "gpt2_dora")
    narrow = AutoModelForCausalLM.from_pretrained(tmp_path / name)
    assert narrow.dtype == dtype
    for path, values in load_file(tmp_path / "f32" / "model.safetensors").items():
        assert torch.equal(narrow.get_parameter(path), values.to(dtype))


@pytest.mark.parametrize("base", ["qwen2", "qwen3", "gpt2"])
def test_full_training(base, tmp_path):
    curve = driver("full", FIXTURES / base, "f32", tmp_path / "trained", FIXTURES / "examples.json", "-", 10, 1e-3)
    model = peer.load(FIXTURES / base)
    assert list(map(float, curve.split())) == pytest.approx(peer.train(model, [TINY_EXAMPLES] * 10, 1e-3), abs=1e-4)
    ours = peer.logits(load_whole(tmp_path / "trained"), TINY_EXAMPLES)
    assert peer.relative_error(ours, peer.logits(model, TINY_EXAMPLES)) < 1e-4


def test_converting_pickled_weights(tmp_path):
    folder = shutil.copytree(FIXTURES / "llama", tmp_path / "model")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert "save_pretrained" in refusal(os.environ["GRAFT_DRIVER"], "weights", folder, "f32", tmp_path / "out")
    AutoModelForCausalLM.from_pretrained(folder).save_pretrained(folder)
    assert logit_error(peer.load(FIXTURES / "llama"), TINY_EXAMPLES, tmp_path, folder, "f32") < 1e-5


def test_converting_a_pickled_adapter(tmp_path):
    folder, base = tmp_path / "adapter", FIXTURES / "llama"
    model = PeftModel.from_pretrained(peer.load(base), FIXTURES / "lora")
    model.save_pretrained(folder, safe_serialization=False)
    assert "save_pretrained" in refusal(
        os.environ["GRAFT_DRIVER"], "weights", base, "f32", tmp_path / "out", "-", folder
    )
    PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), folder).save_pretrained(folder)
    assert logit_error(model, TINY_EXAMPLES, tmp_path, base, "f32", folder) < 1e-5


def test_converting_a_lone_tokenizer_model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"}))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "LlamaTokenizer", "add_bos_token": True})
    )
    like_llama = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_prefix=str(folder / "tokenizer"), vocab_size=350, **like_llama
    )
    data = write_rows(tmp_path / "rows.jsonl", [{"text": TEXTS[0]}])
    line = "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)"
    assert line in refusal(os.environ["GRAFT"], "tokenize", "--model", folder, "--data", data)
    AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
    ours = json.loads(graft("tokenize", "--json", model=folder, data=data).splitlines()[0])["input_ids"]
    original = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    assert ours == original.encode(TEXTS[0], add_bos=True, add_eos=True)
