"""Test the guides of docs/contributing.md, and the bounds checks, in the current directory.

`apply` and `plant` edit the sources. After a build with PROXIM_BOUNDS_CHECKS=1, `check` runs the
guides' examples, and `detect` expects an IndexError from each off-by-one error of `plant`.
"""

import doctest
import re
import sys
from pathlib import Path

PAGE = Path("docs/contributing.md").read_text("utf-8")
# For each file: a loop bound, its off-by-one replacement, and a call that runs the loop.
OFF_BY_ONE_ERRORS = {
    "proxim/_kernels/distance/microkernel.pxi": (
        "feature_count = y.shape[1] - ",
        "feature_count = y.shape[1] + 1 - ",
        "px.pairwise(np.eye(16), np.eye(16), 'manhattan')",
    ),
    "proxim/_kernels/distance/single_pair.pxi": (
        "while k < feature_count:",
        "while k <= feature_count:",
        "px.Manhattan()(np.ones(16), np.zeros(16))",
    ),
}


def find_code_blocks(language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def replace_first(path: Path, old: str, new: str) -> None:
    text = path.read_text() if path.exists() else ""
    assert old in text, f"{path} does not contain {old!r}"
    path.write_text(text.replace(old, new, 1))


def collect_unraisable_errors(code: str) -> list[type[BaseException]]:
    """Run `code`, and return the types of the exceptions from its functions without the GIL."""
    error_types = []
    sys.unraisablehook = lambda unraisable: error_types.append(unraisable.exc_type)
    exec(f"import numpy as np; import proxim as px; {code}", {})
    return error_types


def apply_diffs() -> None:
    for file_diff in re.split(r"^--- ", "".join(find_code_blocks("diff")), flags=re.MULTILINE)[1:]:
        name, _, hunks = file_diff.partition("\n")
        for lines in map(str.splitlines, hunks.split("\n\n")):
            old = "".join(f"{line[1:]}\n" for line in lines if line[0] != "+")
            replace_first(Path(name), old, "".join(f"{line[1:]}\n" for line in lines))


def check_index_guide() -> None:
    """Check that the planner chooses the guide's index, and that it matches brute force."""
    import numpy as np

    from proxim._engine.planner import PlanDescription, PlanOverride
    from proxim._neighbors.search import find_radius_neighbors
    from proxim._pairwise.problem import Problem
    from proxim._utils.scheduler import Scheduler

    X, Y = np.random.default_rng(0).integers(0, 9, (2, 300, 3)).astype(float)
    problem = Problem.from_query_and_reference("euclidean", X, Y)
    plans: list[PlanDescription] = []
    actual = find_radius_neighbors(
        problem, Scheduler(plan_override=PlanOverride(on_plan=plans.append)), 2
    )
    assert [plan.index_name for plan in plans] == ["sorted_rows"], plans
    np.testing.assert_array_equal(
        actual.indices, np.nonzero(problem.compute_matrix(Scheduler()) <= 2)[1]
    )


def check_examples() -> None:
    names = {"np": __import__("numpy"), "__name__": "__main__"}
    exec(find_code_blocks("python")[0], names)
    examples = "".join(find_code_blocks("pycon"))
    test = doctest.DocTestParser().get_doctest(examples, names, "guides", None, 0)
    failed_count, attempted_count = doctest.DocTestRunner().run(test)
    if failed_count or not attempted_count:
        sys.exit(f"{failed_count} of {attempted_count} examples in docs/contributing.md failed")
    check_index_guide()
    for _, _, code in OFF_BY_ONE_ERRORS.values():
        if collect_unraisable_errors(code):
            sys.exit(f"{code} raised an exception before any error was planted")


def plant_errors() -> None:
    for name, (old, new, _) in OFF_BY_ONE_ERRORS.items():
        replace_first(Path(name), old, new)


def detect_errors() -> None:
    for name, (_, _, code) in OFF_BY_ONE_ERRORS.items():
        if IndexError not in collect_unraisable_errors(code):
            sys.exit(f"{code} raised no IndexError for the off-by-one error in {name}")


if __name__ == "__main__":
    commands = {
        "apply": apply_diffs,
        "check": check_examples,
        "plant": plant_errors,
        "detect": detect_errors,
    }
    commands[sys.argv[1]]()
