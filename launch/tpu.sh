#!/usr/bin/env bash
# Trains on a Cloud TPU pod slice.
#
#   launch/tpu.sh COMMAND --name=NAME --zone=ZONE [OPTIONS] [ARGUMENTS OF JAXMER]
#
#   create    asks for a queued resource, and waits until it is active
#   install   copies this checkout to every worker, and installs it
#   run       starts jaxmer on every worker, and follows it; it needs --workdir=gs://...
#   train     all three, and again after each preemption, until the job ends
#   follow    prints the job's output until it ends; the job does not need this connection
#   stop      has the job save and end
#   delete    deletes the resource, which is charged for until then
#
# Options: --project=ID --type=v5litepod-16 --spot=true
#          --runtime=VERSION (by default, the one for JAX on that type)
#          --corpora=gs://... (for JAXMER_CORPORA) --tries=20 --poll=30 (seconds) --dry-run
#          --patience=900 (the seconds to wait for a preemption to be reported)
set -euo pipefail
source "$(dirname "$0")/environment.sh"
source "$(dirname "$0")/options.sh"
FAILED=3 STOPPED=4 INTERRUPTED=5 BUSY=6 # The exit statuses of tpu_worker.sh.

name= zone= project= type=v5litepod-16 runtime= spot=false corpora=
tries=20 poll=30 patience=900
read_options "name zone project type runtime spot corpora tries poll patience" "$@"
action=${rest[0]:-}
rest=("${rest[@]:1}")
[[ $action =~ ^(create|install|run|train|follow|stop|delete)$ ]] ||
  fail "the command must be create, install, run, train, follow, stop or delete; see --help"
[[ -n $name && -n $zone ]] || fail "--name and --zone are required"
[[ $spot =~ ^(true|false)$ ]] || fail "--spot must be true or false"
[[ $tries,$poll,$patience =~ ^[0-9]+,[0-9]+,[0-9]+$ ]] ||
  fail "--tries, --poll and --patience must be whole numbers"
if [[ $action =~ ^(run|train)$ ]]; then
  [[ " ${rest[*]:-}" =~ \ --workdir[=\ ][a-z0-9]+:// ]] ||
    fail "give --workdir=gs://...: the workers share no disk, and lose theirs when preempted"
elif ((${#rest[@]})); then
  fail "unexpected argument ${rest[0]}"
fi
if [[ -z $runtime && $action =~ ^(create|train)$ ]]; then
  case $type in
  v2-* | v3-* | v4-*) runtime=tpu-ubuntu2204-base ;;
  v5litepod-*) runtime=v2-alpha-tpuv5-lite ;;
  v5p-*) runtime=v2-alpha-tpuv5 ;;
  v6e-*) runtime=v2-alpha-tpuv6e ;;
  *) fail "no runtime is known for --type=$type (v2 to v4, v5litepod, v5p, v6e); give --runtime" ;;
  esac
fi
place=("--zone=$zone" ${project:+"--project=$project"})
archive=${TMPDIR:-/tmp}/jaxmer-$name-$$.tar.gz
job_id=$$-$(date +%s)
job_may_run= gone=

own_command() {
  quoted "$0" "$1" "--name=$name" "${place[@]}"
}

on_exit() {
  rm -f "$archive"
  [[ -z $dry_run && -z $gone ]] || return 0
  [[ -z $job_may_run ]] ||
    echo "The job may still be running. See: $(own_command follow)   End it: $(own_command stop)" >&2
  echo "$name costs money, with or without a job, until: $(own_command delete)" >&2
}
trap on_exit EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP

# Sets $state, to nothing if there is no such resource, and $initiator, which is USER or SERVICE
# for a resource that is going away.
look() {
  local found
  if ! found=$(gcloud compute tpus queued-resources describe "$name" "${place[@]}" \
    "--format=value(state.state,state.stateInitiator)" --verbosity=error 2>&1); then
    [[ $found == *NOT_FOUND* ]] || fail "$found"
    found=
  fi
  read -r state initiator <<<"${found##*$'\n'}"
}

delete() {
  run gcloud compute tpus queued-resources delete "$name" "${place[@]}" --force --quiet
}

create() {
  local options=()
  [[ $spot == false ]] || options=(--spot)
  state=
  [[ -n $dry_run ]] || look
  while [[ $state == SUSPENDING || $state == DELETING ]]; do
    sleep "$poll"
    look
  done
  if [[ $state == SUSPENDED || $state == FAILED ]]; then # It never comes back, and holds the name.
    delete
    state=
  fi
  [[ -n $state ]] || run gcloud compute tpus queued-resources create "$name" "${place[@]}" \
    "--node-id=$name" "--accelerator-type=$type" "--runtime-version=$runtime" ${options[@]+"${options[@]}"}
  while [[ -z $dry_run ]]; do
    look
    [[ $state != ACTIVE ]] || break
    [[ ! $state =~ ^(FAILED|SUSPENDING|SUSPENDED|)$ ]] || fail "$name did not start: ${state:-it is gone}"
    echo "$name: $state" >&2
    sleep "$poll"
  done
}

# A preempted worker may never close its connection, so ssh has to notice the silence.
on_workers() {
  run gcloud compute tpus tpu-vm ssh "$name" "${place[@]}" --worker=all \
    --ssh-flag=-oServerAliveInterval=20 "--command=$1"
}

worker() {
  on_workers "$(quoted bash jaxmer-job/tpu_worker.sh "$@")"
}

install() {
  local sources=(jaxmer configs pyproject.toml requirements.txt README.md LICENSE)
  [[ ! -d $root/examples ]] || sources+=(examples)
  run tar -czf "$archive" -C "$root" --exclude=__pycache__ "${sources[@]}" -C launch tpu_worker.sh &&
    run gcloud compute tpus tpu-vm scp "$archive" "$name:jaxmer.tar.gz" "${place[@]}" --worker=all &&
    on_workers "mkdir -p jaxmer-job && tar -xzf jaxmer.tar.gz -C jaxmer-job tpu_worker.sh &&\
 bash jaxmer-job/tpu_worker.sh install"
}

follow() {
  job_may_run=1
  worker follow && job_may_run= || answered $?
}

# Passes on an exit status. If it is a worker's own and not gcloud's, our job is not running.
answered() {
  case $1 in "$FAILED" | "$STOPPED" | "$INTERRUPTED" | "$BUSY") job_may_run= ;; esac
  return "$1"
}

stop() {
  worker stop
}

start() {
  job_may_run=1
  worker start "$job_id" ${corpora:+"JAXMER_CORPORA=$corpora"} -- "${rest[@]}" || answered $? ||
    return
  follow
}

# Whether the pod was taken away, given the exit status of what failed. The state follows a
# preemption only minutes later. A pod whose workers all still answer was not preempted, unless
# the job was interrupted, which is how a preemption begins.
preempted() {
  local deadline=$((SECONDS + patience))
  while true; do
    sleep "$poll"
    look
    if [[ -z $state || $state == DELETING || $initiator == USER ]]; then
      gone=1
      fail "$name was deleted"
    fi
    [[ $state == ACTIVE ]] || return 0
    if (($1 != INTERRUPTED || SECONDS >= deadline)) && on_workers true 2>/dev/null; then
      return 1
    fi
    ((SECONDS < deadline)) || fail "$name counts as active, but its workers do not answer"
    echo "Waiting to hear whether $name was preempted." >&2
  done
}

train() {
  local try status
  for ((try = 1; try <= tries; try++)); do
    create
    status=0
    install || status=$?
    if ((status == 0 || status == BUSY)); then # A busy pod may be running this very job.
      start && return || status=$?
    fi
    ((status != STOPPED)) || fail "the job was stopped. The same command goes on from its last save"
    ((status != BUSY)) || fail "$name is running another job"
    if preempted $status; then
      job_may_run=
      echo "$name was preempted. Starting again." >&2
    elif ((status == INTERRUPTED)); then
      job_id+=+
      echo "The job was interrupted, but $name is still there. Starting again." >&2
    elif [[ -n $job_may_run ]]; then
      echo "The connection was lost. Looking for the job again." >&2
    else
      fail "the job or its installation failed, and $name was not preempted"
    fi
  done
  fail "the job is not done after $tries tries"
}

case $action in
run) start ;;
delete) delete && gone=1 ;;
*) "$action" ;;
esac
