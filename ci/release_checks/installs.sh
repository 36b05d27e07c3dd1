#!/usr/bin/env bash
# Usage: installs.sh [wheel|sdist|git]... Installs proxim in a fresh environment from each source: the repaired
# manylinux wheel, the sdist and a git URL. Then runs check_install.py and the examples outside the checkout.
source "$(dirname "$0")/common.sh"
install_debian_packages qemu-user
(($#)) || set -- wheel sdist git

unset PROXIM_LEVELS
checkout=$PWD dist=$work_directory/dist
mkdir "$work_directory/scripts"
cp ci/check_install.py examples/*.py "$work_directory/scripts"
cd "$work_directory/scripts"
base_python=$(command -v python)
PATH=$work_directory/env/bin:$PATH

for origin in "$@"; do
    echo "== $origin"
    create_environment "$base_python"
    case $origin in
    wheel)
        run_quietly "$checkout/ci/build.sh" "$dist"
        wheel=$(echo "$dist"/*manylinux*.whl)
        python "$checkout/ci/check_wheel.py" "$wheel"
        url=file://$wheel
        ;;
    sdist)
        run_quietly pip install build
        run_quietly python -m build --sdist --outdir "$dist" "$checkout"
        url=file://$(echo "$dist"/*.tar.gz)
        ;;
    git) url=git+file://localhost$checkout ;;  # pip 23 rejects a URL without a host
    *)
        echo "the source must be wheel, sdist or git, not $origin" >&2
        exit 2
        ;;
    esac
    # Without the cache, pip cannot reuse a wheel that it built in an earlier run.
    run_quietly pip install --no-compile --no-cache-dir "proxim[examples] @ $url"
    for script in ./*.py; do
        MPLBACKEND=Agg run_quietly "${prefix[@]}" python "$script"
        echo "$script: $(tail -n 1 "$work_directory/log")"
    done
    # On a processor without AVX, a source install must fall back to plain, and a wheel to baseline.
    [[ $origin == wheel ]] && fallback_target=baseline || fallback_target=plain
    qemu-x86_64 -cpu Nehalem "$work_directory/env/bin/python" check_install.py "$fallback_target"
done
report_results
