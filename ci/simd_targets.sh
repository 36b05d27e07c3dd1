#!/usr/bin/env bash
# Runs the kernel tests on each SIMD target except the default one, which the whole suite uses.
set -euo pipefail
cd "$(dirname "$0")/.."

test_simd_target() {
    local report status=0
    report=$(PROXIM_SIMD=$1 python -P -m pytest -q -m kernels --tb=short 2>&1) || status=1
    ((status)) || report=$(tail -n 1 <<< "$report")
    echo "PROXIM_SIMD=$1: $report"
    return $status
}
export -f test_simd_target

python -P -c 'import proxim; print(*proxim.get_config()["simd_available"][:-1])' |
    xargs --no-run-if-empty -n 1 -P "$(nproc)" bash -c 'test_simd_target "$1"' -
