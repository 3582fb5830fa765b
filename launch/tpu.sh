#!/usr/bin/env bash
# Trains on a Cloud TPU pod slice.
#
#   launch/tpu.sh COMMAND --name=NAME --zone=ZONE [OPTIONS] [ARGUMENTS OF JAXMER]
#
#   create    asks for a queued resource, and waits until it is active
#   install   copies this checkout to every worker, and installs it
#   run       runs jaxmer on every worker; it needs --workdir=gs://...
#   train     all three, and again after each preemption, until the job ends
#   delete    deletes the resource, which is charged for until then
#
# Options: --project=ID --type=v5litepod-16 --runtime=v2-alpha-tpuv5-lite --spot=true
#          --corpora=gs://... (for JAXMER_CORPORA) --tries=20 --poll=30 (seconds) --dry-run
set -euo pipefail
source "$(dirname "$0")/environment.sh"
source "$(dirname "$0")/options.sh"
name= zone= project= type=v5litepod-16 runtime=v2-alpha-tpuv5-lite spot=false corpora= tries=20 poll=30
read_options "name zone project type runtime spot corpora tries poll" "$@"
action=${rest[0]:-}
rest=("${rest[@]:1}")
[[ $action =~ ^(create|install|run|train|delete)$ ]] ||
  fail "the command must be create, install, run, train or delete; see --help"
[[ -n $name && -n $zone ]] || fail "--name and --zone are required"
[[ $spot =~ ^(true|false)$ ]] || fail "--spot must be true or false"
[[ $tries$poll =~ ^[0-9]+$ ]] || fail "--tries and --poll must be whole numbers"
if [[ $action =~ ^(run|train)$ ]]; then
  [[ " ${rest[*]:-}" == *" --workdir"[=\ ]*://* ]] ||
    fail "give --workdir=gs://...: the workers share no disk, and lose theirs when preempted"
elif ((${#rest[@]})); then
  fail "unexpected argument ${rest[0]}"
fi
place=("--zone=$zone" ${project:+"--project=$project"})

# Prints nothing if there is no such resource. Any other failure ends the script.
state() {
  local found
  found=$(gcloud compute tpus queued-resources describe "$name" "${place[@]}" \
    "--format=value(state.state)" --verbosity=error 2>&1) ||
    { [[ $found == *NOT_FOUND* ]] && return || fail "$found"; }
  echo "${found##*$'\n'}"
}

delete() {
  run gcloud compute tpus queued-resources delete "$name" "${place[@]}" --force --quiet
}

create() {
  local now= options=()
  [[ $spot == false ]] || options=(--spot)
  [[ -n $dry_run ]] || now=$(state)
  while [[ $now == SUSPENDING || $now == DELETING ]]; do
    sleep "$poll"
    now=$(state)
  done
  if [[ $now == SUSPENDED || $now == FAILED ]]; then # It never comes back, and it holds the name.
    delete
    now=
  fi
  [[ -n $now ]] || run gcloud compute tpus queued-resources create "$name" "${place[@]}" \
    "--node-id=$name" "--accelerator-type=$type" "--runtime-version=$runtime" ${options[@]+"${options[@]}"}
  while [[ -z $dry_run ]]; do
    now=$(state)
    [[ $now != ACTIVE ]] || break
    [[ ! $now =~ ^(FAILED|SUSPENDING|SUSPENDED|)$ ]] || fail "$name did not start: ${now:-it is gone}"
    echo "$name: $now" >&2
    sleep "$poll"
  done
}

on_workers() {
  run gcloud compute tpus tpu-vm ssh "$name" "${place[@]}" --worker=all "--command=$1"
}

# The runtimes' own Python is too old, so uv supplies one.
install() {
  local archive=${TMPDIR:-/tmp}/jaxmer-$name-$$.tar.gz
  run tar -czf "$archive" -C "$root" --exclude=__pycache__ \
    jaxmer configs pyproject.toml requirements.txt README.md LICENSE &&
    run gcloud compute tpus tpu-vm scp "$archive" "$name:jaxmer.tar.gz" "${place[@]}" --worker=all &&
    run rm "$archive" &&
    on_workers "rm -rf jaxmer-job && mkdir jaxmer-job && tar -xzf jaxmer.tar.gz -C jaxmer-job &&\
 cd jaxmer-job && python3 -m pip install --quiet --user uv && python3 -m uv venv --quiet --python=3.12 &&\
 python3 -m uv pip install --quiet --requirement=requirements.txt --editable='.[tpu]'"
}

start() {
  on_workers "cd jaxmer-job && exec $(quoted env JAXMER_CLUSTER=tpu ${corpora:+"JAXMER_CORPORA=$corpora"} \
    .venv/bin/python -m jaxmer.main "${rest[@]}")"
}

train() {
  local try now
  for ((try = 1; try <= tries; try++)); do
    create
    if install && start; then
      [[ -n $dry_run ]] ||
        echo "The job has ended. $name is charged for until: $(quoted "$0" delete "--name=$name" "${place[@]}")" >&2
      return
    fi
    sleep "$poll" # The state follows a preemption with some delay.
    now=$(state)
    [[ $now != ACTIVE ]] || fail "the job failed, and $name was not preempted. It is still charged for"
    echo "$name was preempted. Starting again." >&2
  done
  fail "$name was preempted $tries times"
}

case $action in
run) start ;;
*) "$action" ;;
esac
