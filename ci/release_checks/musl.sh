#!/usr/bin/env bash
# Builds proxim with a Python that is linked to musl, and tests it. Arguments go to pytest.
# That Python is built once from Debian's sources. Its threads keep musl's stacks of 128 KB.
source "$(dirname "$0")/common.sh"
install_debian_packages musl-tools make patchelf
version=3.11

install_python() (
    mkdir -p "$work_directory/apt/lists/partial"
    cd "$work_directory/apt"
    first_source=$(sed '/^$/q' /etc/apt/sources.list.d/debian.sources)
    sed 's/^Types:.*/Types: deb-src/; s/^Suites:.*/Suites: bookworm/' <<< "$first_source" > 12.sources
    sed 's/^Suites:.*/Suites: trixie/' <<< "$first_source" > 13.sources
    apt=(apt-get -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD"
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
    run_quietly "${apt[@]}" update
    run_quietly "${apt[@]}" source --download-only "python$version" libffi zlib
    run_quietly "${apt[@]}" download musl
    for archive in ./*.orig.tar.{gz,bz2}; do tar xf "$archive"; done

    # libffi requires the kernel's headers, which musl-gcc does not search.
    mkdir -p "$1/include"
    ln -s /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm} "$1/include"
    CC="$(command -v ccache || true) musl-gcc"
    export CC CFLAGS="-O1 -fPIC -Wfatal-errors" CPPFLAGS=-I$1/include LDFLAGS=-L$1/lib PKG_CONFIG=false
    install_from() (
        cd "$2"
        run_quietly ./configure --prefix="$1" "${@:3}"
        run_quietly make -j "$(nproc)"
        run_quietly make install COMPILEALL_OPTS=--help
    )
    install_from "$1" zlib-*/ --static
    install_from "$1" libffi-*/ --disable-shared --disable-docs --disable-multi-os-directory
    # Python would otherwise detect Debian's multiarch triplet, and use glibc's headers.
    sed -i 's/--print-multiarch/--no-such-option/' Python-*/configure
    sed -i '/self.add_multiarch_paths()/d' Python-*/setup.py
    install_from "$1" Python-*/ --build=x86_64-linux-musl --without-ensurepip --disable-test-modules OPT=-DNDEBUG
    # Debian 12's musl is too old to load NumPy's wheels, so Python runs on Debian 13's musl.
    dpkg --extract musl_*.deb "$1/musl"
    patchelf --set-interpreter "$1/musl/usr/lib/x86_64-linux-musl/libc.so" "$1/bin/python$version"
    install_platform_wheels musllinux_1_2_x86_64,musllinux_1_1_x86_64 $version "$1/lib/python$version/site-packages" \
        numpy narwhals scipy pandas mpmath pytest Cython setuptools
)

fill_cache musl install_python
python=("$cache/musl/bin/python3")
export PROXIM_LEVELS=${PROXIM_LEVELS:-avx2}
translate_cython
use_compiler musl-gcc
build_in_place "${python[0]}"
"${python[@]}" ci/check_install.py
run_tests measures/accuracy sets/reductions neighbors/search engine/{pruning,plans} \
    utils/{process,serialization} capi/{capi,capi_rows} -- "$@"
report_results
