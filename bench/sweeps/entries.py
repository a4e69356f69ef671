"""Every entry of the sweep. The kernels were tuned on none of these sizes, but for smollm2-135m and esm2-8m."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from .job import Job

SMALL, LARGE = "odd-55m", "odd-300m"
METHODS = ("lora", "dora")
BOTH = ("library", "command")
# Inputs and outputs, then rows and ranks. Widths are multiples of 64 and 32, as the peers' fastest kernels need.
LAYERS = {
    (832, 1184): [(1, 1), (1, 256), (3, 24), (7, 24), (61, 1), (61, 256), (1000, 24), (16384, 1), (16384, 256)],
    (3392, 4448): [(1, 24), (13, 24), (150, 24)],
}
GENERATION = Job(seq=100, steps=96)


@dataclass(frozen=True)
class Entry:
    name: str
    task: str  # the function of each side's module that times it
    through: str
    job: Job
    peer: str = "PEFT"
    peer_task: str = ""  # where the command does more than the library, so must the peer


def layers(device: str) -> Iterator[Entry]:
    for ((inputs, outputs), sizes), base, method, backward in product(
        LAYERS.items(), ("nf4", "dense"), METHODS, (False, True)
    ):
        for rows, rank in sizes:
            name = f"layer/{'train' if backward else 'infer'}/{base}-{method}/{inputs}x{outputs}-rows{rows}-r{rank}"
            job = Job("", base, method, rank, rows, inputs=inputs, outputs=outputs, backward=backward)
            yield Entry(name, "layer", "library", job)
            if (device, base, method, backward) == ("cpu", "nf4", "lora", False):  # where the peer may round to bf16
                for narrow in ("bf16", "int8"):
                    yield Entry(f"{name}-{narrow}", "layer", "library", replace(job, flags=(f"--compute={narrow}",)))


def generation(device: str) -> Iterator[Entry]:
    for model, method, through in product((SMALL, LARGE), METHODS, BOTH):
        job = replace(GENERATION, model=model, method=method)
        yield Entry(f"generate/{through}/{model}-{method}", "generate", through, job)
    variants = {"": (), "-int8": ("--compute=int8",)} if device == "cpu" else {"": ()}
    for model, (suffix, flags) in product((SMALL, "smollm2-135m", LARGE), variants.items()):
        job = replace(GENERATION, model=model, flags=flags)
        yield Entry(f"generate/llama.cpp/{model}{suffix}", "generate", "command", job, "llama.cpp")


def loading() -> Iterator[Entry]:
    for model in (SMALL, LARGE):
        for base in ("bf16", "f32", "nf4", "int8"):
            yield Entry(f"load/library/{model}-{base}", "load", "library", Job(model, base))
        yield Entry(f"load/command/{model}-nf4", "load", "command", Job(model), peer_task="load_with_tokenizer")


def tokenizing() -> Iterator[Entry]:
    for rows, through in product((2, 1000), BOTH):
        peer_task = "tokenize_file" if through == "command" else ""
        job = Job(SMALL, rows=rows)
        yield Entry(f"tokenize/{through}/{2 * rows}kB", "tokenize", through, job, "tokenizers", peer_task)


def evaluation(dense: str) -> Iterator[Entry]:
    sizes = ((SMALL, 5, 53), (LARGE, 1, 301))
    for (model, rows, seq), (base, method), through in product(sizes, ((dense, "lora"), ("nf4", "dora")), BOTH):
        peer_task = "load_and_evaluate" if through == "command" else ""
        job = Job(model, base, method, rows=rows, seq=seq)
        yield Entry(f"eval/{through}/{model}-{base}-{method}", "evaluate", through, job, peer_task=peer_task)


def classifying(dense: str) -> Iterator[Entry]:
    sizes = (("odd-bert", 3, 29), ("odd-bert", 44, 77), ("esm2-8m", 11, 333))
    for (model, rows, seq), (verb, base, method) in product(
        sizes, (("eval", dense, "lora"), ("predict", "nf4", "dora"))
    ):
        job = Job(model, base, method, rows=rows, seq=seq)
        name = f"classify/{verb}/{model}-{rows}x{seq}-{base}-{method}"
        yield Entry(name, "evaluate" if verb == "eval" else verb, "command", job, peer_task="load_and_classify")


def exporting() -> Iterator[Entry]:
    for model in (SMALL, LARGE):
        yield Entry(f"export/command/{model}", "export", "command", Job(model), "gguf")


def merging() -> Iterator[Entry]:
    for model, method in product((SMALL, LARGE), METHODS):
        yield Entry(f"merge/library/{model}-{method}", "merge", "library", Job(model, "f32", method))
    for model, method in ((SMALL, "lora"), (LARGE, "dora")):
        job = Job(model, "f32", method)
        yield Entry(f"merge/command/{model}-{method}", "merge", "command", job, peer_task="merge_files")


def checkpoints() -> Iterator[Entry]:
    for model, task in product((SMALL, LARGE), ("save", "restore")):
        yield Entry(f"checkpoint/library/{model}-{task}", task, "library", Job(model, "bf16", "dora"))
    yield Entry(f"checkpoint/command/{SMALL}-every-step", "train", "command", Job(SMALL, seq=9, steps=4))


def start_up() -> Iterator[Entry]:
    for model, method in ((SMALL, "lora"), (LARGE, "dora")):
        job = Job(model, method=method, seq=9, steps=1)
        yield Entry(f"start-up/command/{model}-{method}", "train", "command", job, peer_task="train_in_new_process")


def threading() -> Iterator[Entry]:
    for threads in (1, 2, 16):
        job = Job(SMALL, method="dora", rows=2, seq=75, steps=2, threads=threads)
        yield Entry(f"threads/{threads}/step", "step", "command", job)
        yield Entry(
            f"threads/{threads}/generate", "generate", "command", replace(GENERATION, model=SMALL, threads=threads)
        )


def entries(device: str) -> Iterator[Entry]:
    yield from layers(device)
    dense = "f32" if device == "cpu" else "bf16"
    models = [*generation(device), *loading(), *evaluation(dense), *classifying(dense), *checkpoints()]
    # graft_bench_cuda holds no whole model, and the last four groups never use a GPU.
    yield from (entry for entry in [*models, *start_up()] if device == "cpu" or entry.through == "command")
    if device == "cpu":
        yield from [*tokenizing(), *merging(), *exporting(), *threading()]
