#!/bin/sh
# Tests the routing hook and gpu-check's workloads on the CPU. PyTorch and JAX are too large for `make test`,
# so they get an environment of their own.
set -eu
cd "$(dirname "$0")/../../.."
venv="${TORCH_VENV:-build/torch-venv}"
if [ ! -x "$venv/bin/python" ]; then
    # PyPI's PyTorch for Linux brings gigabytes of CUDA, which these tests do not use.
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$venv" --channel conda-forge python=3.12 pytorch-cpu pip
    else
        "${PYTHON:-python3}" -m venv "$venv"
    fi
fi
"$venv/bin/python" -m pip install --quiet torch "transformers>=5" jax pytest msgspec pyarrow
make --silent links

# pytest exits 5 when -k selects nothing in a file.
status=0
"$venv/bin/python" -m pytest --noconftest tests/collectors/hooks/with_torch.py "$@" || [ $? = 5 ] || status=1
TORCH_PYTHON="$(cd "$venv" && pwd)/bin/python" "${VENV:-.venv}/bin/pytest" tests/gpu_check/with_torch.py "$@" ||
    [ $? = 5 ] || status=1
TORCH_PYTHON="$(cd "$venv" && pwd)/bin/python" "${VENV:-.venv}/bin/pytest" tests/analysis/hangs/with_torch.py "$@" ||
    [ $? = 5 ] || status=1
exit $status
