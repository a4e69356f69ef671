#!/usr/bin/env bash
# Checks and times the CUDA backend in under ten minutes, and prints one table.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

usage() {
    cat <<'END'
usage: bench/gpu_check.sh [STAGE...]

  build      compile into build/gpu, which can be copied to the machine with the GPU; CUDAARCHS says for which (90)

These run when no stage is named, in this order:
  tests      every op, FP8, graphs and 50 training steps, against the CPU backend
  workloads  time and memory of `graft bench` on the GPU rows of workloads.tsv, with random weights
  fp8        three of those with --compute fp8
  lean       four of those within small budgets of memory
  accuracy   the error of bf16 gradients beside PEFT's, and an adapter's loss in PEFT
  parallel   two processes that share the GPU, and NCCL with one, against a lone process; needs the build's mpirun
  sanitize   compute-sanitizer's memcheck and racecheck

These run only by name:
  sizes      training on packed examples, and other models, lengths and ranks
  memory     1,000 steps, and the memory and time of LoRA beside full fine-tuning
  profile    the time of each kind of kernel in one step of the larger workloads
  kernels    the benchmark of each kernel and layer
  peer       generation and loading beside PEFT, by sweep.py; needs bitsandbytes and SmolLM2's tokenizer
  quality    held-out loss in FP8 against bf16; MODEL is a real model's folder, and E2E the E2E dev set's CSV

What ten minutes do not reach is marked OUT OF TIME; run that stage by itself. ONLY may be a pattern of the workloads'
names, and PYTHON one with PEFT. Logs go to $OUT, or else build/gpu-logs.
END
}

programs=build/gpu
python=${PYTHON:-python3}
logs=${OUT:-build/gpu-logs}
budget=570
rows=()
failed=0

libraries_of() { ldd "$@" | awk '$2 == "=>" { print $3 }'; }

sources_checksum() {
    find include kernels examples/cli tests/{cuda,ops} bench/{cuda,cases.hpp} -type f |
        LC_ALL=C sort | xargs cat | cksum
}

stage_build() {
    local tree=build/gpu-tree
    cmake --preset test -B $tree -DGRAFT_SANITIZE=OFF -DGRAFT_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-90}" \
        -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DGRAFT_MARCH=x86-64-v3 --log-level=WARNING >/dev/null &&
        cmake --build $tree --target test_cuda graft graft_bench_cuda graft_kernel_times || exit 1
    rm -rf $programs && mkdir -p $programs/lib
    install -s $tree/{test_cuda,graft,graft_bench_cuda,libgraft_kernel_times.so} $programs || exit 1
    sources_checksum >$programs/sources
    # The other machine needs only its own C, C++ and NVIDIA libraries.
    libraries_of $programs/{graft,graft_bench_cuda,libgraft_kernel_times.so} | sort -u |
        grep -Ev '/lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|cublasLt|cudnn|nvrtc|nccl)\.so' | xargs cp -t $programs/lib
    SECONDS=0
}

# attempt LOG NAME LIMIT COMMAND...: sets `output` to what it wrote, or adds a row that says why it failed.
attempt() {
    local log=$logs/$1.log name=$2 limit=$(($3 < budget - SECONDS ? $3 : budget - SECONDS)) status=124
    shift 3
    echo "== $name" | tee -a "$log" >&2
    output=
    if ((limit > 0)); then
        output=$(timeout -k 5 $limit "$@" 2>&1)
        status=$?
    fi
    echo "$output" >>"$log"
    ((status == 0)) && return
    failed=1
    case $status in
        77) rows+=("$name|SKIPPED|$output") ;;
        124 | 137) rows+=("$name|OUT OF TIME|") ;;
        *) rows+=("$name|FAILED|$( (grep -m 1 -E 'ERROR|Invalid|hazard' || tail -n 1 <<<"$output") <<<"$output" | cut -c 1-200)") ;;
    esac
    return 1
}

# Each group has a process of its own, since one bad access fails every later call.
stage_tests() {
    local group checks
    for group in refusals dropout memory aligned catalogue training cudnn graph fp8; do
        attempt tests "test $group" 60 $programs/test_cuda --test-case="$group*" || continue
        checks=$(awk '/assertions:/ { print $3 }' <<<"$output")
        if ((checks > 0)); then rows+=("test $group|passed|$checks checks"); else rows+=("test $group|NOT RUN|this build or GPU lacks it"); fi
    done
}

json_number() { sed -n "s/.*\"$1\":\([0-9.e+-]*\).*/\1/p" <<<"$output"; }

calculate() { LC_ALL=C awk "BEGIN { $1 }"; }

# judge NAME FIGURE TARGET CONDITION: adds a row that says whether the condition, in awk, holds.
judge() {
    local verdict=met
    calculate "exit !($4)" || verdict=MISSED failed=1
    rows+=("$1|$2|$verdict: $3")
}

# workload NAME MS GIB ROW [FLAG[=VALUE]...]: times a row of workloads.tsv against these targets, which may be -, and
# against its forecast peak. The flags are added or replaced, or removed by a value of -. It leaves the figures in `ms`,
# `tflops`, `gib` and `footprint`.
workload() {
    local name=$1 flag value planned=() timed=() figure forecast target=() condition=1
    [[ $name =~ ${ONLY:-} ]] || return 1
    local -A flags=()
    while IFS='=' read -r flag value; do flags[$flag]=$value; done < <(
        awk -v row="$4" 'NR == 1 { split($0, names) } $1 == row { for (i = 2; i <= NF; ++i) print names[i] "=" $i }' \
            bench/workloads.tsv
        (($# == 4)) || printf '%s\n' "${@:5}")
    flags[model]=bench/models/${flags[model]}
    for flag in "${!flags[@]}"; do
        [[ ${flags[$flag]} == - ]] && continue
        timed+=("--$flag${flags[$flag]:+=${flags[$flag]}}")
        [[ $flag == @(steps|no-graphs) ]] || planned+=("${timed[-1]}")
    done
    attempt workloads "$name, plan" 20 $programs/graft plan --device cuda --json "${planned[@]}" || return
    forecast=$(json_number peak_gib) value=$(json_number flops)
    attempt workloads "$name" 75 $programs/graft bench --device cuda --json "${timed[@]}" || return

    ms=$(json_number step_ms) gib=$(json_number peak_gib) footprint=$(json_number footprint_gib)
    tflops=$(calculate "print $value / $ms / 1e9")
    figure=$(LC_ALL=C printf '%.1f ms, %.0f TFLOP/s, %.2f GiB (%.2f in all)' "$ms" "$tflops" "$gib" "$footprint")
    [[ $2 == - ]] || target+=("$2 ms") condition+=" && $ms <= $2"
    [[ $3 == - ]] || target+=("$3 GiB") condition+=" && $gib <= $3"
    value=${flags[memory]:-}
    [[ -z $value ]] || target+=("($value in all)") condition+=" && $footprint <= ${value%GiB}"
    target+=("$(LC_ALL=C printf 'forecast %.2f' "$forecast")") condition+=" && ($gib / $forecast - 1) ^ 2 <= 0.03 ^ 2"
    judge "$name" "$figure" "${target[*]}" "$condition"
}

# ratio NAME A B BOUND: judges A / B by a bound such as "<= 1.08".
ratio() { judge "$1" "$(calculate "printf \"%.3f\", $2 / $3")" "$4" "$2 / $3 $4"; }

stage_workloads() {
    local dora
    workload lora-135m 10 - lora-135m base=bf16 steps=21
    workload "lora-135m, no graph" - - lora-135m base=bf16 steps=21 no-graphs
    workload qdora-7b 275 23 qdora-7b && dora=$ms &&
        workload "qdora-7b as LoRA" - - qdora-7b method=lora && ratio "DoRA's time over LoRA's" "$dora" "$ms" "<= 1.08"
    workload qlora-8b 130 13.5 qlora-8b
    workload lora-7b 1080 76 lora-7b steps=3
    workload dora-7b 275 33 dora-7b
    workload int8-8b 520 29 int8-8b memory=30.6GiB steps=3
    workload esm-8m 5 0.28 esm-8m steps=21
    workload esm-650m 55 4.8 esm-650m
    workload "qdora-7b, toolkit attention" - - qdora-7b no-cudnn steps=3
}

stage_fp8() {
    workload "qdora-7b in fp8" 220 - qdora-7b compute=fp8
    workload "qlora-8b in fp8" 102 - qlora-8b compute=fp8
    workload "lora-7b in fp8" 800 - lora-7b compute=fp8 steps=3
}

stage_lean() {
    # The targets are the allocator's peaks, and --memory also covers the context and a margin.
    workload "qdora-7b, lean" 440 8 qdora-7b memory=9GiB steps=3
    workload "qlora-8b, lean" 200 7.5 qlora-8b memory=8.4GiB
    workload "int8-8b, lean" 680 12.6 int8-8b memory=13.7GiB steps=3
    workload "lora-7b, lean" 1400 20.9 lora-7b memory=22.3GiB steps=3
}

stage_sizes() {
    local size usual one_b=(qlora-1b batch=4 seq=1024)
    accuracy packing --shape llama3-1b
    workload 1b - - "${one_b[@]}" && usual=$tflops || return
    # A cliff is a rate of work below half that of the usual size.
    no_cliff() { workload "$1" - - "${@:2}" && ratio "  its rate over 1b's" "$tflops" "$usual" ">= 0.5"; }
    for size in 1 23 256; do no_cliff "1b, rank $size" "${one_b[@]}" rank=$size; done
    for size in 128 8192; do no_cliff "1b, length $size" qlora-1b batch=$((8192 / size)) seq=$size; done
    no_cliff "7b, length 32768" qdora-7b seq=32768 steps=1
    no_cliff 14b qdora-7b model=llama-14b steps=3
}

stage_memory() {
    local first model no_adapter=(base=- rank=- alpha=- dropout=- targets=-) one_b=(qlora-1b batch=4 seq=1024)
    workload "esm-8m, 20 steps" - - esm-8m steps=20 && first=$footprint &&
        workload "esm-8m, 1000 steps" - - esm-8m steps=1000 &&
        ratio "  its memory over 20's" "$footprint" "$first" "<= 1.01"
    grows() { ratio "  its peak over the last" "$gib" "$first" "> 1" && first=$gib; }
    for model in esm-8m esm-650m; do
        workload "$model, nf4" - - $model && first=$gib &&
            workload "$model, bf16" - - $model base=bf16 && grows &&
            workload "$model, full" - - $model "${no_adapter[@]}" method=full && grows
    done
    workload "esm-650m, last block" - - esm-650m "${no_adapter[@]}" method=none train-modules=esm.encoder.layer.32 &&
        first=$(calculate "print 1.25 * $footprint") &&
        workload "esm-650m, in 1.25 times that" - - esm-650m base=- "memory=${first}GiB"
    workload "1b, bf16" - - "${one_b[@]}" base=bf16 && first=$ms &&
        workload "1b, full" - - "${one_b[@]}" "${no_adapter[@]}" method=full &&
        ratio "  its time over LoRA's" "$ms" "$first" ">= 1.35"
}

# accuracy CHECK [FLAG...]: a check that misses its target has still printed its figures.
accuracy() {
    attempt accuracy "$1" 180 "$python" bench/gpu_accuracy.py $programs/graft "$@" ${MODEL:+--model "$MODEL"}
    mapfile -t -O ${#rows[@]} rows < <(grep '|target ' <<<"$output")
}

stage_accuracy() {
    accuracy gradients
    accuracy adapter
}

stage_quality() { accuracy quality ${E2E:+--e2e "$E2E"}; }

stage_parallel() {
    local loss norm own_mpi launch job=($programs/graft bench --model bench/models/smollm2-135m --device cuda --compute f32 --json
        --batch 4 --seq 256 --dropout 0.1 --steps 2)
    command -v mpirun >/dev/null || { rows+=("parallel|SKIPPED|there is no mpirun") && failed=1 && return; }
    # MPI's libraries must be this machine's, to match its launcher and plug-ins.
    own_mpi=$(LD_LIBRARY_PATH=$machine_path libraries_of "$(command -v mpirun)" | xargs dirname | paste -sd :)
    launch=(env "LD_LIBRARY_PATH=$own_mpi:$LD_LIBRARY_PATH" mpirun --allow-run-as-root --oversubscribe)
    agrees() {
        local own=("$(json_number loss)" "$(json_number grad_norm)")
        judge "$1" "loss ${own[0]}, norm ${own[1]}" "those of a lone process, within 1e-4" \
            "(${own[0]} / $loss - 1) ^ 2 < 1e-8 && (${own[1]} / $norm - 1) ^ 2 < 1e-8"
    }
    attempt parallel "a lone process" 40 "${job[@]}" || return
    loss=$(json_number loss) norm=$(json_number grad_norm)
    attempt parallel "two processes" 40 "${launch[@]}" -n 2 "${job[@]}" --devices 0,0 && agrees "two processes"
    NCCL_DEBUG=INFO attempt parallel NCCL 40 "${launch[@]}" -n 1 "${job[@]}" || return
    if grep -q 'Init COMPLETE' <<<"$output"; then agrees NCCL; else judge NCCL "" "NCCL's log shows it start" 0; fi
}

stage_peer() {
    attempt peer peer 300 "$python" bench/sweep.py --device cuda --graft $programs/graft \
        'generate/command/*dora' 'load/command/*'
    mapfile -t -O ${#rows[@]} rows < <(
        awk -F ' *[|] *' '/^[|] `/ { print $2 "|" $3 ", PEFT " $5 ": " $6 "|target " ($2 ~ /generate/ ? 3 : 1) }' \
            <<<"$output")
}

stage_kernels() {
    attempt kernels kernels 120 $programs/graft_bench_cuda --benchmark_min_time=0.02 --benchmark_filter='/7b|model_step'
    mapfile -t -O ${#rows[@]} rows < <(
        awk '/^cuda\// { sub("/manual_time", "", $1); print $1 "|" $2 " " $3 "|" $NF }' <<<"$output")
}

stage_profile() {
    local name
    for name in qdora-7b qlora-8b lora-7b; do
        CUDA_INJECTION64_PATH=$PWD/$programs/libgraft_kernel_times.so workload "$name, traced" - - $name steps=2 ||
            continue
        grep -q '^kernel time|' <<<"$output" || judge "$name's kernels" "" "CUPTI reports them" 0
        mapfile -t -O ${#rows[@]} rows < <(sed -n 's/^kernel time|/  /p' <<<"$output")
    done
}

# sanitize TOOL CASES: the summary decides, since a warning need not change the exit status.
sanitize() {
    attempt "$1" "$1" 150 compute-sanitizer --tool "$1" --error-exitcode 1 --kernel-name kns=graft \
        $programs/test_cuda --test-case="$2" || return
    judge "$1" "$(grep -o 'SUMMARY: .*' <<<"$output")" "none" "$(grep -c 'SUMMARY: 0 ' <<<"$output")"
}

stage_sanitize() {
    local cases='aligned*,dropout*,fp8: a frozen*,fp8: a kernel*'
    sanitize memcheck "$cases,catalogue*"
    sanitize racecheck "$cases"
}

stages=("$@")
if (($# == 0)); then
    [[ -d $programs ]] || stages=(build)
    stages+=(tests workloads fp8 lean accuracy parallel sanitize)
fi
for stage in "${stages[@]}"; do declare -F "stage_$stage" >/dev/null || { usage >&2 && exit 2; }; done
[[ ${stages[0]} != build ]] || { stage_build && stages=("${stages[@]:1}"); }
((${#stages[@]})) || exit 0

# Where cuDNN came with PyTorch, it lies among Python's packages.
from_pip=$($python -c 'import glob, nvidia; print(*glob.glob(nvidia.__path__[0] + "/*/lib"), sep=":")' 2>/dev/null)
machine_path=${LD_LIBRARY_PATH:-}
export LD_LIBRARY_PATH=$PWD/$programs/lib${machine_path:+:$machine_path}:/usr/local/cuda/lib64${from_pip:+:$from_pip}
mkdir -p "$logs" && rm -f "$logs"/{tests,workloads,accuracy,parallel,kernels,peer,memcheck,racecheck}.log
[[ $(sources_checksum) == "$(cat $programs/sources)" ]] || judge "$programs" "is of other sources" "build it again" 0
for stage in "${stages[@]}"; do "stage_$stage"; done

nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null
printf '%s\n' "${rows[@]}" | awk -F '|' '{ printf "%-36s %-60s %s\n", $1, $2, $3 }'
exit $failed
