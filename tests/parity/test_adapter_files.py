"""Every kind of adapter in tests/fixtures/peer, trained and saved by graft, then loaded by the running PEFT."""

import json

import peer
import pytest
from peft import PeftModel
from programs import driver
from record_models import ADAPTERS, FIXTURES
from safetensors.torch import load_file


@pytest.mark.parametrize(("name", "base"), [(name, base) for name, base, _ in ADAPTERS])
def test_peft_loads_what_graft_saves(name, base, tmp_path):
    examples = FIXTURES / "examples.json"
    driver("train", FIXTURES / base, "f32", tmp_path / "adapter", examples, FIXTURES / name, 3, 1e-2)
    driver("logits", FIXTURES / base, "f32", tmp_path / "logits.safetensors", examples, tmp_path / "adapter")
    ours = load_file(tmp_path / "logits.safetensors")["logits"]

    model = PeftModel.from_pretrained(peer.load(FIXTURES / base), tmp_path / "adapter")
    assert peer.relative_error(ours, peer.logits(model, json.loads(examples.read_text()))) < 1e-5
    assert peer.relative_error(ours, load_file(FIXTURES / "expected.safetensors")[f"{name}.logits"]) > 1e-2
