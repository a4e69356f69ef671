"""What a training run leaves beside its adapter, opened by the programs that people open it with."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from programs import report
from safetensors import safe_open
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

FIXTURE = Path(__file__).parents[1] / "fixtures/checkpoints/v1"
DATA_NAME = "<b>&amp; 猫.jsonl"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    data = shutil.copy(FIXTURE / "data.jsonl", folder / DATA_NAME)
    report("train", model=FIXTURE / "model", data=data, out=folder / "out", steps=300, eval_data=data, eval_every=50)
    return folder / "out"


@pytest.mark.parametrize(
    ("tag", "key", "count"),
    [
        ("train/loss", "loss", 300),
        ("train/learning_rate", "lr", 300),
        ("train/grad_norm", "grad_norm", 300),
        ("eval/loss", "eval_loss", 6),
    ],
)
def test_tensorboard_reads_the_events(out, tag, key, count):
    rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    logged = {row["step"]: row[key] for row in rows if key in row}
    events = EventAccumulator(str(out)).Reload().Scalars(tag)
    assert len(events) == count
    assert {event.step: event.value for event in events} == pytest.approx(logged, rel=1e-6)


def test_the_curve_is_xml_whose_title_is_text(out):
    svg = ElementTree.parse(out / "loss.svg")
    assert svg.findtext("{*}title") == f"model on {DATA_NAME}"
    assert len(svg.findall("{*}circle")) == 6


def test_safetensors_opens_a_checkpoint():
    with safe_open(FIXTURE / "out/checkpoint.graft", "numpy") as file:
        record = json.loads(file.get_tensor("record").tobytes())
        assert record["version"] == 1
        assert {f"model/{name}" for name in record["optimizer"]["parameters"]} < set(file.keys())
