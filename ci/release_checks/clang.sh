#!/usr/bin/env bash
# Runs the kernel tests on a build by Clang. Arguments go to pytest.
source "$(dirname "$0")/common.sh"
activate_environment test
install_debian_packages clang-19

export PROXIM_LEVELS=${PROXIM_LEVELS:-avx2,avx512_vnni}
translate_cython
use_compiler clang-19
build_in_place
for simd_target in $(list_simd_targets); do
    PROXIM_SIMD=$simd_target run_tests $(find_tests_containing mark.kernels) -- -m kernels "$@"
done
report_results
