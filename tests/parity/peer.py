"""What transformers, PEFT and bitsandbytes compute, in the terms in which graft is compared with them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from bitsandbytes import functional as bnb
from bitsandbytes.nn import Linear4bit, Linear8bitLt
from peft import LoraConfig, PeftModel, get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, PreTrainedTokenizerFast

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_GPT2 = "openai-community/gpt2"
IGNORED = -100

Example = dict[str, list[int]]  # input_ids, and unshifted labels


def load(folder: Path | str, **options: Any) -> torch.nn.Module:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **options)


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    assert actual.shape == expected.shape
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def chat_prompt(tokenizer: PreTrainedTokenizerFast, prompt: str) -> list[int]:
    turns = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)


def chat_example(tokenizer: PreTrainedTokenizerFast, prompt: str, completion: str) -> Example:
    """The loss falls on the completion, and on the token that ends it."""
    question = chat_prompt(tokenizer, prompt)
    answer = [*tokenizer.encode(completion, add_special_tokens=False), tokenizer.eos_token_id]
    return {"input_ids": question + answer, "labels": [IGNORED] * len(question) + answer}


def padded(examples: list[Example]) -> dict[str, torch.Tensor]:
    def pad(rows: Iterable[list[int]], value: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)

    return {
        "input_ids": pad((example["input_ids"] for example in examples), 0),
        "attention_mask": pad(([1] * len(example["input_ids"]) for example in examples), 0),
        "labels": pad((example["labels"] for example in examples), IGNORED),
    }


@torch.no_grad()
def logits(model: torch.nn.Module, examples: list[Example]) -> torch.Tensor:
    """A row for each token, with each example run alone."""
    model.eval()
    return torch.cat([model(input_ids=torch.tensor([example["input_ids"]])).logits[0] for example in examples])


def greedy(model: torch.nn.Module, prompt: list[int], tokens: int) -> list[int]:
    ids = torch.tensor([prompt])
    made = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=tokens, do_sample=False)
    return made[0, len(prompt) :].tolist()


def train(
    model: torch.nn.Module, batches: list[list[Example]], lr: float, factors: list[float] | None = None
) -> list[float]:
    """The loss before each step of AdamW, with clipping at 1 and `lr` times each step's factor."""
    model.train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, weight_decay=0)
    losses = []
    for batch, factor in zip(batches, factors or [1] * len(batches), strict=True):
        optimizer.param_groups[0]["lr"] = lr * factor
        loss = model(**padded(batch), use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


@torch.no_grad()
def used_adapter(model: torch.nn.Module, spread: float, **options: Any) -> PeftModel:
    """An adapter as training might leave it: a fresh one would hide almost every fault."""
    torch.manual_seed(1)
    adapted = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **options))
    for name, parameter in adapted.named_parameters():
        if "lora_magnitude_vector" in name:
            parameter.mul_(1 + spread * torch.randn_like(parameter))
        elif "lora_B" in name or "lora_embedding_A" in name:
            parameter.normal_(std=spread)
    return adapted


def projections(model: torch.nn.Module) -> dict[str, torch.nn.Parameter]:
    return {name: weight for name, weight in model.named_parameters() if name.endswith("_proj.weight")}


def save_quantized(source: Path | str, out: Path, **options: Any) -> None:
    """A checkpoint that bitsandbytes has quantized, as transformers saves it."""
    load(source, quantization_config=BitsAndBytesConfig(**options), device_map="cpu").save_pretrained(out)


@torch.no_grad()
def dequantized(folder: Path, source: Path | str) -> torch.nn.Module:
    """The source's model with the values that a quantized checkpoint of it stands for, since int8's own product also
    rounds its inputs."""
    model = load(source)
    for name, layer in load(folder, device_map="cpu").named_modules():
        if isinstance(layer, Linear4bit):
            values = bnb.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
        elif isinstance(layer, Linear8bitLt):
            values = bnb.int8_vectorwise_dequant(layer.weight.data, layer.weight.SCB)
        else:
            continue
        plain = model.get_submodule(name)
        plain.weight.copy_(values if isinstance(plain, torch.nn.Linear) else values.T)
    return model


def quantized(weight: torch.Tensor, kind: str, nested: bool) -> torch.Tensor:
    """The values that bitsandbytes' four bits stand for."""
    return bnb.dequantize_4bit(*bnb.quantize_4bit(weight, blocksize=64, quant_type=kind, compress_statistics=nested))


def quantized_with_nearest_scales(weight: torch.Tensor, kind: str) -> torch.Tensor:
    """Double quantization in which each scale takes its nearest code, a search that bitsandbytes' CPU approximates."""
    codes, state = bnb.quantize_4bit(weight, blocksize=64, quant_type=kind)
    book = bnb.create_dynamic_map()
    mean = state.absmax.mean()

    def rounded(run: torch.Tensor) -> torch.Tensor:
        largest = run.abs().max()
        return book[(run[:, None] * (1 / largest) - book).abs().argmin(dim=1)] * largest

    state.absmax = torch.cat([rounded(run) for run in (state.absmax - mean).split(256)]) + mean
    return bnb.dequantize_4bit(codes, state)
