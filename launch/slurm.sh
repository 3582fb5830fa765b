#!/usr/bin/env bash
# Runs jaxmer under Slurm. Submit it from the checkout, or run it inside an allocation. The checkout,
# the workdir and the data must be on a file system that all nodes see.
#
#   sbatch --nodes=4 --gpus-per-node=4 --cpus-per-task=16 launch/slurm.sh --config=configs/audio.py:panda4q,pod
#   sbatch --array=0-7 --cpus-per-task=4 launch/slurm.sh sweep --config=configs/lyrics.py --grid=... --workdir=W
#   sbatch --array=0-7 --cpus-per-task=4 launch/slurm.sh predict music/ --out=results
#
# Training has one process for each task. In an array, each job of sweep or predict does one shard.
# Shortly before its time limit, a job is stopped and queued again.
#
# Options: --margin=180   the seconds before the time limit at which to stop
#          --tries=20     the most times that the job may start
#          --shards=N     the number of shards, if the array lists only some, as in --array=2,5
#          --extras=cuda  the extras to install; by default, what the first node's GPUs need
#          --port=N --poll=60 (seconds between looks at the time limit) --dry-run
#
#SBATCH --job-name=jaxmer
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
here=$(dirname "$0")
[[ -f $here/slurm_task.sh ]] || here=$PWD/launch # sbatch runs a copy of this file.
[[ -f $here/slurm_task.sh ]] || { echo "error: run sbatch from jaxmer's checkout" >&2 && exit 1; }
source "$here/environment.sh"
source "$here/options.sh"
margin=180 tries=20 shards= extras=auto port=$((20000 + ${SLURM_JOB_ID:-0} % 10000)) poll=60
read_options "margin tries shards extras port poll" "$@"
for number in "$margin" "$tries" "${shards:-1}" "$port" "$poll"; do
  [[ $number =~ ^[1-9][0-9]*$ ]] ||
    fail "--margin, --tries, --shards, --port and --poll must be whole numbers above 0"
done
[[ -n ${SLURM_JOB_ID:-} || -n $dry_run ]] || fail "no Slurm allocation; see --help"

# One job of an array has the array's own number, by which a command would reach them all.
job=${SLURM_ARRAY_TASK_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
job=${job:-${SLURM_JOB_ID:-}}

add_shard() {
  local index=$SLURM_ARRAY_TASK_ID first=$SLURM_ARRAY_TASK_MIN last=$SLURM_ARRAY_TASK_MAX
  if [[ -z $shards ]]; then
    shards=$SLURM_ARRAY_TASK_COUNT
    ((first <= 1 && last - first + 1 == shards)) ||
      fail "the array is not 0-N or 1-N, so give the whole number of shards as --shards=N"
  fi
  ((index <= shards)) || fail "there is no shard $index of $shards"
  rest+=("--shard=$((index % shards))/$shards")
}

# Prints nothing if the job has no limit, or Slurm does not answer.
seconds_left() {
  { squeue --noheader "--jobs=$job" --format=%L || true; } | awk -F '[-:]' '/^[0-9]/ {
    print $NF + 60 * $(NF - 1) + (NF > 2 ? 3600 * $(NF - 2) : 0) + (NF > 3 ? 86400 * $1 : 0) }'
}

# Sends the tasks SIGTERM once the limit is near. A short job gets at least half of its time.
watch_the_limit() {
  local left
  left=$(seconds_left)
  [[ -z $left ]] || ((margin < left / 2)) || margin=$((left / 2))
  while [[ -z $left ]] || ((left > margin)); do
    sleep $((${left:-0} > margin && left - margin < poll ? left - margin : poll)) >&- 2>&-
    left=$(seconds_left)
  done
  echo "The time limit is $left seconds away. Stopping." >&2
  scancel --signal=TERM "$job"
}

# A cancelled or preempted job also gets SIGTERM, but by then it no longer counts as running.
queue_again() {
  [[ $(squeue --noheader "--jobs=$job" --format=%T) == RUNNING ]] || return 0
  ((${SLURM_RESTART_COUNT:-0} + 1 < tries)) ||
    fail "the job has started $tries times and is not done. The same command goes on"
  echo "Queueing job $job again." >&2
  scontrol requeue "$job" ||
    fail "Slurm only queues a job again if it came from sbatch --requeue. The same command goes on"
}

# Blocks put task 0, which serves as the coordinator, on the first node. A task that fails ends the
# others by itself; were Slurm to end them, their SIGTERM would look like the time limit.
step=(srun --distribution=block --kill-on-bad-exit=0)
# From Slurm 22.05, srun no longer inherits this from sbatch.
[[ -z ${SLURM_CPUS_PER_TASK:-} ]] || step+=("--cpus-per-task=$SLURM_CPUS_PER_TASK")
[[ ${rest[0]:--} =~ ^(-.*|train|sweep)$ ]] || step+=(--nodes=1 --ntasks=1)
if [[ -n ${SLURM_ARRAY_TASK_ID:-} && ${rest[0]:-} =~ ^(sweep|predict)$ ]]; then
  [[ " ${rest[*]} " == *" --shard"[=\ ]* ]] || add_shard
fi

nodes=FIRST_NODE
[[ -z ${SLURM_JOB_NODELIST:-} ]] || nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
step+=("$root/launch/slurm_task.sh" "${nodes%%$'\n'*}:$port"
  "$venv/bin/python" -m jaxmer.main ${rest[@]+"${rest[@]}"})
[[ -z $dry_run ]] || { run "${step[@]}" && exit; }

[[ $extras != auto ]] || extras=$(gpu_extra)
prepare "$extras"
watch_the_limit &
watcher=$! status=0
"${step[@]}" || status=$?
kill "$watcher" 2>/dev/null || true
# Stopped by the watcher, which has then ended well, or by the SIGTERM of sbatch --signal.
if ((status != 0)) && { wait "$watcher" || ((status == 143)); }; then
  queue_again
fi
exit "$status"
