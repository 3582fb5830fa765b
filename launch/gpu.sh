#!/usr/bin/env bash
# On a machine with an NVIDIA GPU: installs the CUDA builds, runs the tests of the models on the GPU,
# and benchmarks them beside PyTorch with cuDNN. Arguments go to benchmarks.run.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
cuda=$(gpu_extra)
[[ -n $cuda ]] || { echo "error: nvidia-smi shows no GPU that JAX can use" >&2 && exit 1; }
prepare "$cuda,test,benchmarks"
cd "$root"
"$venv/bin/python" -c 'import jax, sys; sys.exit(jax.default_backend() != "gpu" and "error: JAX finds no GPU")'

# The tests compare values to more digits than a GPU's default precision has.
JAX_PLATFORMS=cuda,cpu JAX_DEFAULT_MATMUL_PRECISION=highest XLA_PYTHON_CLIENT_PREALLOCATE=false \
  "$venv/bin/python" -m pytest tests/{models,inference} tests/features/test_encoders.py \
  tests/experiments/test_{audio,separation}.py
exec "$venv/bin/python" -m benchmarks.run "$@"
