"""Times `graft bench` and stock PEFT, one after the other, on the CPU workloads of workloads.tsv.

    python bench/beside_peft.py build/release/graft qdora-135m qlora-135m lora-135m

Each side runs in a process of its own, on random weights and tokens. Time is the median of the steps after two of
warm-up, and memory is the process's peak resident size.
"""

import argparse
import csv
import json
import resource
import statistics
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
Workload = dict[str, str]


def read_workloads() -> dict[str, Workload]:
    with (HERE / "workloads.tsv").open() as table:
        return {
            row.pop("workload"): {k: v for k, v in row.items() if v != "-"}
            for row in csv.DictReader(table, delimiter="\t")
        }


def peft_model(work: Workload) -> Any:
    import peft
    import transformers
    from bitsandbytes.nn import Linear4bit
    from torch import float32, nn

    config = transformers.AutoConfig.from_pretrained(HERE / "models" / work["model"], use_cache=False)
    classifies = config.model_type == "esm"
    kind = transformers.AutoModelForSequenceClassification if classifies else transformers.AutoModelForCausalLM
    model = kind.from_config(config, dtype=float32)
    if work["base"] == "nf4":
        for parent in list((model.esm.encoder if classifies else model.model.layers).modules()):
            for name, dense in list(parent.named_children()):
                if isinstance(dense, nn.Linear):
                    packed = Linear4bit(
                        dense.in_features, dense.out_features, dense.bias is not None, float32, quant_type="nf4"
                    )
                    packed.load_state_dict(dense.state_dict())
                    setattr(parent, name, packed.to("cpu"))
        model.is_loaded_in_4bit = True
    if work["method"] == "full":
        return model.train()
    adapter = peft.LoraConfig(
        task_type="SEQ_CLS" if classifies else "CAUSAL_LM",
        r=int(work["rank"]),
        lora_alpha=int(work["alpha"]),
        lora_dropout=float(work["dropout"]),
        use_dora=work["method"] == "dora",
        target_modules=work["targets"].split(","),
    )
    return peft.get_peft_model(model, adapter).train()


def time_peft(work: Workload, steps: int) -> dict[str, float]:
    import torch

    model = peft_model(work)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, fused=True, lr=2e-4)
    marks = [time.perf_counter()]
    for _ in range(2 + steps):
        ids = torch.randint(model.config.vocab_size, (int(work["batch"]), int(work["seq"])))
        model(
            ids, labels=ids[:, 0] % model.config.num_labels if model.config.model_type == "esm" else ids
        ).loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(trained, max_norm=1)
        optimizer.step()
        optimizer.zero_grad()
        marks.append(time.perf_counter())
    return {
        "step_ms": 1e3 * statistics.median(end - start for start, end in pairwise(marks[2:])),
        "footprint_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "grad_norm": norm.item(),
    }


def last_json_line(command: list[str]) -> dict[str, float]:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    result: dict[str, float] = json.loads(output.splitlines()[-1])
    if not 0 < result["grad_norm"] < float("inf"):
        sys.exit(f"{command} trained nothing: its gradient norm is {result['grad_norm']}")
    return result


def main() -> None:
    workloads = read_workloads()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graft", help="the graft command, or - to time PEFT alone on one workload")
    parser.add_argument("names", nargs="+", choices=workloads, metavar="workload")
    parser.add_argument("--steps", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.graft == "-":
        print(json.dumps(time_peft(workloads[arguments.names[0]], arguments.steps)))
        return

    print("| Workload | graft | PEFT | Speed | Memory |\n|---|---|---|---|---|")
    steps = f"--steps={arguments.steps}"
    for name in arguments.names:
        flags = workloads[name] | {"model": str(HERE / "models" / workloads[name]["model"]), "device": "cpu"}
        ours = last_json_line([arguments.graft, "bench", "--json", steps, *(f"--{k}={v}" for k, v in flags.items())])
        peer = last_json_line([sys.executable, __file__, "-", name, steps])
        cells = [f"{side['step_ms']:.0f} ms, {side['footprint_gib']:.2f} GiB" for side in (ours, peer)]
        cells += [f"{peer['step_ms'] / ours['step_ms']:.2f}x", f"{ours['footprint_gib'] / peer['footprint_gib']:.0%}"]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
