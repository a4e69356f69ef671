"""Trains the tiny tokenizers of tests/fixtures/text, and records what `tokenizers` and transformers make of them.

The chat templates and expressions.txt are inputs. Everything else in that folder is written by this script.
"""

import json
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, BertTokenizer, PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import render_jinja_template

FIXTURES = Path(__file__).parents[1] / "fixtures" / "text"

CORPUS = [
    "The quick brown fox doesn't jump over the lazy dog; it's 2024 and they've 1234567 other things to do.",
    "def add(a, b):\n    return a + b\n\n\nprint(add(12, 345))  # the answer\n\n",
    "user assistant system: the question and the answer, then another question and another answer.\n\n",
    "Café naïve résumé. Привет, мир! 你好，世界。こんにちは 🙂🙂",
] * 4

TEXTS = [
    *CORPUS[:4],
    *["", " ", "  the  ", "\n", "a\r\n\r\n b\t\n", "aaaaaaa", "I'LL we'Re 'ſ", "x\x00y", "▁the ▁", "<0x41>"],
    *["e\u0301 \u1100\u1161\u11a8 \uac00\u11a7 a\u0301\u0323 \u212b ﬁ", "1½ ٣٤٥ 007", "👩‍👩‍👧 🇯🇵 \U0010ffff"],
    *["a \u180e\u180e b\u0085\u00a0 c\x1c\u2028 d", "<s>the</s> the <s> <|end|><|done|>x<|done", "<think>a</think>"],
    *["a  <left> b <right>  c", "word sword word_ word. éword", "<fi> <ﬁ> <a><a><b>", "whole wholes -a--b-"],
]

WORD_PIECE_TEXTS = [
    *TEXTS,
    *["[CLS] a[MASK]b [sep]", "İstanbul ΟΔΟΣ ẞ Ǆ CAFÉ", "$1+2^`a`|~ «the» ¿a? a—b €5", "a\u200b\ufffd\ue000b"],
    *["a" * 100, "a" * 101, "é" * 100, "the𠀀the\U0002b820", "thez ##s", "the dog , the fox . do not ' s"],
]
PROTEINS = ["MKTAYIAKQR", "", "MK TA\nY", "MKjjJ1 2TA", "A<mask>G <eos><null_1>-.", "<ma A\x1cé\x1fj"]
ESM_TOKENS = ["<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWCXBUZO.-", "<null_1>", "<mask>"]

CHATS = [
    [("user", "the question"), ("assistant", "the answer")],
    [("system", "Be kind."), ("user", " 你好\n"), ("assistant", " 1 🙂 "), ("user", "and?"), ("assistant", "\nok")],
    [("user", "a"), ("assistant", "<think>\nb\n</think>\n\nc"), ("user", ""), ("assistant", "<think>d</think>e")],
]


def words(digits: str) -> pre_tokenizers.PreTokenizer:
    """The splitting of Llama 3 and Qwen, which differ only in how they take digits."""
    pattern = (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


def start_with(tokenizer: Tokenizer, token: str) -> processors.PostProcessor:
    return processors.TemplateProcessing(single=f"{token} $A", special_tokens=[(token, tokenizer.token_to_id(token))])


def byte_level(
    pre_tokenizer: pre_tokenizers.PreTokenizer, corpus: list[str], size: int, ignore_merges: bool = False
) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    return tokenizer


def sentencepiece(corpus: list[str], size: int, byte_fallback: bool = True) -> Tokenizer:
    """A model in the manner of Llama 2, without the stages that come before it."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=reserved, show_progress=False)
    trained.train_from_iterator(corpus, trainer)
    merges = [tuple(pair) for pair in json.loads(trained.to_str())["model"]["merges"]]
    model = models.BPE(trained.get_vocab(), merges, unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback)
    tokenizer = Tokenizer(model)
    tokenizer.add_special_tokens(reserved[:3])
    tokenizer.post_processor = start_with(tokenizer, "<s>")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def families(corpus: list[str], size: int) -> dict[str, Tokenizer]:
    """A tokenizer with each family's pipeline, and two with the options that no family uses."""
    gpt2 = byte_level(pre_tokenizers.ByteLevel(add_prefix_space=False), corpus, size)
    gpt2.add_special_tokens([AddedToken("<|end|>", normalized=True)])

    digits = pre_tokenizers.Digits(individual_digits=True)
    smollm2 = byte_level(pre_tokenizers.Sequence([digits, gpt2.pre_tokenizer]), corpus, size)
    smollm2.add_special_tokens(["<|end|>"])

    llama3 = byte_level(words(r"\p{N}{1,3}"), corpus, size, ignore_merges=True)
    contents = json.loads(llama3.to_str())
    contents["model"]["vocab"]["whole"] = llama3.get_vocab_size()  # No merge leads to it.
    llama3 = Tokenizer.from_str(json.dumps(contents))
    llama3.add_special_tokens(["<s>", "<|end|>", "<|role|>", "<|/role|>", "<|done|>"])
    llama3.post_processor = processors.Sequence([processors.ByteLevel(), start_with(llama3, "<s>")])

    qwen = byte_level(words(r"\p{N}"), corpus, size)
    qwen.normalizer = normalizers.NFC()
    qwen.add_special_tokens(["<|end|>", "<|open|>", "<|done|>"])
    qwen.add_tokens([AddedToken(token, normalized=False) for token in ("<think>", "</think>")])

    llama2 = sentencepiece(corpus, size)
    llama2.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])

    mistral = sentencepiece(corpus, size)
    mistral.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)

    flags = sentencepiece(corpus, size, byte_fallback=False)
    flags.normalizer = normalizers.NFKC()
    flags.pre_tokenizer = pre_tokenizers.Metaspace()
    flags.decoder = decoders.Metaspace()
    flags.add_tokens([AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True, normalized=False)])
    flags.add_tokens([AddedToken("word", single_word=True), "<fi>", "<a>", "<a><b>"])

    splits = [
        pre_tokenizers.Split("\t", "removed"),
        pre_tokenizers.Split("-", "merged_with_previous"),
        pre_tokenizers.Split(Regex("[.,]"), "merged_with_next"),
        pre_tokenizers.Split(Regex(r"\S"), "contiguous", invert=True),
        pre_tokenizers.Digits(individual_digits=False),
        pre_tokenizers.ByteLevel(add_prefix_space=True),
    ]
    cuts = byte_level(pre_tokenizers.Sequence(splits), corpus, size)
    cuts.normalizer = normalizers.Sequence([normalizers.NFD(), normalizers.Replace(Regex(r"\n+"), "\n")])

    return {
        **{"gpt2": gpt2, "smollm2": smollm2, "llama2": llama2, "mistral": mistral},
        **{"llama3": llama3, "qwen": qwen, "flags": flags, "cuts": cuts},
    }


def as_messages(chat: list[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"role": role, "content": content} for role, content in chat]


def write_lines(path: Path, rows: list[dict[str, Any]]) -> None:
    lines = ",\n".join(json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in rows)
    path.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def save(tokenizer: Tokenizer, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    candidates = [("bos_token", "<s>"), ("eos_token", "</s>"), ("eos_token", "<|end|>"), ("pad_token", "<|end|>")]
    config = {name: token for name, token in candidates if tokenizer.token_to_id(token) is not None}
    (folder / "tokenizer_config.json").write_text(json.dumps(config) + "\n", encoding="utf-8")


def record_texts(tokenizer: Tokenizer, folder: Path, texts: list[str]) -> None:
    rows = []
    for text in texts:
        tokenizer.encode_special_tokens = False
        ids = tokenizer.encode(text).ids
        row = {"text": text, "ids": ids, "decoded": tokenizer.decode(ids, skip_special_tokens=False)}
        tokenizer.encode_special_tokens = True
        if (literal := tokenizer.encode(text).ids) != ids:
            row["literal_ids"] = literal
        rows.append(row)
    write_lines(folder / "texts.json", rows)


def word_pieces() -> list[str]:
    """Letters in either case but for z, as a first and a later piece, and a few longer pieces."""
    letters = sorted(set("".join(CORPUS).lower() + "".join(CORPUS) + "οδσςß\u0307") - set(" \nz"))
    longer = ["the", "The", "##the", "an", "answer", "##swer", "aa", "##aaa", "caf", "quest", "##ion"]
    return ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters), *longer]


def record_vocabulary(name: str, tokens: list[str], config: dict[str, Any], texts: list[str]) -> None:
    """A folder with a lone vocab.txt."""
    folder = FIXTURES / name
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(config) + "\n", encoding="utf-8")
    peer = AutoTokenizer.from_pretrained(folder)
    write_lines(folder / "texts.json", [{"text": text, "ids": peer.encode(text)} for text in texts])


def record_encoders() -> None:
    record_vocabulary("esm", ESM_TOKENS, {"tokenizer_class": "EsmTokenizer"}, PROTEINS)
    bert = {"tokenizer_class": "BertTokenizer"}
    cased = {**bert, "do_lower_case": False, "tokenize_chinese_chars": False}
    record_vocabulary("bert_cased", word_pieces(), cased, WORD_PIECE_TEXTS)
    record_vocabulary("bert_accents", word_pieces(), {**bert, "strip_accents": False}, WORD_PIECE_TEXTS)
    vocabulary = {token: index for index, token in enumerate(word_pieces())}
    uncased = BertTokenizer(vocabulary).backend_tokenizer
    save(uncased, FIXTURES / "bert")
    record_texts(uncased, FIXTURES / "bert", WORD_PIECE_TEXTS)


def record_chats(folder: Path) -> None:
    peer = PreTrainedTokenizerFast.from_pretrained(folder)
    rows = []
    for messages in map(as_messages, CHATS):
        ids = peer.apply_chat_template(messages, return_dict=False)
        prompt_ids = peer.apply_chat_template(messages[:-1], add_generation_prompt=True, return_dict=False)
        rows.append({"messages": messages, "ids": ids, "prompt_ids": prompt_ids})
    write_lines(folder / "chats.json", rows)


def record_expressions() -> None:
    """Each line is a template, in which ⏎, ␍ and ⇥ stand for a newline, a carriage return and a tab."""
    rows = []
    for line in (FIXTURES / "expressions.txt").read_text(encoding="utf-8").splitlines():
        source = line.translate(str.maketrans("⏎␍⇥", "\n\r\t"))
        outputs, _ = render_jinja_template([as_messages(CHATS[0])], chat_template=source)
        rows.append({"source": source, "output": outputs[0]})
    write_lines(FIXTURES / "expressions.json", rows)


def main() -> None:
    for name, tokenizer in families(CORPUS, size=400).items():
        folder = FIXTURES / name
        save(tokenizer, folder)
        record_texts(tokenizer, folder, TEXTS)
        if (folder / "chat_template.jinja").exists():
            record_chats(folder)
    record_encoders()
    record_expressions()


if __name__ == "__main__":
    main()
