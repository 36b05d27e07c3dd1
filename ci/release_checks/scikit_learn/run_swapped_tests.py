"""Runs scikit-learn's installed test modules with the classes of proxim.sklearn swapped in.

Only the tests that fit a swapped class are counted. The run fails if one of them fails without an
entry in expected_failures.py, or if an entry matches no failure. Arguments are passed to pytest.
"""

import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pytest
import sklearn
from expected_failures import EXPECTED_FAILURES

import proxim.sklearn

TEST_MODULES = [
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "neighbors/tests/test_lof.py",
    "impute/tests/test_knn.py",
    "impute/tests/test_common.py",
    "cluster/tests/test_dbscan.py",
    "cluster/tests/test_hdbscan.py",
    "cluster/tests/test_hierarchical.py",
    "cluster/tests/test_k_means.py",
]


class SwapPlugin:
    """Swaps the classes in, and records the outcome of each test that fits one."""

    def __init__(self) -> None:
        self.has_fitted = False
        self.outcomes: dict[str, Counter[str]] = defaultdict(Counter)  # by module
        self.reasons: Counter[str] = Counter()
        self.matched_patterns: set[str] = set()

    def record_calls(self, fit: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fit)
        def record_and_fit(*arguments: Any, **keywords: Any) -> Any:
            self.has_fitted = True
            return fit(*arguments, **keywords)

        return record_and_fit

    def swap_classes(self) -> None:
        """Replace each class in every module of scikit-learn, so that its functions use it too."""
        modules = [module for name, module in sys.modules.items() if name.startswith("sklearn.")]
        for name in proxim.sklearn.__all__:
            cls = getattr(proxim.sklearn, name)
            if (original := cls.__bases__[-1]).__name__ == name:
                cls.fit = self.record_calls(cls.fit)
                for module in modules:
                    if vars(module).get(name) is original:
                        setattr(module, name, cls)

    def find_reason(self, test_name: str) -> str | None:
        for reason, patterns in EXPECTED_FAILURES.items():
            for pattern in patterns.split():
                if fnmatchcase(test_name, pattern) or test_name.partition("[")[0] == pattern:
                    self.matched_patterns.add(pattern)
                    return reason
        return None

    def pytest_runtest_setup(self) -> None:
        self.has_fitted = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Iterator[Any]:
        report = yield
        if report.failed and (reason := self.find_reason(item.name)):
            report.outcome, report.wasxfail = "skipped", reason
            self.reasons[reason] += 1
            self.outcomes[item.path.name]["expected failures"] += 1
        elif report.failed or (report.passed and report.when == "call" and self.has_fitted):
            self.outcomes[item.path.name][report.outcome] += 1
        return report


def main() -> None:
    plugin, package = SwapPlugin(), Path(sklearn.__file__).parent
    plugin.swap_classes()
    options = ["-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
    paths = [str(package / path) for path in TEST_MODULES]
    status = pytest.main([*options, f"--rootdir={package}", *paths, *sys.argv[1:]], [plugin])
    print(f"scikit-learn {sklearn.__version__}")
    for name, counts in [
        *plugin.outcomes.items(),
        ("total", sum(plugin.outcomes.values(), Counter())),
    ]:
        print(f"{name}: " + ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    for reason, count in plugin.reasons.most_common():
        print(f"{count:4} {reason}")
    patterns = {pattern for text in EXPECTED_FAILURES.values() for pattern in text.split()}
    if not sys.argv[1:] and (unused_patterns := sorted(patterns - plugin.matched_patterns)):
        sys.exit(f"expected to fail, but did not: {unused_patterns}")
    sys.exit(status)


if __name__ == "__main__":
    main()
