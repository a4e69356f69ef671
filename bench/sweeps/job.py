"""What both sides of an entry are told, and how they are timed."""

import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

TARGETS = "q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj"
RANK = 24


@dataclass(frozen=True)
class Job:
    """A task reads the fields that it needs."""

    model: str = ""
    base: str = "nf4"
    method: str = "lora"
    rank: int = RANK
    rows: int = 1  # of a layer's input, or of data
    seq: int = 0  # tokens in a row of data, or in a prompt
    steps: int = 0  # of training, or tokens to generate
    threads: int = 0  # 0 is every core
    inputs: int = 0
    outputs: int = 0
    backward: bool = False
    flags: tuple[str, ...] = field(default=(), compare=False, repr=False)  # for graft alone

    def workload(self) -> dict[str, str]:
        """As a row of workloads.tsv."""
        named = {name: str(getattr(self, name)) for name in ("model", "base", "method", "rank", "seq")}
        return named | {"alpha": str(2 * self.rank), "dropout": "0", "batch": str(self.rows), "targets": TARGETS}


@dataclass(frozen=True)
class Setup:
    graft: Path
    graft_bench: Path
    folder: Path
    device: str
    seconds: float
    flags: tuple[str, ...] = ()

    @property
    def layer_seconds(self) -> float:
        return self.seconds / 5

    def model(self, job: Job) -> Path:
        return self.folder / job.model / "base"

    def adapter(self, job: Job) -> Path:
        return self.folder / job.model / job.method

    def emptied_out(self) -> Path:
        out = self.folder / "out"
        if out.exists():
            shutil.rmtree(out)
        out.mkdir()
        return out


def seconds_taken(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm_median(sample: Callable[[], float], at_least: float, warm: bool = False) -> float:
    """Samples once or more for `at_least` seconds. Unless `warm` already, it first does so for a third as long."""

    def samples(duration: float) -> list[float]:
        end = time.perf_counter() + duration
        taken = [sample()]
        while time.perf_counter() < end:
            taken.append(sample())
        return taken

    if not warm:
        samples(at_least / 3)
    return statistics.median(samples(at_least))


def time_writing(setup: Setup, write: Callable[[Path], object]) -> float:
    def sample() -> float:
        out = setup.emptied_out()
        return seconds_taken(lambda: write(out))

    return warm_median(sample, setup.seconds)
