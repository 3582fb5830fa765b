# Sourced by the other scripts. `prepare EXTRAS` makes .venv and installs jaxmer into it, once for
# each state of the files that list the dependencies. PYTHON names the interpreter to start from.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${JAXMER_VENV:-$root/.venv}

# Prints the extra that this machine's NVIDIA GPUs need, or nothing. JAX's build for CUDA 13 needs
# driver 580 and compute capability 7.5, and that for CUDA 12 needs 525 and 5.2.
gpu_extra() {
  local found
  [[ ${JAX_PLATFORMS:-} != cpu ]] && command -v nvidia-smi >/dev/null || return 0
  if ! found=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>&1); then
    echo "warning: installing for the CPU, since nvidia-smi says: ${found%%$'\n'*}" >&2
    return 0
  fi
  LC_ALL=C awk -F, '
    !/^[0-9]/ { next }
    { gpus++ }
    $1 + 0 < 580 || $2 + 0 < 7.5 { older = 1 }
    $1 + 0 < 525 || $2 + 0 < 5.2 { unusable = $0 }
    END {
      if (unusable)
        print "warning: installing for the CPU, since JAX needs driver 525 and compute capability" \
          " 5.2, and this GPU has " unusable > "/dev/stderr"
      else if (gpus)
        print older ? "cuda12" : "cuda"
    }' <<<"$found"
}

# Runs in a subshell, so that its lock ends with it. The tasks of a Slurm array all come at once.
prepare() (
  extras=${1:+[$1]}
  stamp=$venv/.installed$extras
  wanted="$root $(cat "$root/requirements.txt" "$root/pyproject.toml" | cksum)"
  installed() { [[ -f $stamp && $(<"$stamp") == "$wanted" ]]; }
  installed && exit
  mkdir -p "$venv"
  exec 9>"$venv/.installing"
  flock 9 2>/dev/null || true # macOS has no flock.
  installed && exit

  if [[ ! -x $venv/bin/pip ]]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || {
      echo "error: jaxmer needs Python 3.11 to 3.14; set PYTHON to one" >&2
      exit 1
    }
    "${PYTHON:-python3}" -m venv "$venv"
  fi
  pip=("$venv/bin/python" -m pip --quiet --disable-pip-version-check)
  if [[ $extras == *cuda* ]] && compgen -G "$venv/.installed*cuda*" >/dev/null; then
    # JAX cannot load its builds for two versions of CUDA together, and the GPU may have changed.
    [[ $extras == *cuda12* ]] && other=13 || other=12
    rm "$venv"/.installed*cuda*
    "${pip[@]}" uninstall --quiet --yes "jax-cuda$other-plugin" "jax-cuda$other-pjrt" >&2
  fi
  echo "Installing jaxmer$extras into $venv. The first time takes a few minutes." >&2
  "${pip[@]}" install --requirement "$root/requirements.txt" --editable "$root$extras" >&2
  echo "$wanted" >"$stamp"
)
