#!/usr/bin/env bash
set -uo pipefail
shopt -s globstar
cd "$(dirname "$0")/.."

status=0
ruff check || status=1
ruff format --check || status=1
cython-lint {proxim,examples,tests,benchmarks}/**/*.pyx proxim/**/*.{pxi,pxd} || status=1
mypy || status=1
exit $status
