#!/usr/bin/env bash
# Usage: versions.sh oldest|newest PYTHON [pytest arguments]. Builds and tests in a fresh environment,
# on the minimum versions in pyproject.toml or on the newest releases. PYTHON is a command or a version.
# The oldest have wheels for Python 3.11 and 3.12; the newest NumPy and SciPy need 3.12 or later.
mode=${1:?oldest or newest} version=${2:?a Python}
shift 2
source "$(dirname "$0")/common.sh"

create_environment "$version"
export PATH=$work_directory/env/bin:$PATH
case $mode in
oldest)
    python - > "$work_directory/constraints" << 'END'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    settings = tomllib.load(file)
project = settings["project"]
extras = project["optional-dependencies"]
users = [extras[name] for name in extras.keys() - {"test", "docs", "lint", "bench"}]
for requirement in sum(users, project["dependencies"] + settings["build-system"]["requires"]):
    name, version = re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement).groups()
    print(f"{name}=={version}")
END
    # These tests use SciPy as their oracle. Its oldest version has other metrics and conventions than the ones
    # that proxim.distance follows, and gives 0 for weighted Yule.
    excluded=integrations/distance
    set -- --deselect='tests/measures/test_worked_values.py::test_scipy_aliases_match_cdist[yule]' "$@"
    ;;
newest)
    python -c 'import sys; sys.exit(sys.version_info < (3, 12) and "needs Python 3.12 or later")'
    : > "$work_directory/constraints"
    ;;
*)
    echo "the mode must be oldest or newest" >&2
    exit 2
    ;;
esac
install=(pip install --no-compile --constraint "$work_directory/constraints")
export PROXIM_LEVELS=${PROXIM_LEVELS:-avx2}
run_quietly "${install[@]}" setuptools Cython numpy
translate_cython
use_compiler gcc -O1
run_quietly "${install[@]}" --no-build-isolation ".[test]"

# Numba caps NumPy's version, so the tests that need Numba run before the upgrade.
with_numba=$(find_tests_containing numba)
run_tests $with_numba project/docs -- "$@"
if [[ $mode == newest ]]; then
    run_quietly pip install --upgrade numpy scipy
    python -c 'import numba' 2> /dev/null || run_quietly pip uninstall --yes numba
fi
pip list --format freeze | grep -iE '^(cython|dask|narwhals|numba|numpy|pandas|polars|sci)' | xargs
run_tests $(find_tests_containing "def test" | grep -vx -e "$with_numba" -e project/docs -e "${excluded:-}") -- "$@"
report_results
