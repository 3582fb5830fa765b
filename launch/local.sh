#!/usr/bin/env bash
# Installs jaxmer into .venv, for this machine's GPU if it has one, and runs it. Arguments pass
# through; without a --config or a command, they apply to configs/joint.py.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare "$(gpu_extra)"

[[ $# -gt 0 ]] || set -- --config=configs/joint.py
exec "$venv/bin/python" -m jaxmer.main "$@"
