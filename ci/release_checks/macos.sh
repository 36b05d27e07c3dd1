#!/usr/bin/env bash
# Usage: macos.sh [PATTERN]. Compiles and links every module, or those whose names match the regular
# expression, for macOS on Arm and x86-64. Nothing is run. Needs micromamba.
source "$(dirname "$0")/common.sh"
version=3.11

install_toolchain() {
    run_quietly pip install --no-compile --target "$1" ziglang
}

install_python() {
    CONDA_OVERRIDE_OSX=11.0 run_quietly micromamba create --yes --no-pyc --no-deps --prefix "$1" \
        --platform "$conda_platform" --channel conda-forge "python=$version"
    install_platform_wheels "macosx_14_0_$architecture" $version "$1/site" numpy
}

fill_cache zig install_toolchain
export PROXIM_LEVELS=${PROXIM_LEVELS:-all} ZIG_GLOBAL_CACHE_DIR=$cache/zig/cache
translate_cython
for pair in arm64=osx-arm64 x86_64=osx-64; do
    architecture=${pair%=*} conda_platform=${pair#*=}
    fill_cache "macos-$architecture" install_python
    python ci/release_checks/macos.py "$architecture" "$cache/zig/ziglang" "$cache/macos-$architecture" "${1:-.}" ||
        failed+=("$architecture")
done
report_results
