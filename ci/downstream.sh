#!/usr/bin/env bash
# Usage: ci/downstream.sh DIRECTORY. Builds the downstream examples against the wheel in that directory,
# as pip would for a user: in isolation, outside the checkout. Then runs them with the installed proxim.
set -euo pipefail
wheel=$(realpath "$1"/proxim-*.whl)
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cp -r "$(dirname "$0")/../examples/downstream/." "$work_directory"
# Extract the documented example package: each code block is written to the file named before it.
mkdir "$work_directory/central"
awk -v directory="$work_directory/central" '
    /^`[a-z]+\.[a-z]+`:$/ { file = directory "/" substr($0, 2, length($0) - 3); next }
    /^```$/ { file = ""; inside = 0 }
    inside { print > file }
    /^```./ && file { inside = 1 }' "$(dirname "$0")/../docs/recipes.md"
cd "$work_directory"

# Replace the placeholder URL with the wheel under test.
sed -i "s|\"proxim @ [^\"]*\"|\"proxim @ file://$wheel\"|" ./*/pyproject.toml
pip install --quiet --no-deps --target site ./cython_package ./c_extension ./central
test "$(PYTHONPATH=site python -c 'import central; print(central.most_central([[0], [4], [5]], "manhattan"))')" = 1
for script in compare_clusters.py c_extension/demo.py numba_function.py; do
    PYTHONPATH=$work_directory/site${PYTHONPATH:+:$PYTHONPATH} python "$script"
done
