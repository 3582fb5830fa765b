# Sourced by the scripts that start several processes: their options, --dry-run, and GPUs.

fail() {
  echo "error: $*" >&2
  exit 1
}

# `read_options "a b" ARGS...` sets $a from --a=VALUE, $dry_run from --dry-run, and keeps all other
# arguments in the array $rest. --help prints the comment at the top of the calling script.
read_options() {
  local known=" $1 " argument flag
  shift
  dry_run= rest=()
  for argument; do
    flag=${argument%%=*}
    if [[ $argument == --dry-run ]]; then
      dry_run=1
    elif [[ $argument == --help || $argument == -h ]]; then
      sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
      exit 0
    elif [[ $flag == --* && $known == *" ${flag#--} "* ]]; then
      [[ $argument == *=* ]] || fail "write $flag=VALUE"
      printf -v "${flag#--}" %s "${argument#*=}"
    else
      rest+=("$argument")
    fi
  done
}

# The arguments as one line that any POSIX shell reads back as the same arguments.
quoted() {
  local argument line= mark="'\\''"
  for argument; do
    [[ $argument =~ ^[A-Za-z0-9_./:=,@%+-]+$ ]] || argument="'${argument//\'/$mark}'"
    line+=" $argument"
  done
  printf %s "${line# }"
}

run() {
  if [[ -n $dry_run ]]; then
    printf '%s\n' "$(quoted "$@")"
  else
    "$@"
  fi
}

# The number of items in a list with commas or spaces between them.
count() {
  echo $(($(wc -w <<<"${1//,/ }")))
}

# `share_of_gpus INDEX PROCESSES` lists the GPUs of one of a machine's processes, as in 2,3.
share_of_gpus() {
  local index=$1 processes=$2 visible gpus each gpu list=
  visible=${CUDA_VISIBLE_DEVICES-$(nvidia-smi --query-gpu=index --format=csv,noheader 2>/dev/null)} ||
    return 0
  [[ $visible =~ ^([0-9]|GPU-|MIG-) && ${JAX_PLATFORMS:-} != cpu ]] || return 0
  gpus=$(count "$visible")
  ((gpus % processes == 0)) ||
    fail "$processes processes on one machine cannot have equal shares of its $gpus GPUs"
  each=$((gpus / processes))
  for ((gpu = index * each; gpu < (index + 1) * each; gpu++)); do list+=,$gpu; done
  echo "${list#,}"
}
