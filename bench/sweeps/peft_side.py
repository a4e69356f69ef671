"""PEFT, transformers, bitsandbytes and tokenizers, doing the work of each of graft's tasks."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from beside_peft import adamw, packed_copy, time_peft
from peft.helpers import DoraCaching
from tokenizers import Tokenizer

from . import materials, peft_job
from .job import Job, Setup, seconds_taken, time_writing, warm_median

# PEFT is too slow to make as many tokens as graft. The shorter context that this leaves it is to its advantage.
GENERATED_TOKENS = 8
CLASSIFIER_BATCH = 8  # graft's default

transformers.logging.disable_progress_bar()


def time_work(setup: Setup, work: Callable[[], object], at_least: float | None = None) -> float:
    def finished() -> None:
        work()
        if setup.device == "cuda":
            torch.cuda.synchronize()

    return warm_median(lambda: seconds_taken(finished), setup.seconds if at_least is None else at_least)


@contextmanager
def threads(job: Job) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(job.threads or before)
    yield
    torch.set_num_threads(before)


@contextmanager
def inference() -> Iterator[None]:
    """Unless it is asked to keep them, PEFT computes DoRA's norms again at every call."""
    with torch.no_grad(), DoraCaching():
        yield


def base_model(setup: Setup, job: Job) -> Any:
    return peft_job.load_base(setup.model(job), job.base, setup.device)


def adapted_model(setup: Setup, job: Job, trainable: bool = False) -> Any:
    return peft.PeftModel.from_pretrained(base_model(setup, job), setup.adapter(job), is_trainable=trainable)


def layer(setup: Setup, job: Job) -> float:
    dtype = peft_job.compute_type(setup.device)
    dense = torch.nn.Linear(job.inputs, job.outputs, bias=False, dtype=dtype)
    model = torch.nn.Sequential(packed_copy(dense) if job.base == "nf4" else dense).to(setup.device)
    model.is_loaded_in_4bit = job.base == "nf4"
    options = peft.LoraConfig(r=job.rank, use_dora=job.method == "dora", target_modules=["0"], init_lora_weights=False)
    adapted = peft.inject_adapter_in_model(options, model).train(job.backward)[0]
    x = torch.randn(job.rows, job.inputs, dtype=dtype, device=setup.device, requires_grad=job.backward)
    if not job.backward:
        with inference():
            return time_work(setup, lambda: adapted(x), setup.layer_seconds)
    gradient = torch.randn(job.rows, job.outputs, dtype=dtype, device=setup.device)
    wanted = [x, *(each for each in adapted.parameters() if each.requires_grad)]
    return time_work(setup, lambda: torch.autograd.grad(adapted(x), wanted, gradient), setup.layer_seconds)


def first_token(model: Any, ids: list[int]) -> None:
    """In training mode, since for inference bitsandbytes would first spend time on repacking its weights."""
    with torch.no_grad():
        model.train()(torch.tensor([ids], device=model.device))


def load(setup: Setup, job: Job) -> float:
    return time_work(setup, lambda: first_token(base_model(setup, job), [1]))


def open_tokenizer(setup: Setup, job: Job) -> Any:
    return Tokenizer.from_file(str(setup.model(job) / "tokenizer.json"))


def load_with_tokenizer(setup: Setup, job: Job) -> float:
    return time_work(setup, lambda: first_token(base_model(setup, job), open_tokenizer(setup, job).encode("the").ids))


def tokenize(setup: Setup, job: Job) -> float:
    tokenizer, text = open_tokenizer(setup, job), materials.text(job)
    return time_work(setup, lambda: tokenizer.encode_batch_fast([text]))


def tokenize_file(setup: Setup, job: Job) -> float:
    data = materials.text_rows(setup, job)

    def as_json() -> list[str]:
        rows = open_tokenizer(setup, job).encode_batch_fast(materials.read_column(data, "text"))
        return [json.dumps({"input_ids": (ids := row.ids), "labels": ids}) for row in rows]

    return time_work(setup, as_json)


def mean_loss(model: Any, data: Path) -> float:
    ids = torch.tensor(materials.read_column(data, "input_ids"), device=model.device)
    with inference():
        return float(model(ids, labels=ids, use_cache=False).loss)


def evaluate(setup: Setup, job: Job) -> float:
    model, data = adapted_model(setup, job), materials.token_rows(setup, job)
    return time_work(setup, lambda: mean_loss(model, data))


def load_and_evaluate(setup: Setup, job: Job) -> float:
    data = materials.token_rows(setup, job)
    return time_work(setup, lambda: mean_loss(adapted_model(setup, job), data))


def load_and_classify(setup: Setup, job: Job) -> float:
    """Up to the probabilities, from which a loss or a label is a trifle."""
    data = materials.token_rows(setup, job)

    def probabilities() -> list[object]:
        model = adapted_model(setup, job)
        ids = torch.tensor(materials.read_column(data, "input_ids"), device=model.device)
        with inference():
            return [model(batch).logits.softmax(-1).tolist() for batch in ids.split(CLASSIFIER_BATCH)]

    return time_work(setup, probabilities)


def generate(setup: Setup, job: Job) -> float:
    times = []

    def note_time(ids: Any, *_: object) -> Any:
        ids[0, -1].item()  # waits for a GPU
        times.append(time.perf_counter())
        return torch.zeros(1, dtype=torch.bool, device=ids.device)

    prompt = torch.randint(materials.VOCABULARY, (1, job.seq), device=setup.device)
    lengths = {"min_new_tokens": 1 + GENERATED_TOKENS, "max_new_tokens": 1 + GENERATED_TOKENS}
    model = adapted_model(setup, job)
    with threads(job), inference():
        model.generate(prompt, attention_mask=torch.ones_like(prompt), stopping_criteria=[note_time], **lengths)
    return statistics.median(end - start for start, end in pairwise(times))


def merge(setup: Setup, job: Job) -> float:
    model = adapted_model(setup, job)

    def sample() -> float:
        seconds = seconds_taken(model.merge_adapter)
        model.unmerge_adapter()
        return seconds

    return warm_median(sample, setup.seconds)


def merge_files(setup: Setup, job: Job) -> float:
    def write(out: Path) -> None:
        adapted_model(setup, job).merge_and_unload().save_pretrained(out)
        peft_job.sync_files(out)

    return time_writing(setup, write)


def model_in_training(setup: Setup, job: Job) -> tuple[Any, Any]:
    model = adapted_model(setup, job, trainable=True)
    optimizer = adamw(model)
    for parameter in optimizer.param_groups[0]["params"]:
        parameter.grad = torch.ones_like(parameter)
    optimizer.step()  # the moments exist only from then on
    return model, optimizer


def save(setup: Setup, job: Job) -> float:
    model, optimizer = model_in_training(setup, job)
    return time_writing(setup, lambda out: peft_job.save_checkpoint(model, optimizer, out))


def restore(setup: Setup, job: Job) -> float:
    model, optimizer = model_in_training(setup, job)
    out = setup.emptied_out()
    peft_job.save_checkpoint(model, optimizer, out)

    def read() -> None:
        peft.set_peft_model_state_dict(model, peft.load_peft_weights(str(out), setup.device))
        optimizer.load_state_dict(torch.load(out / peft_job.OPTIMIZER_FILE))

    return time_work(setup, read)


def training_arguments(setup: Setup, job: Job) -> dict[str, Any]:
    files = {"folder": str(setup.model(job)), "data": str(materials.token_rows(setup, job))}
    return files | {"device": setup.device, "work": job.workload(), "steps": job.steps}


def train(setup: Setup, job: Job) -> float:
    arguments = training_arguments(setup, job)
    return time_writing(setup, lambda out: peft_job.train(out=str(out), **arguments))


def train_in_new_process(setup: Setup, job: Job) -> float:
    """This process has brought the packages into the system's cache already."""
    arguments = json.dumps(training_arguments(setup, job) | {"out": str(setup.emptied_out())})
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    command = [sys.executable, "-m", peft_job.__name__, arguments]
    return seconds_taken(lambda: subprocess.run(command, env=environment, check=True))


def step(_: Setup, job: Job) -> float:
    with threads(job):
        return time_peft(job.workload(), job.steps)["step_ms"] / 1e3
