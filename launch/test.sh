#!/usr/bin/env bash
# Installs jaxmer into .venv, and runs the linters, the type checker and the tests.
# Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare test

[[ -z ${JAXMER_CORPORA:-} || $JAXMER_CORPORA == /* ]] || export JAXMER_CORPORA=$PWD/$JAXMER_CORPORA
cd "$root"
export PATH=$venv/bin:$PATH
ruff check
ruff format --check
lint-imports --no-cache
mypy
exec pytest --numprocesses=2 --dist=loadfile "$@"
