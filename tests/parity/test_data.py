"""The conversions that the command prints for the files it refuses."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
from programs import graft, write_rows

MODEL = Path(__file__).parents[1] / "fixtures" / "peer" / "llama"


def test_parquet_is_refused_with_a_line_that_converts_it(tmp_path):
    rows = [{"input_ids": [1, 2, 3], "labels": [-100, 2, 3]}, {"input_ids": [4, 5], "labels": [4, 5]}]
    data = tmp_path / "it's data.parquet"
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), data)
    call = [os.environ["GRAFT"], "tokenize", "--model", MODEL, "--data", data]
    refusal = subprocess.run(call, capture_output=True, text=True)
    assert refusal.returncode == 2

    with_this_python = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(refusal.stderr.splitlines()[-1], shell=True, check=True, env=with_this_python)
    clean = graft("tokenize", "--json", model=MODEL, data=write_rows(tmp_path / "clean.jsonl", rows))
    assert graft("tokenize", "--json", model=MODEL, data=f"{data}.jsonl") == clean
