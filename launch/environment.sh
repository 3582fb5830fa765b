# Sourced by the other scripts. `prepare EXTRAS` makes .venv and installs jaxmer into it, once for
# each state of the files that list the dependencies. PYTHON names the interpreter to start from.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${JAXMER_VENV:-$root/.venv}

prepare() {
  local extras=$1 stamp wanted
  stamp=$venv/.installed$extras
  wanted="$root $(cat "$root/requirements.txt" "$root/pyproject.toml" | cksum)"
  [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
  if [[ ! -x $venv/bin/pip ]]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
      echo "error: jaxmer needs Python 3.11 or newer; set PYTHON to one" >&2
      exit 1
    }
    "${PYTHON:-python3}" -m venv "$venv"
  fi
  echo "Installing into $venv. The first time takes a few minutes." >&2
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --requirement "$root/requirements.txt" --editable "$root$extras" >&2
  echo "$wanted" >"$stamp"
}
