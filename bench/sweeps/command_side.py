"""The graft command, timed from outside."""

import json
import subprocess
import sys
import time

from beside_peft import time_graft

from . import materials
from .job import Job, Setup, warm_median

HOST_VERBS = ("tokenize", "merge", "export")


def common_flags(setup: Setup, job: Job) -> list[str]:
    return [*([f"--threads={job.threads}"] if job.threads else []), *job.flags, *setup.flags]


def run(setup: Setup, job: Job, verb: str, *switches: str, **options: object) -> tuple[float, bytes]:
    """The seconds from start to exit, and the output."""
    options |= {"model": setup.model(job)} | ({} if verb in HOST_VERBS else {"device": setup.device})
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [str(setup.graft), verb, "--json", *switches, *flags, *common_flags(setup, job) * (verb != "export")]
    start = time.perf_counter()
    ended = subprocess.run(command, capture_output=True)
    seconds = time.perf_counter() - start
    if ended.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{ended.stderr.decode()}")
    return seconds, ended.stdout


def time_verb(setup: Setup, job: Job, verb: str, *switches: str, **options: object) -> float:
    def sample() -> float:
        out = {"out": setup.emptied_out()} if verb in ("train", "merge") else {}
        return run(setup, job, verb, *switches, **options, **out)[0]

    return warm_median(sample, setup.seconds)


def load(setup: Setup, job: Job) -> float:
    return time_verb(setup, job, "generate", "--no-chat", base=job.base, prompt="the", max_tokens=1)


def tokenize(setup: Setup, job: Job) -> float:
    return time_verb(setup, job, "tokenize", data=materials.text_rows(setup, job), seq=8192)


def evaluate(setup: Setup, job: Job) -> float:
    data = materials.token_rows(setup, job)
    return time_verb(setup, job, "eval", base=job.base, adapter=setup.adapter(job), data=data)


def predict(setup: Setup, job: Job) -> float:
    data = materials.token_rows(setup, job)
    return time_verb(setup, job, "predict", base=job.base, adapter=setup.adapter(job), data=data)


def generate(setup: Setup, job: Job) -> float:
    """What one more token costs: the difference between runs that end after the first token and after the last."""

    def seconds_for(tokens: int) -> float:
        options = {"base": job.base, "adapter": setup.adapter(job), "prompt": " the" * job.seq, "max_tokens": tokens}
        seconds, output = run(setup, job, "generate", "--no-chat", **options)
        if len(json.loads(output)["token_ids"]) != tokens:
            sys.exit(f"{job.model} stopped before making {tokens} tokens")
        return seconds

    first = warm_median(lambda: seconds_for(1), setup.seconds)
    return (warm_median(lambda: seconds_for(1 + job.steps), setup.seconds, warm=True) - first) / job.steps


def merge(setup: Setup, job: Job) -> float:
    return time_verb(setup, job, "merge", base=job.base, adapter=setup.adapter(job))


def export(setup: Setup, job: Job) -> float:
    def sample() -> float:
        return run(setup, job, "export", adapter=setup.adapter(job), out=setup.emptied_out() / "lora.gguf")[0]

    return warm_median(sample, setup.seconds)


def train(setup: Setup, job: Job) -> float:
    options = {"base": job.base, "method": job.method, "rank": job.rank, "batch": job.rows, "steps": job.steps}
    return time_verb(setup, job, "train", data=materials.token_rows(setup, job), save_every=1, **options)


def step(setup: Setup, job: Job) -> float:
    return time_graft(str(setup.graft), job.workload(), job.steps, common_flags(setup, job))["step_ms"] / 1e3
