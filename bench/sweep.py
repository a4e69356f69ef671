"""Times graft beside its fastest peer, feature by feature, and prints a table with the worst ratio first.

    python bench/sweep.py                                  everything
    python bench/sweep.py generate 'layer/*dora*'          a group, and the entries that match a pattern
    python bench/sweep.py --kept-peer generate             graft alone, against the peer's kept times
    python bench/sweep.py --report --chart speed.svg       what is kept, without timing anything

docs/performance.md describes the entries.
"""

import argparse
import shlex
import sys
import time
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from itertools import groupby
from pathlib import Path

from sweeps import chart, materials
from sweeps.entries import Entry, entries
from sweeps.job import Job, Setup
from sweeps.results import FOLDER, Result, Results, table

BUILD = Path(__file__).resolve().parent.parent / "build"
PEER_MODULES = {"PEFT": "peft_side", "tokenizers": "peft_side", "llama.cpp": "llama_side", "gguf": "llama_side"}
OPENMP_SPIN_SECONDS = 0.2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="name", help="a group, an entry or a shell pattern (all)")
    add("--skip", action="append", default=[], metavar="NAME", help="a group, an entry or a pattern to leave out")
    add("--list", action="store_true", help="print the entries' names")
    add("--report", action="store_true", help="print the kept results, and time nothing")
    add("--kept-peer", action="store_true", help="time a peer only where no time of it is kept")
    add("--flags", type=shlex.split, default=[], help="more flags for graft's command, as --flags='--compute int8'")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--seconds", type=float, default=0.4, help="the least time to sample an entry for; layers take a fifth (0.4)")
    add("--chart", type=Path, metavar="FILE", help="draw all that is kept, as SVG")
    add("--graft", type=Path, default=BUILD / "release/graft", help="the command")
    add("--graft-bench", type=Path, help="graft_bench, or for a GPU graft_bench_cuda")
    add("--folder", type=Path, default=FOLDER, help="where models and results are kept (build/sweep)")
    return parser.parse_args()


def select(patterns: list[str], skipped: list[str], device: str) -> list[Entry]:
    def matches(entry: Entry, pattern: str) -> bool:
        return fnmatchcase(entry.name, pattern) or fnmatchcase(entry.name, f"{pattern}/*")

    every = list(entries(device))
    for pattern in [*patterns, *skipped]:
        if not any(matches(entry, pattern) for entry in every):
            sys.exit(f"no entry matches {pattern}; --list names them")
    wanted = [entry for entry in every if not patterns or any(matches(entry, pattern) for pattern in patterns)]
    return [entry for entry in wanted if not any(matches(entry, pattern) for pattern in skipped)]


def measure(module: str, task: str, setup: Setup, job: Job) -> float:
    """Each side is a module with a function for each task. Importing it late spares a rerun of graft from torch."""
    return float(getattr(import_module(f"sweeps.{module}"), task)(setup, job))


def run(chosen: list[Entry], setup: Setup, results: Results, keep_peer: bool) -> None:
    measure_peer = cache(measure)  # the library and the command often share a peer's time
    for _, members in groupby(chosen, lambda entry: entry.name.split("/")[0]):
        group = list(members)
        time.sleep(OPENMP_SPIN_SECONDS)  # torch's idle threads would take the cores from graft
        ours = [measure(f"{entry.through}_side", entry.task, setup, entry.job) for entry in group]
        for entry, seconds in zip(group, ours, strict=True):
            theirs = results.peer_seconds(entry.name, repr(entry.job)) if keep_peer else None
            theirs = theirs or measure_peer(PEER_MODULES[entry.peer], entry.peer_task or entry.task, setup, entry.job)
            flags = setup.flags if entry.through == "command" else ()
            results.keep(Result(entry.name, seconds, entry.peer, theirs, repr(entry.job), shlex.join(flags)))
            print(f"{theirs / seconds:7.2f}x  {entry.name}", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    chosen = select(arguments.patterns, arguments.skip, arguments.device)
    if arguments.list:
        print("\n".join(entry.name for entry in chosen))
        return
    results = Results(arguments.folder, arguments.device)
    if not arguments.report:
        library = arguments.graft_bench or BUILD / "bench" / f"graft_bench{'_cuda' * (arguments.device == 'cuda')}"
        setup = Setup(
            arguments.graft, library, arguments.folder, arguments.device, arguments.seconds, tuple(arguments.flags)
        )
        materials.prepare(setup, {entry.job.model for entry in chosen if entry.job.model})
        run(chosen, setup, results, arguments.kept_peer)
    print(table(results.of(entry.name for entry in chosen)))
    if arguments.chart:
        swept = results.of(entry.name for entry in entries(arguments.device))
        arguments.chart.write_text(chart.draw(results.workloads(), swept), encoding="utf-8")


if __name__ == "__main__":
    main()
