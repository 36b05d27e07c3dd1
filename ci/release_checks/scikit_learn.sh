#!/usr/bin/env bash
# Runs scikit-learn's own tests with the classes of proxim.sklearn swapped in, and then
# imbalanced-learn and scanpy on those classes. scanpy may need older dependencies, hence the environment.
source "$(dirname "$0")/common.sh"
activate_environment test

export PROXIM_LEVELS=${PROXIM_LEVELS:-avx2}
translate_cython
use_compiler gcc -O1
build_in_place
checks=$PWD/ci/release_checks/scikit_learn

"${prefix[@]}" python "$checks/run_swapped_tests.py" || failed+=(scikit-learn)

create_environment python
run_quietly "$work_directory/env/bin/pip" install --no-compile pytest narwhals imbalanced-learn scanpy
"${prefix[@]}" "$work_directory/env/bin/python" -m pytest -q --tb=short "$checks/test_downstream.py" || failed+=(downstream)
report_results
