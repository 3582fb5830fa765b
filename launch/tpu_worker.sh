#!/usr/bin/env bash
# What tpu.sh runs on each worker of a pod, in ~/jaxmer-job. After a dropped connection gcloud sends
# a command again, so each may come twice, even at once.
#
#   install              installs ~/jaxmer.tar.gz
#   start ID VARIABLE=VALUE... -- ARGUMENTS OF JAXMER
#   follow               prints the job's output until it ends
#   stop                 has the job save and end
set -euo pipefail
FAILED=3 STOPPED=4 INTERRUPTED=5 BUSY=6 # tpu.sh reads these exit statuses.
cd "$(dirname "$0")"

# The job holds this lock for as long as it lives.
running() { ! flock --nonblock --shared running.lock true; }

one_at_a_time() {
  exec 8>command.lock
  flock 8
}

install() {
  one_at_a_time
  if running; then
    echo "A job is running here, so its code stays as it is." >&2
    exit $BUSY
  fi
  rm -rf code
  mkdir code
  tar -xzf ../jaxmer.tar.gz -C code
  # The runtimes' own Python is too old, so uv supplies one.
  [[ -x tools/bin/uv ]] ||
    python3 -m pip install --quiet --disable-pip-version-check --upgrade --target=tools uv
  cd code
  ../tools/bin/uv venv --quiet --no-project --python=3.12 .venv
  ../tools/bin/uv pip install --quiet --python=.venv/bin/python \
    --requirement=requirements.txt --editable='.[tpu]'
}

start() {
  local id=$1 command
  shift
  command=$(printf '%q ' "$@")
  one_at_a_time
  [[ ! -f id || $(<id) != "$id" ]] || return 0
  if running; then
    [[ $(<command) == "$command" ]] || { echo "error: another job is running here" >&2 && exit $BUSY; }
    echo "This job is running already." >&2
  else
    [[ -x code/.venv/bin/python ]] || { echo "error: jaxmer is not installed here" >&2 && exit $FAILED; }
    rm -f status stopped pid
    echo "$command" >command
    exec 9>running.lock
    flock 9
    trap '' HUP # From here on, the connection may drop.
    setsid bash tpu_worker.sh supervise "$@" </dev/null >log 2>&1 8>&- &
  fi
  echo "$id" >id
}

# Without JAX_PLATFORMS, a TPU that fails to start would leave the job on the pod's CPUs.
supervise() {
  local variables=(JAXMER_CLUSTER=tpu "JAX_PLATFORMS=${JAX_PLATFORMS:-tpu,cpu}") status=0
  while [[ $1 != -- ]]; do variables+=("$1") && shift; done
  trap : TERM # A shutdown signals every process, and this one has the job's status to write.
  (
    echo $BASHPID >pid
    cd code
    exec env "${variables[@]}" PYTHONUNBUFFERED=1 .venv/bin/python -m jaxmer.main "${@:2}"
  ) || status=$?
  echo $status >status
}

follow() {
  [[ -f log ]] || { echo "error: no job has been started here" >&2 && exit $FAILED; }
  flock --shared running.lock true & # It ends when the job does.
  tail --lines=200 --follow --sleep-interval=0.2 --pid=$! log
  local status=143 # A job that left no status went down with its machine.
  [[ ! -s status ]] || status=$(<status)
  ((status != 0)) || exit 0
  [[ ! -f stopped ]] || exit $STOPPED
  ((status != 143)) || exit $INTERRUPTED
  exit $FAILED
}

stop() {
  one_at_a_time
  running || return 0
  touch stopped
  while running && [[ ! -s pid ]]; do sleep 0.1; done
  kill -TERM "$(<pid)" 2>/dev/null || true
  flock --shared --timeout=300 running.lock true || kill -KILL "$(<pid)"
}

"$@"
