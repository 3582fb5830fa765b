#!/usr/bin/env bash
# Trains as several processes of one job on this machine, over loopback.
#
#   launch/processes.sh [--dry-run] [--processes=2] [--devices=N] ARGUMENTS OF JAXMER
#
# The processes share out the GPUs. With --devices, each simulates that many CPU devices instead.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
source "$(dirname "$0")/options.sh"
processes=2 devices=
read_options "processes devices" "$@"
[[ $processes =~ ^[1-9][0-9]*$ && $devices =~ ^([1-9][0-9]*)?$ ]] ||
  fail "--processes and --devices must be whole numbers above 0"

port=PORT
if [[ -z $dry_run ]]; then
  prepare "$([[ -n $devices ]] || gpu_extra)"
  port=$("$venv/bin/python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
fi
set -m # Each worker gets its own process group, and so each Ctrl-C once, from here.
workers=()
for ((index = 0; index < processes; index++)); do
  own=$([[ -n $devices ]] || share_of_gpus "$index" "$processes")
  command=(env "JAXMER_COORDINATOR=127.0.0.1:$port" "JAXMER_PROCESSES=$processes" "JAXMER_PROCESS=$index"
    ${devices:+JAX_PLATFORMS=cpu "JAX_NUM_CPU_DEVICES=$devices"} ${own:+"JAX_LOCAL_DEVICE_IDS=$own"}
    "$venv/bin/python" -m jaxmer.main ${rest[@]+"${rest[@]}"})
  if [[ -n $dry_run ]]; then
    run "${command[@]}"
  else
    "${command[@]}" </dev/null &
    workers+=($!)
  fi
done
[[ -z $dry_run ]] || exit 0
set +m

trap 'kill -TERM "${workers[@]}" 2>/dev/null || true' INT TERM HUP
result=0
for worker in "${workers[@]}"; do
  while true; do # A signal ends `wait` early, while the worker is still saving.
    status=0
    wait "$worker" || status=$?
    kill -0 "$worker" 2>/dev/null || break
  done
  ((result)) || result=$status
done
exit "$result"
