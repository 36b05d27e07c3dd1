#!/usr/bin/env bash
# Usage: old_cpus.sh [WHEEL]. Checks the selected SIMD target and the values on emulated CPUs.
# Without a wheel, it builds every SIMD target.
wheel=${1:+$(realpath "$1")}
source "$(dirname "$0")/common.sh"
install_debian_packages qemu-user

if [[ $wheel ]]; then
    python -m zipfile --extract "$wheel" "$work_directory/site"
    export PYTHONPATH=$work_directory/site
else
    export PROXIM_LEVELS=all
    translate_cython
    use_compiler gcc
    build_in_place
fi
interpreter=$(python -c 'import sys; print(sys.executable)')
# Without XSAVE, as under some hypervisors, the processor has AVX2 but may not use it.
for pair in Nehalem=baseline SandyBridge=baseline Haswell,-xsave=baseline Haswell,-f16c=baseline \
    Haswell=avx2 EPYC-Rome=avx2; do
    echo -n "${pair%=*}: "
    run_quietly "${prefix[@]}" qemu-x86_64 -cpu "${pair%=*}" "$interpreter" ci/check_install.py "${pair#*=}"
    tail -n 1 "$work_directory/log"
done
report_results
