#!/usr/bin/env bash
# Usage: pythons.sh [PYTHON...], each a command or a version. With each, installs proxim in a fresh
# environment, checks it against NumPy, and runs the tests that share objects between threads.
source "$(dirname "$0")/common.sh"
(($#)) || set -- 3.12 3.13 3.14 3.14t 3.15

export PROXIM_LEVELS=${PROXIM_LEVELS:-baseline}
use_compiler gcc -O0 $no_forced_inlining  # the fastest build, since speed is not tested
python=("$work_directory/env/bin/python")
for version in "$@"; do
    create_environment "$version"
    run_quietly "${python[@]}" -m pip install --no-compile setuptools Cython numpy scipy mpmath pytest
    rm -rf build
    translate_cython
    run_quietly "${python[@]}" -m pip install --no-build-isolation .
    "${python[@]}" ci/check_install.py
    run_tests utils/{process,serialization} engine/planner -- \
        -k "threads_share or any_system or serialization"
done
report_results
