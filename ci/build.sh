#!/usr/bin/env bash
# Usage: ci/build.sh DIRECTORY. Builds the sdist, builds a wheel from it with every SIMD target and
# without symbols, and tags the wheel with auditwheel.
set -euo pipefail
cd "$(dirname "$0")/.."
dist=$1

pip install --quiet build auditwheel patchelf deflate
mkdir -p "$dist"
PROXIM_LEVELS=all LDFLAGS=-s python -m build --outdir "$dist/raw" > "$dist/log" 2>&1 || { tail -n 60 "$dist/log"; exit 1; }
auditwheel repair --wheel-dir "$dist" "$dist"/raw/*.whl
python ci/compress_wheel.py "$dist"/*.whl
mv "$dist"/raw/*.tar.gz "$dist"
