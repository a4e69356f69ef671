#!/usr/bin/env bash
# Checks and times the CUDA backend in under ten minutes, and prints one table.
set -uo pipefail
cd "$(dirname "$0")/.."

usage() {
    cat <<'END'
usage: bench/gpu_check.sh [STAGE...]

  build      compile into build/gpu, which can be copied to the machine with the GPU; CUDAARCHS says for which (90)
  tests      every op, and 50 training steps, against the CPU backend
  workloads  time and memory of `graft bench` on 7B-sized random weights; ONLY may be a pattern of their names
  kernels    the benchmark of each kernel and layer
  sanitize   compute-sanitizer's memcheck and racecheck

With no stage it runs all but build, and that too if build/gpu is missing. Logs go to $OUT, or else build/gpu-logs.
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

# workload NAME TARGET_MS TARGET_GIB MODEL FLAG...
workload() {
    local name=$1 target="target $2 ms, $3 GiB" model=$4
    [[ $2 != - ]] || target=
    shift 4
    [[ $name =~ ${ONLY:-} ]] || return 0
    attempt workloads "$name" 75 $programs/graft bench --device cuda --json --model "bench/cuda/models/$model" "$@" || return
    rows+=("$(LC_ALL=C printf '%s|%.1f ms, %.1f GiB|%s' "$name" "$(json_number step_ms)" "$(json_number peak_gib)" "$target")")
}

stage_workloads() {
    local long=(mistral-7b --rank 64 --alpha 16 --batch 1 --seq 4096)
    local all=q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj
    workload lora-135m 10 any smollm2-135m --rank 16 --alpha 32 --batch 2 --seq 256
    workload qdora-7b 275 23 "${long[@]}" --base nf4 --method dora
    workload "qdora-7b as LoRA" - - "${long[@]}" --base nf4
    workload "qdora-7b, toolkit attention" - - "${long[@]}" --base nf4 --method dora --no-cudnn
    workload dora-7b 275 33 "${long[@]}" --method dora --dropout 0.1 --targets $all,lm_head
    workload qlora-8b 130 13.5 llama3-8b --base nf4 --rank 8 --alpha 32 --dropout 0.05 --batch 4 --seq 512
    workload lora-7b 1080 76 llama2-7b --rank 4 --alpha 16 --dropout 0.05 --targets q_proj,k_proj,v_proj,o_proj \
        --batch 10 --seq 2048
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
    stages+=(tests workloads kernels sanitize)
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
printf '%s\n' "${rows[@]}" | awk -F '|' '{ printf "%-36s %-22s %s\n", $1, $2, $3 }'
exit $failed
