"""`graft tokenize` against the running `tokenizers` and transformers. GRAFT holds the path of the command."""

import json
import os
import random
import shutil
import subprocess
import sysconfig
import unicodedata
from importlib.metadata import distribution
from itertools import groupby
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from record_text import CHATS, FIXTURES, TEXTS, as_messages, families, save
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

REAL_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]

# Latin, combining marks, Greek, Cyrillic, Hebrew, Arabic, Devanagari, Thai, jamo, punctuation, kana, Han and Hangul.
SCRIPTS = [(0x00, 0x24F), (0x300, 0x36F), (0x370, 0x3FF), (0x400, 0x4FF), (0x590, 0x5FF), (0x600, 0x6FF)]
SCRIPTS += [(0x900, 0x97F), (0xE00, 0xE7F), (0x1100, 0x11FF), (0x2000, 0x218F), (0x3000, 0x30FF), (0x4E00, 0x9FA5)]
SCRIPTS += [(0xAC00, 0xD7A3)]
EMOJI = [chr(code) for code in range(0x1F300, 0x1F650)] + ["\u200d", "\ufe0f"] * 50

# The real templates that trl ships, the tokenizer that each is tried with, and the token that ends its turns.
TEMPLATES = [
    ("smollm2", "smollm2", "<|im_end|>"),
    ("tinyllama", "llama2", "</s>"),
    *[(name, "llama3", "<|eot_id|>") for name in ("llama3", "llama3_1", "llama3_2")],
    *[(name, "mistral", "</s>") for name in ("mistral", "mistral_7b_v0_3", "mistral_nemo")],
    *[(name, "qwen", "<|im_end|>") for name in ("qwen2_5", "qwen3", "qwen3_instruct_2507")],
]


def tokenize(model, rows, tmp_path):
    # The command takes only the folder of a model that it supports.
    folder = tmp_path / "model"
    folder.mkdir()
    for path in [*model.glob("*.json"), *model.glob("*.jinja")]:
        shutil.copyfile(path, folder / path.name)
    config = json.loads((folder / "config.json").read_text()) if (folder / "config.json").exists() else {}
    stand_in = {"model_type": "llama", "vocab_size": 1 << 20, "eos_token_id": config.get("eos_token_id")}
    (folder / "config.json").write_text(json.dumps(stand_in))
    data = tmp_path / "rows.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [os.environ["GRAFT"], "tokenize", "--model", folder, "--data", data, "--seq", "1000000", "--json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    examples = [example for example in map(json.loads, output.splitlines()) if "input_ids" in example]
    assert len(examples) == len(rows)
    return examples


def download(name):
    return Path(snapshot_download(name, allow_patterns=["*.json"]))


def mixed_text(size):
    """Documents of Python source, words in many scripts and emoji, of `size` bytes in all."""
    rng = random.Random(0)
    # Characters that every Unicode version in play knows; docs/text.md has the limit.
    alphabets = [
        [chr(code) for code in range(low, high + 1) if unicodedata.ucd_3_2_0.category(chr(code)) != "Cn"]
        for low, high in SCRIPTS
    ] + [EMOJI]
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = "".join(path.read_text(encoding="utf-8") for path in library)
    gaps = [" ", " ", " ", "", "  ", "\n", "\r\n", ", ", "\t", "'s ", " 12345"]
    documents = [text for text in TEXTS if text.strip()]
    while size > 0:
        start = rng.randrange(len(code))
        words = ("".join(rng.choices(rng.choice(alphabets), k=rng.randint(1, 9))) + rng.choice(gaps) for _ in range(99))
        documents.append(code[start : start + 2000] + "".join(words))
        size -= len(documents[-1].encode())
    return documents


@pytest.fixture(scope="module")
def documents():
    return mixed_text(10_000_000)


@pytest.fixture(scope="module")
def trained(documents):
    return families(documents[:200], size=12_000)


def check_texts(model, documents, tmp_path):
    peer = Tokenizer.from_file(str(model / "tokenizer.json"))
    peer.encode_special_tokens = True
    examples = tokenize(model, [{"text": text} for text in documents], tmp_path)
    for text, example, expected in zip(documents, examples, peer.encode_batch_fast(documents), strict=True):
        assert example["input_ids"][:-1] == expected.ids, text


@pytest.mark.parametrize("name", REAL_MODELS)
def test_ids_of_real_tokenizers(name, documents, tmp_path):
    check_texts(download(name), documents, tmp_path)


@pytest.mark.parametrize("family", ["llama2", "mistral", "llama3", "qwen"])
def test_ids_of_other_pipelines(family, trained, documents, tmp_path):
    save(trained[family], tmp_path)
    check_texts(tmp_path, documents, tmp_path)


def check_chats(model, peer, turn_end, tmp_path):
    chats = [as_messages(chat) for chat in CHATS]
    examples = tokenize(model, [{"messages": messages} for messages in chats], tmp_path)
    for messages, example in zip(chats, examples, strict=True):
        assert example["input_ids"] == peer.apply_chat_template(messages, return_dict=False)
        runs = [list(run) for trained, run in groupby(example["labels"], lambda label: label != -100) if trained]
        answers = [message["content"] for message in messages if message["role"] == "assistant"]
        for run, answer in zip(runs, answers, strict=True):
            assert peer.convert_ids_to_tokens(run[-1]) == turn_end
            assert without_thought(peer.decode(run[:-1])) == without_thought(answer)


def without_thought(answer):
    return answer.split("</think>")[-1].strip()


def test_chats_of_a_real_model(tmp_path):
    model = download(REAL_MODELS[0])
    # AutoTokenizer would rebuild the pipeline as GPT-2's, without the Digits step of this model's tokenizer.json.
    check_chats(model, PreTrainedTokenizerFast.from_pretrained(model), "<|im_end|>", tmp_path)


@pytest.mark.parametrize(("template", "family", "turn_end"), TEMPLATES)
def test_chats_of_real_templates(template, family, turn_end, tmp_path):
    tokenizer = Tokenizer.from_file(str(FIXTURES / family / "tokenizer.json"))
    tokenizer.add_special_tokens([turn_end, "<|im_start|>", "<|start_header_id|>", "<|end_header_id|>"])
    save(tokenizer, tmp_path)
    source = distribution("trl").locate_file(f"trl/chat_templates/{template}.jinja")
    shutil.copy(source, tmp_path / "chat_template.jinja")
    check_chats(tmp_path, PreTrainedTokenizerFast.from_pretrained(tmp_path), turn_end, tmp_path)
