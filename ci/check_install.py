"""Checks an installed proxim against NumPy, with no other package.

Usage: python ci/check_install.py [expected SIMD target; by default any except plain]
"""

import platform
import sys
import sysconfig

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import proxim as px


def check_measure(measure, X, Y, expected, tolerance):
    tolerances = {"rtol": tolerance, "atol": tolerance}
    values = px.pairwise(X, Y, measure, workers=2)
    assert_allclose(values, expected, **tolerances)
    assert_allclose(measure(X[0], Y[0]), expected[0, 0], **tolerances)
    assert_allclose(px.point_to_set(X, Y, measure, how="average"), expected.mean(1), **tolerances)
    order = np.argsort(values, axis=1, kind="stable")
    assert_array_equal(px.nearest(X, Y, measure, k=5).indices, order[:, :5])


def main():
    rng = np.random.default_rng(0)
    weights = rng.random(37)
    for dtype, tolerance in [("f8", 1e-12), ("f4", 1e-5)]:
        X, Y = (rng.normal(size=(row_count, 37)).astype(dtype) for row_count in (101, 1003))
        x, y = X.astype("f8")[:, None], Y.astype("f8")
        differences, precision = x - y, np.linalg.inv(np.cov(y.T))
        norms = np.linalg.norm(x, axis=2) * np.linalg.norm(y, axis=1)
        expected = {
            px.Euclidean(): np.linalg.norm(differences, axis=2),
            px.Chebyshev(): abs(differences).max(2),
            px.Minkowski(p=2.5, weights=weights): (weights * abs(differences) ** 2.5).sum(2) ** 0.4,
            px.Mahalanobis.fit(Y): np.sqrt((differences @ precision * differences).sum(2)),
            px.Cosine(): 1 - (x * y).sum(2) / norms,
        }
        for measure, values in expected.items():
            check_measure(measure, X, Y, values, tolerance)
    X, Y = (rng.integers(0, 4, (row_count, 200)) for row_count in (101, 1003))
    check_measure(px.HammingCount(), X, Y, (X[:, None] != Y).sum(2), 1e-14)
    X, Y = X == 0, Y == 0
    check_measure(px.Jaccard(), X, Y, (X[:, None] ^ Y).sum(2) / (X[:, None] | Y).sum(2), 1e-14)

    simd_target = px.get_config()["simd"]
    if sys.argv[1:] not in ([], [simd_target]):
        sys.exit(f"proxim chose {simd_target}, not {sys.argv[1]}")
    if simd_target == "plain" and not sys.argv[1:]:
        sys.exit("this build has no SIMD kernels")
    is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    if is_free_threaded and sys._is_gil_enabled():
        sys.exit("an import re-enabled the GIL")
    python = platform.python_version() + ("t" if is_free_threaded else "")
    print(f"passed: Python {python}, NumPy {np.__version__}, {platform.machine()}, {simd_target}")


if __name__ == "__main__":
    main()
