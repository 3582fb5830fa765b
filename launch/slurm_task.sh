#!/usr/bin/env bash
# What slurm.sh has srun start for each task: slurm_task.sh COORDINATOR COMMAND...
set -euo pipefail
source "$(dirname "$0")/options.sh"

if ((SLURM_NTASKS > 1)); then
  export JAXMER_COORDINATOR=$1 JAXMER_PROCESSES=$SLURM_NTASKS JAXMER_PROCESS=$SLURM_PROCID
  # Unless Slurm was asked to bind them, every task sees all the job's GPUs on its node.
  binding=${SLURM_GPUS_PER_TASK:-}${SLURM_NTASKS_PER_GPU:-}${SLURM_GPU_BIND:-}
  if [[ -z $binding || $binding == *none ]]; then
    own=$(share_of_gpus "$SLURM_LOCALID" "$(count "$SLURM_GTIDS")")
    [[ -z $own ]] || export JAX_LOCAL_DEVICE_IDS=$own
  fi
fi
exec "${@:2}"
