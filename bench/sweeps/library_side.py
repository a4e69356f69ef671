"""graft's library, through the cases of sweep.cpp and cases.hpp."""

import json
import os
import subprocess

from . import materials
from .job import Job, Setup

REPETITIONS = 3  # for a median, as the peers get


def run_case(setup: Setup, case: str, at_least: float, **settings: object) -> float:
    variables = {f"GRAFT_SWEEP_{name}": str(value) for name, value in {"case": case, **settings}.items()}
    options = {
        "filter": f"/sweep/{case}/",
        "min_time": at_least / REPETITIONS,
        "repetitions": REPETITIONS,
        "format": "json",
    }
    command = [str(setup.graft_bench), *(f"--benchmark_{name}={value}" for name, value in options.items())]
    output = subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.PIPE).stdout
    (result,) = (each for each in json.loads(output)["benchmarks"] if each.get("aggregate_name") == "median")
    return float(result["real_time"]) / 1e9


def run_on_model(setup: Setup, case: str, job: Job, **settings: object) -> float:
    files = {"model": setup.model(job), "adapter": setup.adapter(job)}
    return run_case(setup, case, setup.seconds, base=job.base, **files, **settings)


def layer(setup: Setup, job: Job) -> float:
    named = {name: getattr(job, name) for name in ("base", "method", "rank", "rows", "inputs", "outputs")}
    mode = "train" if job.backward else "infer"
    return run_case(setup, "layer", setup.layer_seconds, mode=mode, flags=" ".join(job.flags), **named)


def load(setup: Setup, job: Job) -> float:
    return run_on_model(setup, "load", job)


def tokenize(setup: Setup, job: Job) -> float:
    text = setup.folder / "text.txt"
    text.write_text(materials.text(job), encoding="utf-8")
    return run_case(setup, "tokenize", setup.seconds, tokenizer=setup.model(job) / "tokenizer.json", text=text)


def evaluate(setup: Setup, job: Job) -> float:
    return run_on_model(setup, "evaluate", job, rows=job.rows, seq=job.seq)


def generate(setup: Setup, job: Job) -> float:
    return run_on_model(setup, "generate", job, context=job.seq, tokens=job.steps) / job.steps


def merge(setup: Setup, job: Job) -> float:
    return run_on_model(setup, "merge", job)


def save(setup: Setup, job: Job) -> float:
    return run_on_model(setup, "save", job, out=setup.emptied_out() / "checkpoint")


def restore(setup: Setup, job: Job) -> float:
    return run_on_model(setup, "restore", job, out=setup.emptied_out() / "checkpoint")
