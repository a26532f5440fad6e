#!/usr/bin/env bash
# Installs the project into a fresh environment for each name given, and compiles a kernel there.
set -euo pipefail
project="$(cd "$(dirname "$0")/.." && pwd)"
folder="$(mktemp -d)"
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/project"
cp -r "$project"/{pyproject.toml,README.md,LICENSE,idxverify,cuda_backend} "$folder/project"
cd "$folder"

for name in "$@"; do
  case "$name" in
    cuda12) packages=(cuda-bindings==12.9.4 nvidia-cuda-nvrtc-cu12==12.8.93) ;;  # as PyTorch 2.10 pins
    cuda13) packages=('cuda-bindings==13.*') ;;
    lowest) read -ra packages < <("${PYTHON:-python3}" -c "
import re, tomllib
needs = tomllib.load(open('project/pyproject.toml', 'rb'))['project']
needs = needs['dependencies'] + needs['optional-dependencies']['cu12']
print(*('=='.join(re.match(r'(.*?)>=([0-9.]+)', need).groups()) for need in needs))") ;;
    *) echo "Name cuda12, cuda13 or lowest, not $name." >&2; exit 2 ;;
  esac
  "${PYTHON:-python3}" -m venv "$name"
  "$name/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile ./project "${packages[@]}"
  IDXVERIFY_CACHE="$folder/$name/cache" IDXVERIFY_SIMULATE=1 "$name/bin/python" -c "
import numpy as np, cuda_backend
from cuda.bindings import nvrtc
softmax, x = cuda_backend.jit(lambda x: x.softmax(-1)), np.ones((2, 4), 'float16')
found = softmax.inspect(x, arch='sm_80')
assert found.report and found.registers and (softmax(x) == 0.25).all()
cuda_backend.jit(lambda x: -x).export('negate', x)
_, major, minor = nvrtc.nvrtcVersion()
assert major == (13 if '$name' == 'cuda13' else 12), major
print(f'$name: compiled with NVRTC {major}.{minor}')"
done
