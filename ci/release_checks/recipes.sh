#!/usr/bin/env bash
# In a bounds-checked build, the guides of docs/contributing.md work as written, and an off-by-one
# error in a measure's loop over features raises IndexError.
source "$(dirname "$0")/common.sh"

export PROXIM_LEVELS=plain PROXIM_BOUNDS_CHECKS=1
translate_cython
python ci/recipes.py apply
use_compiler gcc -O0 $no_forced_inlining
build_in_place
python ci/recipes.py check
python ci/recipes.py plant
build_in_place
run_quietly python ci/recipes.py detect
report_results
