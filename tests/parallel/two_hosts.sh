#!/usr/bin/env bash
# Trains on two hosts, kills one mid-run, and resumes. The hosts are network namespaces that this script makes, joined
# to each other and to nothing else. It needs root, iproute2 and Open MPI 4, and is no part of ./dev test.
# Usage: tests/parallel/two_hosts.sh path/to/graft
set -euo pipefail

graft=$(realpath "$1")
model=$(realpath "$(dirname "$0")/../fixtures/peer/llama")
work=$(mktemp -d)
hosts=("graft-$$-a" "graft-$$-b")
addresses=(10.213.0.1 10.213.0.2)
steps=1500

fail() { echo "two_hosts: $*" >&2 && exit 1; }
kill_host() { ip netns pids "$1" | xargs -r kill -KILL 2>/dev/null || true; }
clean_up() {
    for host in "${made[@]}"; do kill_host "$host" && ip netns delete "$host"; done
    rm -rf "$work"
}
made=()
trap clean_up EXIT
cd "$work"

for host in "${hosts[@]}"; do ip netns add "$host" && made+=("$host"); done
ip link add wire netns "${hosts[0]}" type veth peer name wire netns "${hosts[1]}"
for i in 0 1; do
    ip -n "${hosts[i]}" address add "${addresses[i]}/24" dev wire
    ip -n "${hosts[i]}" link set wire up
    ip -n "${hosts[i]}" link set lo up
done

# In place of ssh. With a name of its own, MPI takes the second host for another machine.
cat >enter <<END
#!/bin/sh
shift
exec ip netns exec ${hosts[1]} unshare --uts sh -c "hostname ${hosts[1]}; \$*"
END
chmod +x enter

for i in $(seq 40); do echo "{\"input_ids\": [$(seq -s, $((i % 7 + 1)) $((i % 13 + 20)))]}"; done >data.jsonl
train=("$graft" train --model "$model" --data data.jsonl --device cpu --threads 1 --steps "$steps" --dropout 0.1
    --lr 1e-4 --save-every 50 --json)
on_both() {
    ip netns exec "${hosts[0]}" timeout 100 mpirun --allow-run-as-root --bind-to none \
        --host "${addresses[0]},${addresses[1]}" --mca plm_rsh_agent "$work/enter" --mca plm_rsh_no_tree_spawn 1 \
        --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire \
        "${train[@]}" "$@" </dev/null
}
last_loss() { grep -o '"loss":[^,]*' "$1" | cut -d: -f2; }
bytes_sent() { ip netns exec "${hosts[1]}" cat /sys/class/net/wire/statistics/tx_bytes; }

on_both --out both >killed.json 2>killed.log &
run=$!
until (($(wc -l 2>/dev/null <both/metrics.jsonl || echo 0) > 120)); do
    kill -0 "$run" 2>/dev/null || fail "the run ended early: $(cat killed.log)"
    sleep 0.02
done
killed_at=$(date +%s%3N)
kill_host "${hosts[1]}"
status=0
wait "$run" || status=$?
((status != 0 && status != 124)) || fail "the first host ended with status $status"
[[ -z $(ip netns pids "${hosts[0]}") ]] || fail "processes are left on the first host"
echo "the first host stopped $(($(date +%s%3N) - killed_at)) ms after the second was killed, saying:"
tail -n +5 killed.log

on_both --out both --resume >both.json 2>resumed.log || fail "could not resume: $(cat resumed.log)"
grep 'resuming after step' resumed.log || fail "the run began again"
"${train[@]}" --out alone >alone.json 2>/dev/null
echo "last loss: $(last_loss both.json) on two hosts, $(last_loss alone.json) alone; the second sent $(bytes_sent) bytes"
awk -v a="$(last_loss both.json)" -v b="$(last_loss alone.json)" 'BEGIN { exit !(a > 0 && (a - b) ^ 2 < 1e-6) }' ||
    fail "the losses differ"
echo "1 passed, 0 failed"
