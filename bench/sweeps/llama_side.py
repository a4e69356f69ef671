"""llama.cpp on a Q4_0 base, its fastest four bits, with the same LoRA unmerged. Its programs must be on the PATH."""

import json
import os
import random
import re
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from urllib.request import Request

import gguf
from safetensors.numpy import load_file

from . import command_side, materials, peft_job
from .job import RANK, Job, Setup, time_writing, warm_median

sys.path.append(str(materials.BENCH.parent / "tests" / "parity"))
llama_cpp = import_module("llama_cpp")


def gguf_files(setup: Setup, job: Job) -> tuple[Path, Path]:
    base, adapter = (setup.folder / job.model / name for name in ("q4_0.gguf", "lora.gguf"))
    if not base.exists():
        wide, narrow = (out := setup.emptied_out()) / "f32.gguf", out / base.name
        llama_cpp.write_base(peft_job.load_base(setup.model(job), "f32", "cpu"), wide)
        subprocess.run(["llama-quantize", wide, narrow, "Q4_0"], check=True, capture_output=True)
        narrow.rename(base)
    if not adapter.exists():
        command_side.run(setup, job, "export", adapter=setup.adapter(job), out=adapter)
    return base, adapter


def export(setup: Setup, job: Job) -> float:
    """An adapter's factors, renamed and reordered, through llama.cpp's own writer."""

    def write(out: Path) -> None:
        config = materials.read_config(setup.model(job))
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
        writer = gguf.GGUFWriter(out / "lora.gguf", "llama")
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 2 * RANK)
        for key, values in load_file(setup.adapter(job) / "adapter_model.safetensors").items():
            layer, factor, _ = key.removeprefix("base_model.model.").rsplit(".", 2)
            if factor == "lora_B" and layer.endswith(("q_proj", "k_proj")):
                values = values.reshape(-1, 2, config["head_dim"] // 2, RANK).swapaxes(1, 2).reshape(values.shape)
            writer.add_tensor(f"{names.get_name(layer)}.weight.{factor.lower()}", values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        peft_job.sync_files(out)

    return time_writing(setup, write)


def require_vector_instructions(log: Path) -> None:
    """conda-forge's build for x86 has only SSE3, and beating that would mean nothing."""
    if not re.search(r"\b(AVX2|NEON) = 1", log.read_text(errors="replace")):
        sys.exit(f"llama-server was built without AVX2 or NEON, as {log} shows; build it for this processor")


def generate(setup: Setup, job: Job) -> float:
    base, adapter = gguf_files(setup, job)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    threads = job.threads or len(os.sched_getaffinity(0))
    place = "-dev none" if setup.device == "cpu" else "-ngl all"
    options = f"--host 127.0.0.1 --port {port} -t {threads} -np 1 -c 256 {place}".split()
    prompt = random.Random(0).choices(range(materials.VOCABULARY), k=job.seq)
    body = {"prompt": prompt, "n_predict": 1 + job.steps, "ignore_eos": True, "samplers": ["top_k"], "top_k": 1}
    request = Request(
        f"http://127.0.0.1:{port}/completion", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    command = ["llama-server", "-m", str(base), "--lora", str(adapter), *options]

    log = setup.folder / "llama-server.log"
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as server:

        def sample() -> float:
            # Its clock starts at the first token, which comes with the prompt.
            timings = llama_cpp.ask_when_ready(server, request)["timings"]
            if setup.device == "cpu":
                require_vector_instructions(log)
            return float(timings["predicted_ms"] / (timings["predicted_n"] - 1) / 1e3)

        try:
            return warm_median(sample, setup.seconds)
        finally:
            server.kill()
