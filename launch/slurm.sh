#!/usr/bin/env bash
# Trains with one process for each task of a Slurm allocation. The checkout, the workdir and the
# data must be on a file system that all nodes see. Run it inside salloc, or give it to sbatch:
#
#   sbatch --nodes=4 --ntasks-per-node=1 --gpus-per-node=4 --requeue --signal=TERM@120 \
#     --wrap='launch/slurm.sh --extras=cuda --config=configs/audio.py:panda4q,pod'
#
#   launch/slurm.sh [--dry-run] [--extras=cuda] [--port=N] ARGUMENTS OF JAXMER
set -euo pipefail
source "$(dirname "$0")/environment.sh"
source "$(dirname "$0")/options.sh"
extras= port=$((20000 + ${SLURM_JOB_ID:-0} % 10000))
read_options "extras port" "$@"

if [[ -n ${SLURM_JOB_NODELIST:-} ]]; then
  nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
else
  [[ -n $dry_run ]] || fail "no Slurm allocation; see --help"
  nodes=FIRST_NODE
fi
[[ -n $dry_run ]] || prepare "${extras:+[$extras]}"

# Blocks put task 0, which serves as the coordinator, on the first node.
run srun --distribution=block --kill-on-bad-exit=1 \
  sh -c 'JAXMER_PROCESSES=$SLURM_NTASKS JAXMER_PROCESS=$SLURM_PROCID exec env "$@"' sh \
  "JAXMER_COORDINATOR=${nodes%%$'\n'*}:$port" "$venv/bin/python" -m jaxmer.main ${rest[@]+"${rest[@]}"}
