#!/usr/bin/env bash
# Runs the tests under AddressSanitizer and UndefinedBehaviorSanitizer, with Cython's bounds checks: those
# of compiled code on the default SIMD target, and the kernel tests on the others. Then allocations.py.
# Arguments go to pytest.
source "$(dirname "$0")/common.sh"
activate_environment test

export PROXIM_LEVELS=${PROXIM_LEVELS:-avx2,avx512_vnni} PROXIM_BOUNDS_CHECKS=1
sanitize="-fsanitize=address,undefined -fno-sanitize-recover=all"
gcc -shared -fPIC -O1 -o "$work_directory/liballocations.so" ci/release_checks/allocations.c
wrap="-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--no-as-needed"
translate_cython
use_compiler gcc $no_forced_inlining
CFLAGS=$sanitize LDFLAGS="$sanitize $wrap $work_directory/liballocations.so" build_in_place

# Python is not instrumented, so the runtime is loaded first; it needs libstdc++ for the C++
# exceptions of other packages. Python does not free everything at exit, hence no leak check there.
runtime="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
python=(env "LD_PRELOAD=$runtime" python)
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
# The sanitizer is slow and quarantines freed memory, and these tests measure time or memory.
resource_tests="ctrl_c_stops_every_long_call or failed_allocations or small_calls_do_not_leak"
resource_tests+=" or are_streamed or grows_with_workers"
set -- --capture=sys -k "not ($resource_tests)" "$@"

read -r _ other_targets <<< "$(list_simd_targets)"
only_python=".*/(axioms|dask|discover|docs|measures_page|platforms|plot|sklearn)"
run_tests $(find_tests_containing "def test" | grep -vxE "$only_python") -- "$@"
for simd_target in $other_targets; do
    PROXIM_SIMD=$simd_target run_tests $(find_tests_containing mark.kernels) -- -m kernels "$@"
done
PYTHONPATH+=:tests "${prefix[@]}" "${python[@]}" ci/release_checks/allocations.py \
    "$work_directory/liballocations.so" || failed+=(allocations)
report_results
