#!/usr/bin/env bash
# Checks and times the CUDA backend in under ten minutes, and prints one table.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

usage() {
    cat <<'END'
usage: bench/gpu_check.sh [STAGE...]

  build      compile into build/gpu, which can be copied to the machine with the GPU; CUDAARCHS says for which (90)
  tests      every op, and 50 training steps, against the CPU backend
  workloads  time and memory of `graft bench` on the GPU rows of workloads.tsv, with random weights
  lean       the same within small budgets of memory
  sizes      packed examples, and other models, lengths and ranks
  kernels    the benchmark of each kernel and layer
  sanitize   compute-sanitizer's memcheck and racecheck

With no stage it runs all but build, and that too if build/gpu is missing. What the ten minutes do not reach is marked
OUT OF TIME; run that stage by itself. ONLY may be a pattern of the workloads' names. Logs go to $OUT, or else
build/gpu-logs.
END
}

programs=build/gpu
logs=${OUT:-build/gpu-logs}
budget=570
rows=()
failed=0

stage_build() {
    local tree=build/gpu-tree
    cmake --preset test -B $tree -DGRAFT_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-90}" \
        -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DGRAFT_MARCH=x86-64-v3 --log-level=WARNING >/dev/null &&
        cmake --build $tree --target test_cuda graft graft_bench_cuda || exit 1
    rm -rf $programs && mkdir -p $programs/lib
    install -s $tree/{test_cuda,graft,graft_bench_cuda} $programs || exit 1
    # The other machine needs only its own C, C++ and NVIDIA libraries.
    ldd $programs/{graft,graft_bench_cuda} | awk '$2 == "=>" { print $3 }' | sort -u |
        grep -Ev '/lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|cublasLt|cudnn|nvrtc)\.so' | xargs cp -t $programs/lib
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
    for group in refusals dropout memory aligned catalogue training graph cudnn; do
        attempt tests "test $group" 60 $programs/test_cuda --test-case="$group*" || continue
        checks=$(awk '/assertions:/ { print $3 }' <<<"$output")
        if ((checks > 0)); then rows+=("test $group|passed|$checks checks"); else rows+=("test $group|NOT BUILT|"); fi
    done
}

json_number() { sed -n "s/.*\"$1\":\([0-9.e+-]*\).*/\1/p" <<<"$output"; }

# workload NAME TARGET ROW [FLAG[=VALUE]...]: times a row of workloads.tsv, with these flags added or replaced.
workload() {
    local name=$1 target=${2:+target $2} flag value arguments=()
    [[ $name =~ ${ONLY:-} ]] || return 1
    local -A flags=()
    while IFS='=' read -r flag value; do flags[$flag]=$value; done < <(
        awk -v row="$3" 'NR == 1 { split($0, names) } $1 == row { for (i = 2; i <= NF; ++i) print names[i] "=" $i }' \
            bench/workloads.tsv
        (($# == 3)) || printf '%s\n' "${@:4}")
    flags[model]=bench/models/${flags[model]}
    for flag in "${!flags[@]}"; do arguments+=("--$flag${flags[$flag]:+=${flags[$flag]}}"); done
    attempt workloads "$name" 75 $programs/graft bench --device cuda --json "${arguments[@]}" || return
    rows+=("$(LC_ALL=C printf '%s|%.1f ms, %.0f tokens/s, %.1f GiB (%.1f in all)|%s' "$name" "$(json_number step_ms)" \
        "$(json_number tokens_per_s)" "$(json_number peak_gib)" "$(json_number footprint_gib)" "$target")")
}

stage_workloads() {
    workload lora-135m "10 ms" lora-135m base=bf16
    workload qdora-7b "275 ms, 23 GiB" qdora-7b
    workload "qdora-7b as LoRA" "DoRA within 8% of this" qdora-7b method=lora
    workload "qdora-7b, toolkit attention" "" qdora-7b no-cudnn
    workload dora-7b "275 ms, 33 GiB" dora-7b
    workload qlora-8b "130 ms, 13.5 GiB" qlora-8b
    workload int8-8b "520 ms, 29 GiB" int8-8b memory=30.6GiB
    workload lora-7b "1080 ms, 76 GiB" lora-7b steps=3
}

stage_lean() {
    # The targets are the allocator's peaks, and --memory also covers the context and a margin.
    workload "qdora-7b in 8 GiB" "440 ms" qdora-7b memory=9GiB
    workload "qlora-8b in 7.5 GiB" "200 ms" qlora-8b memory=8.4GiB
    workload "int8-8b in 12.6 GiB" "680 ms" int8-8b memory=13.7GiB steps=3
    workload "lora-7b in 20.9 GiB" "1400 ms" lora-7b memory=22.3GiB steps=3
}

stage_sizes() {
    local size goal=
    workload 1b "" qlora-1b batch=4 seq=1024 &&
        goal=$(awk '{ printf "%.0f tokens/s", 0.9 * $1 }' <<<"$(json_number tokens_per_s)")
    workload "1b, packed" "$goal" qlora-1b batch=4 seq=1024 pack steps=21
    for size in 1 23 256; do workload "1b, rank $size" "" qlora-1b batch=4 seq=1024 rank=$size; done
    for size in 128 8192; do workload "1b, length $size" "" qlora-1b batch=$((8192 / size)) seq=$size; done
    workload "7b, length 32768" "" qdora-7b seq=32768 steps=1
    workload 14b "" qdora-7b model=llama-14b steps=3
}

stage_kernels() {
    attempt kernels kernels 120 $programs/graft_bench_cuda --benchmark_min_time=0.02 --benchmark_filter='/7b|model_step'
    mapfile -t -O ${#rows[@]} rows < <(
        awk '/^cuda\// { sub("/manual_time", "", $1); print $1 "|" $2 " " $3 "|" $NF }' <<<"$output")
}

stage_sanitize() {
    local tool
    for tool in memcheck racecheck; do
        attempt $tool $tool 90 compute-sanitizer --tool $tool --error-exitcode 1 --kernel-name kns=graft \
            $programs/test_cuda --test-case='aligned*,dropout*' && rows+=("$tool|clean|")
    done
}

stages=("$@")
if (($# == 0)); then
    [[ -d $programs ]] || stages=(build)
    stages+=(tests workloads lean sanitize sizes kernels)
fi
for stage in "${stages[@]}"; do declare -F "stage_$stage" >/dev/null || { usage >&2 && exit 2; }; done
[[ ${stages[0]} != build ]] || { stage_build && stages=("${stages[@]:1}"); }
((${#stages[@]})) || exit 0

# Where cuDNN came with PyTorch, it lies among Python's packages.
from_pip=$(python3 -c 'import glob, nvidia; print(*glob.glob(nvidia.__path__[0] + "/*/lib"), sep=":")' 2>/dev/null)
export LD_LIBRARY_PATH=$PWD/$programs/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}:/usr/local/cuda/lib64${from_pip:+:$from_pip}
mkdir -p "$logs" && rm -f "$logs"/{tests,workloads,kernels,memcheck,racecheck}.log
for stage in "${stages[@]}"; do "stage_$stage"; done

nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null
printf '%s\n' "${rows[@]}" | awk -F '|' '{ printf "%-36s %-56s %s\n", $1, $2, $3 }'
exit $failed
