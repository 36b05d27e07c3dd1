#!/usr/bin/env bash
# Approximates MSVC, which builds only the plain SIMD target: its C must use no GNU extension.
# The public header must also be clean C99 and C++11.
source "$(dirname "$0")/common.sh"
install_debian_packages clang-19

translate_cython
python_include=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
numpy_include=$(python -c 'import numpy; print(numpy.get_include())')
check=(clang-19 -fsyntax-only -Werror -isystem "$python_include" -isystem "$numpy_include"
    -Iproxim/include -Iproxim/_kernels)

for source in $(find build/cython/proxim -name '*.c' ! -path '*/_kernels/*') build/cython/proxim/_kernels/plain_f*.c; do
    "${check[@]}" -std=c11 -DPROXIM_PLAIN_C -Wno-everything -Wgnu -Wvla -Wpointer-arith \
        -Wzero-length-array -Wdivision-by-zero -Wreturn-type -Wimplicit -Wint-conversion \
        -Wincompatible-pointer-types -Wincompatible-function-pointer-types \
        -Wno-incompatible-pointer-types-discards-qualifiers "$source" || failed+=("$source")
done
for language in "c -std=c99" "c++ -std=c++11"; do
    echo '#include "proxim.h"' | "${check[@]}" -x $language -Wall -Wextra -pedantic -
done
report_results
