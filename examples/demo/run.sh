#!/usr/bin/env bash
# Teaches a small model to answer as a cat would, with DoRA on an NF4 base, and shows it before and after.
# ./dev demo runs this from the repository's root, with GRAFT naming the command. The data is model-written.
set -euo pipefail

graft=${GRAFT:?name the graft command, or run ./dev demo}
data=examples/demo
out=build/demo
model=HuggingFaceTB/SmolLM2-135M-Instruct
recipe=(--epochs 3 --lr 1e-3)

heading() { printf '\n== %s\n' "$*"; }

show() {
    printf 'held-out '
    "$graft" eval "$@" --data "$data/cat_held_out.jsonl"
    # The adapter is trained on none of these.
    for question in 'What is the capital of Italy?' 'What do bees make?' 'What is a ladder for?'; do
        printf '\n> %s\n' "$question"
        "$graft" generate "$@" --prompt "$question" --max-tokens "$max_tokens"
    done
}

rm -rf "$out/adapter" "$out/tiny"
max_tokens=40

heading "Fetching $model"
if ! "$graft" generate --model "$model" --prompt Hello --max-tokens 8 --json >/dev/null; then
    heading "The model could not be had from the hub, so a tiny one is pretrained here in its place"
    cmake --build "$(dirname "$graft")" --target demo_pretrain >&2
    model=$out/tiny
    "$(dirname "$graft")/demo_pretrain" "$data/plain.jsonl" "$model"
    recipe=(--epochs 10 --lr 1e-3 --threads 1)
    max_tokens=120 # its tokens are bytes
fi

heading Before
show --model "$model" --base nf4

heading Training
"$graft" train --model "$model" --base nf4 --method dora --data "$data/cat_train.jsonl" --out "$out/adapter" \
    --batch 4 "${recipe[@]}"

heading After
show --model "$model" --base nf4 --adapter "$out/adapter"

heading "Ask it something yourself"
echo "$graft generate --adapter $out/adapter --prompt 'Why is the sea salty?'"
