#!/usr/bin/env bash
# Cross-compiles for aarch64 and tests it on emulated cores with and without the dot product.
# Needs micromamba. Arguments go to pytest.
source "$(dirname "$0")/common.sh"
install_debian_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
arm=$cache/aarch64-$version
site=$arm/lib/python$version/site-packages

install_python() {
    run_quietly micromamba create --yes --no-pyc --prefix "$1" --platform linux-aarch64 \
        --channel conda-forge "python=$version"
    install_platform_wheels manylinux_2_28_aarch64,manylinux2014_aarch64 "$version" "$site" \
        numpy narwhals scipy mpmath pytest
}

select_emulated_cpu() {
    python=(qemu-aarch64 -cpu "$1" -L /usr/aarch64-linux-gnu "$arm/bin/python")
    "${python[@]}" ci/check_install.py "$2"
}

fill_cache "aarch64-$version" install_python
export PROXIM_LEVELS=baseline,neon_dotprod
translate_cython
use_compiler aarch64-linux-gnu-gcc
CFLAGS="-DNDEBUG -I$arm/include/python$version -I$site/numpy/_core/include" \
    _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so build_in_place

select_emulated_cpu neoverse-n1 neon_dotprod
run_tests measures/accuracy engine/{pruning,int8} -- -m kernels "$@"
select_emulated_cpu cortex-a72 baseline  # the two SIMD targets differ only in their int8 products
run_tests engine/{pruning,int8} -- -k "int8 or scalar_quantizer or pca_filter" "$@"
report_results
