# shellcheck shell=bash
# Sourced by each release check. It changes to a temporary copy of the last commit.
# Run the checks on Debian x86-64, with Python 3.11 or later as python3. They install what else they need.
#
# PROXIM_LEVELS       overrides a check's SIMD targets
# PROXIM_CHECK_CACHE  where environments, translated Cython and other Python builds are cached between runs
# PROXIM_CHECK_PREFIX a command prefix for each pytest process, such as `timeout 600`
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
cache=${PROXIM_CHECK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/proxim-release-checks}
read -ra prefix <<< "${PROXIM_CHECK_PREFIX:-}"
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
mkdir -p "$cache"
git clone --quiet "$repository" "$work_directory/source"
cd "$work_directory/source"
unset PYTHONPATH PROXIM_SIMD OPENBLAS_CORETYPE
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

# Shows a command's output only if it fails.
run_quietly() {
    "$@" > "$work_directory/log" 2>&1 && return
    { grep -m 10 -A 3 'error:' "$work_directory/log" || true; tail -n 20 "$work_directory/log"; } | cut -c 1-300
    exit 1
}

install_debian_packages() {
    dpkg --status "$@" &> /dev/null && return
    run_quietly apt-get update
    DEBIAN_FRONTEND=noninteractive run_quietly apt-get install --yes --no-install-recommends "$@"
}

# Usage: fill_cache NAME FUNCTION. The function fills $cache/NAME, once, even if checks run concurrently.
fill_cache() {
    (
        flock 9
        [[ -e $cache/$1/.complete ]] && exit
        rm -rf "${cache:?}/$1"
        "$2" "$cache/$1"
        touch "$cache/$1/.complete"
    ) 9> "$cache/$1.lock"
}

# Usage: activate_environment [EXTRA...]. Puts a virtual environment first on the PATH, which has the
# requirements for building and running proxim with those extras, but not proxim.
activate_environment() {
    local name
    python3 -c 'import runpy, sys; print(*runpy.run_path("ci/test.py")["list_requirements"](*sys.argv[1:]), sep="\n")' \
        "$@" > "$work_directory/requirements"
    name=env-$(python3 -VV | cat - "$work_directory/requirements" | git hash-object --stdin)
    fill_cache "$name" install_requirements
    export PATH=$cache/$name/bin:$PATH
}

install_requirements() {
    run_quietly python3 -m venv "$1"
    run_quietly "$1/bin/pip" install --no-compile --requirement "$work_directory/requirements"
}

# The generated C is the same for every platform and Python, so all checks share one translation.
translate_cython() {
    local name
    name=c-$({
        git ls-files --stage setup.py 'proxim/*.'{pyx,pxd,pxi,h}
        python -c 'import Cython, numpy; print(Cython.__version__, numpy.__version__)'
        echo "${PROXIM_BOUNDS_CHECKS:-}"
    } | git hash-object --stdin)
    fill_cache "$name" generate_c_sources
    mkdir -p build
    cp -r "$cache/$name" build/cython
}

generate_c_sources() {
    PROXIM_LEVELS=all run_quietly "${prefix[@]}" python setup.py --version
    mv build/cython "$1"
}

# Forced inlining makes the kernels fast, and slow to compile. This flag turns it off.
no_forced_inlining=-Dalways_inline=unused

# Usage: use_compiler COMMAND [FLAG...]. The flags come last, so they override those of setup.py.
use_compiler() {
    printf '#!/bin/sh\nexec %s %s "$@" %s\n' "$(command -v ccache)" "$1" "${*:2}" > "$work_directory/cc"
    chmod +x "$work_directory/cc"
    export CC=$work_directory/cc LDSHARED="$1 -shared"
}

build_in_place() {
    run_quietly "${1:-python}" setup.py build_ext --inplace
    export PYTHONPATH=$PWD
}

# Usage: install_platform_wheels PLATFORM VERSION DIRECTORY PACKAGE... Installs wheels for another Python.
install_platform_wheels() {
    local platforms
    IFS=, read -ra platforms <<< "$1"
    run_quietly pip install --no-compile --only-binary :all: "${platforms[@]/#/--platform=}" \
        --python-version "$2" --target "$3" "${@:4}"
}

# Usage: create_environment PYTHON. That is a command, or a version such as 3.14t to get from conda-forge.
create_environment() {
    local base=$1
    if [[ $1 == 3.* ]]; then
        fill_cache "python-$1" install_conda_python
        base=$cache/python-$1/bin/python
    fi
    "$base" -m venv --clear "$work_directory/env"
}

install_conda_python() {
    local version=${1##*-} package="python"
    [[ $version == *t ]] && package="python-freethreading"
    run_quietly micromamba create --yes --prefix "$1" --channel conda-forge "$package=${version%t}"
}

# Usage: run_tests NAME... [-- pytest arguments], with the command in the array `python`.
# NAME is GROUP/MODULE for tests/GROUP/test_MODULE.py.
# Each file runs in its own process, to isolate crashes. `report_results` exits.
python=(python)
failed=()
run_tests() {
    local names=() name status
    while (($#)) && [[ $1 != -- ]]; do
        names+=("$1")
        shift
    done
    for name in "${names[@]}"; do
        status=0
        "${prefix[@]}" "${python[@]}" -m pytest -q --tb=short "tests/${name/\///test_}.py" "${@:2}" \
            < /dev/null > "$work_directory/report" 2>&1 || status=$?
        echo "${PROXIM_SIMD:+$PROXIM_SIMD }$name: $(tail -n 1 "$work_directory/report")"
        # Exit status 5 means that no test was selected, but under Wine it can also mean a crash.
        if ((status != 0 && status != 5)) || ! tail -n 1 "$work_directory/report" | grep -qE ' in [0-9.]+s'; then
            cat "$work_directory/report"
            failed+=("${PROXIM_SIMD:+$PROXIM_SIMD/}$name")
        fi
    done
}

# Usage: find_tests_containing TEXT. Prints the NAME of each test file that contains TEXT.
find_tests_containing() {
    grep -l "$1" tests/*/test_*.py | sed 's|^tests/||; s|/test_|/|; s|\.py$||'
}

list_simd_targets() {
    "${python[@]}" -P -c 'import proxim; print(*reversed(proxim.get_config()["simd_available"]))'
}

report_results() {
    ((${#failed[@]} == 0)) || { echo "FAILED: ${failed[*]}"; exit 1; }
    echo "passed in $SECONDS s"
}

activate_environment
