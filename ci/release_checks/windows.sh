#!/usr/bin/env bash
# Builds the Windows wheel and tests it, with Windows's Python under Wine. Arguments go to pytest.
# setup.py runs as on Windows, but wine/tool.py handles its calls to the compiler and the linker.
# Needs micromamba.
source "$(dirname "$0")/common.sh"
install_debian_packages wine wine64 libwine-dev clang-19 clang-tools-19 lld-19
version=3.11  # later versions call functions that Wine 8 lacks
windows=$cache/windows

install_python() {
    run_quietly micromamba create --yes --no-pyc --prefix "$1" --platform win-64 \
        --channel conda-forge "python=$version"
    install_platform_wheels win_amd64 $version "$1/Lib/site-packages" --upgrade \
        numpy narwhals scipy pandas tzdata mpmath pytest colorama Cython setuptools
}

make_launcher() {
    local libraries=/usr/lib/x86_64-linux-gnu/wine/x86_64-windows
    mkdir -p "$2"
    clang-cl-19 -c -GS- -Zl -imsvc/usr/include/wine/wine/{msvcrt,windows} "-DNAME=\"$1\"" \
        "-DTOOL=\"$PWD/ci/release_checks/wine/tool.py\"" "-Fo$work_directory/launcher.obj" ci/release_checks/wine/launcher.c
    lld-link-19 -entry:start -subsystem:console "-out:$2/$1.exe" "$work_directory/launcher.obj" \
        "$libraries"/lib{msvcrt,ntdll}.a
}

# Usage: install_wheel NAME. Builds a wheel, and unpacks it where Python finds it.
install_wheel() {
    rm -rf build
    translate_cython
    run_quietly "${python[@]}" -c "from setuptools import build_meta; build_meta.build_wheel('$1')"
    python ci/check_wheel.py "$1"/*.whl
    python -m zipfile --extract "$1"/*.whl "$work_directory/$1"
    export PYTHONPATH=Z:$work_directory/$1
}

fill_cache windows install_python
make_launcher cl "$work_directory/msvc"
make_launcher link "$work_directory/msvc"
make_launcher clang-cl "$work_directory/llvm"
# Microsoft's own C runtime comes with that Python; Wine's lacks functions that NumPy calls.
# Wine's debugger would make a crash exit with status 0.
export WINEPREFIX=$cache/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe="
export WINEPATH="Z:$windows/Library/bin;Z:$work_directory/msvc" DISTUTILS_USE_SDK=1 TMP=Z:$work_directory TEMP=Z:$work_directory
run_quietly wine winecfg -v win10
# Under Wine, Python accepts only pipes as its standard streams.
python=(bash -o pipefail -c ': | wine "$@" 2>&1 | tr -d "\r"' - "$windows/python.exe")

echo "== without Clang"
PROXIM_LEVELS=all install_wheel slow
"${python[@]}" ci/check_install.py plain
"${python[@]}" -P -c 'import proxim; proxim.show_config()' | grep "slow build"

echo "== with Clang"
PROXIM_LEVELS=${PROXIM_LEVELS:-all} WINEPATH+=";Z:$work_directory/llvm" install_wheel fast
for simd_target in $(list_simd_targets); do
    PROXIM_SIMD=$simd_target "${python[@]}" ci/check_install.py "$simd_target"
done
run_tests measures/accuracy sets/reductions neighbors/search engine/{pruning,plans} \
    utils/{process,serialization} capi/{capi,capi_rows} -- "$@"
report_results
