"""The checks of gpu_check.sh that need a model with stored weights, made through the command.

    gradients  the error of bf16 gradients against f32, beside that of PEFT on a bf16 base
    adapter    fifty steps of NF4 and DoRA with dropout, whose adapter PEFT must load and give the same loss with
    packing    the tokens a second of `train --pack` on examples of unequal length, beside those of `bench`
    quality    held-out loss after a fine-tune in FP8, above that in bf16, for three seeds; needs --model and --e2e

Each prints rows of name|figure|target, and fails if it misses its target. Without --model, the weights are random.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file

MODELS = Path(__file__).parent / "models"
ADAM_BETA1 = 0.9


@dataclass
class Setup:
    graft: str
    model: Path
    device: str
    folder: Path

    def command(self, verb: str, **flags: object) -> list[str]:
        every = {"model": self.model, "device": self.device} | flags
        return [self.graft, verb, "--json", *(f"--{name.replace('_', '-')}={value}" for name, value in every.items())]

    def report(self, verb: str, **flags: object) -> Any:
        run = subprocess.run(self.command(verb, **flags), check=True, stdout=subprocess.PIPE, text=True)
        return json.loads(run.stdout.splitlines()[-1])

    def write_rows(self, name: str, rows: list[dict[str, Any]]) -> Path:
        (self.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return self.folder / name

    def random_batch(self) -> tuple[torch.Tensor, Path]:
        ids = torch.randint(transformers.AutoConfig.from_pretrained(self.model).vocab_size, (4, 128))
        return ids.to(self.device), self.write_rows("ids.jsonl", [{"input_ids": row} for row in ids.tolist()])

    def base(self, dtype: torch.dtype) -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(self.model, dtype=dtype).to(self.device)


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def record_of(checkpoint: dict[str, torch.Tensor]) -> Any:
    return json.loads(bytes(checkpoint["record"].tolist()))


def graft_gradients(setup: Setup, compute: str, **flags: object) -> torch.Tensor:
    """With a rate of 0 on one batch, every step has the same gradient, which a checkpoint's first moment then gives."""
    out = setup.folder / compute
    endless = setup.command("train", compute=compute, out=out, lr=0, clip=0, steps=10**6, **flags)
    with subprocess.Popen(endless, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None and not any(file.stat().st_size for file in out.glob("metrics.jsonl")):
            time.sleep(0.05)
        run.terminate()
    saved = load_file(out / "checkpoint.graft")
    steps = record_of(saved)["optimizer"]["steps"]
    return saved["moments"].view(torch.float32).chunk(2)[0] / (1 - ADAM_BETA1**steps)


def peft_gradients(setup: Setup, dtype: torch.dtype, adapter: Path, ids: torch.Tensor) -> torch.Tensor:
    model = peft.PeftModel.from_pretrained(setup.base(dtype), adapter, is_trainable=True)
    model(input_ids=ids, labels=ids).loss.backward()
    return torch.cat([each.grad.flatten().float() for each in model.parameters() if each.requires_grad])


def gradients(setup: Setup, arguments: argparse.Namespace) -> bool:
    ids, data = setup.random_batch()
    adapter = setup.folder / "adapter"
    setup.report("train", data=data, out=adapter, compute="f32", method="dora", steps=3, warmup=0)  # so that B is not 0
    ours = [graft_gradients(setup, each, data=data, adapter=adapter) for each in (arguments.compute or "bf16", "f32")]
    theirs = [peft_gradients(setup, dtype, adapter, ids) for dtype in (torch.bfloat16, torch.float32)]
    norm, peer_norm = (float(each[1].double().norm()) for each in (ours, theirs))  # a sum in f32 is off by 1e-3
    if abs(norm / peer_norm - 1) > 1e-3:
        sys.exit(f"ERROR: the f32 gradients have norms of {norm} in graft and {peer_norm} in PEFT")
    error, peer_error = relative_error(*ours), relative_error(*theirs)
    print(f"gradient error|{error:.2e}, PEFT's {peer_error:.2e}: {error / peer_error:.2f} times|target 1.25 times")
    return error <= 1.25 * peer_error


def adapter(setup: Setup, arguments: argparse.Namespace) -> bool:
    ids, data = setup.random_batch()
    out = setup.folder / "adapter"
    job = {"base": "nf4", "method": "dora", "dropout": 0.1, "steps": 50, "lr": 1e-3}
    losses = setup.report("train", data=data, out=out, **job)["losses"]
    ours = setup.report("eval", data=data, adapter=out, base="f32", compute="f32")["loss"]
    with torch.no_grad():
        theirs = float(peft.PeftModel.from_pretrained(setup.base(torch.float32), out)(input_ids=ids, labels=ids).loss)
    print(f"adapter in PEFT|loss {theirs:.5f}, graft's {ours:.5f}, from {losses[0]:.3f}|target within 1e-3")
    return bool(abs(ours - theirs) < 1e-3 and theirs < losses[0] - 0.1)


def packing(setup: Setup, arguments: argparse.Namespace) -> bool:
    """The difference between a short run and a long one leaves out what only the first steps cost, as `bench` does."""
    job = {"base": "nf4", "batch": 4, "seq": arguments.seq}
    vocabulary = transformers.AutoConfig.from_pretrained(setup.model).vocab_size
    lengths = torch.randint(arguments.seq // 32, arguments.seq + 1, (1000,)).tolist()
    data = setup.write_rows("ids.jsonl", [{"input_ids": torch.randint(vocabulary, (n,)).tolist()} for n in lengths])

    def tokens_and_seconds(steps: int) -> torch.Tensor:
        out = Path(tempfile.mkdtemp(dir=setup.folder))
        subprocess.run(
            [*setup.command("train", data=data, out=out, steps=steps, **job), "--pack"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        tokens = sum(json.loads(line)["input_tokens"] for line in (out / "metrics.jsonl").read_text().splitlines())
        return torch.tensor([tokens, record_of(load_file(out / "checkpoint.graft"))["notes"]["seconds"]])

    tokens, seconds = (tokens_and_seconds(110) - tokens_and_seconds(10)).tolist()
    packed, even = tokens / seconds, setup.report("bench", steps=20, **job)["tokens_per_s"]
    print(f"train --pack|{packed:.0f} tokens/s, bench's {even:.0f}: {packed / even:.3f}|target 0.9")
    return bool(packed >= 0.9 * even)


def e2e_rows(path: Path) -> list[dict[str, Any]]:
    """A sentence for each description, so that none is on both sides of a split."""
    with path.open(newline="", encoding="utf-8") as file:
        sentences = {row["mr"]: row["ref"] for row in csv.DictReader(file)}
    return [{"prompt": each, "completion": sentences[each]} for each in random.Random(0).sample(sorted(sentences), 384)]


def quality(setup: Setup, arguments: argparse.Namespace) -> bool:
    rows = e2e_rows(arguments.e2e)
    training, held_out = setup.write_rows("training.jsonl", rows[:256]), setup.write_rows("held_out.jsonl", rows[256:])

    def held_out_loss(seed: int, **compute: str) -> float:
        out = tempfile.mkdtemp(dir=setup.folder)
        setup.report("train", data=training, out=out, base="nf4", method="dora", lr=5e-4, seed=seed, **compute)
        return float(setup.report("eval", data=held_out, adapter=out, compute="f32")["loss"])

    excesses = []
    for seed in range(3):
        narrow, exact = held_out_loss(seed, compute=arguments.compute or "fp8"), held_out_loss(seed)
        excesses.append(narrow / exact - 1)
        print(f"8-bit quality, seed {seed}|loss {narrow:.4f}, {excesses[-1]:+.2%} on {exact:.4f}|target 1%")
    return all(excess < 0.01 for excess in excesses)


def main() -> None:
    checks = {check.__name__: check for check in (gradients, adapter, packing, quality)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graft", help="the graft command")
    parser.add_argument("check", choices=checks)
    parser.add_argument("--model", type=Path, help="a folder with a causal model in bf16")
    parser.add_argument("--shape", default="smollm2-135m", help="the folder of bench/models to use without --model")
    parser.add_argument("--seq", type=int, default=1024, help="the tokens in a packed row")
    parser.add_argument("--e2e", type=Path, help="devset.csv from github.com/tuetschek/e2e-dataset (CC BY-SA 4.0)")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--compute", help="the mode on trial, in place of bf16 or fp8")
    arguments = parser.parse_args()
    if arguments.check == "quality" and not (arguments.model and arguments.e2e):
        parser.error("quality needs --model and --e2e")

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(arguments.graft, arguments.model or Path(folder, "model"), arguments.device, Path(folder))
        if not arguments.model:
            config = transformers.AutoConfig.from_pretrained(MODELS / arguments.shape)
            with torch.device(setup.device):
                transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(setup.model)
        sys.exit(0 if checks[arguments.check](setup, arguments) else "ERROR: the target was missed")


if __name__ == "__main__":
    main()
