"""Running graft's programs. GRAFT holds the path of the command, and GRAFT_DRIVER that of driver.cpp's program."""

import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run(program: str, *arguments: object) -> str:
    on_the_cpu = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    command = [program, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=on_the_cpu).stdout


def graft(verb: str, *switches: str, **flags: object) -> str:
    """The standard output of `graft VERB`, where eval_data=x stands for --eval-data x."""
    arguments = [part for name, value in flags.items() for part in ("--" + name.replace("_", "-"), value)]
    return run(os.environ["GRAFT"], verb, *switches, *arguments)


def report(verb: str, *switches: str, **flags: object) -> dict[str, Any]:
    return json.loads(graft(verb, "--json", *switches, **flags).splitlines()[-1])


def driver(job: str, *arguments: object) -> str:
    return run(os.environ["GRAFT_DRIVER"], job, *arguments)
