"""Compares the values and times of three distance matrices with SciPy's, on real data."""

import timeit
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_wine

import proxim as px


def measure_min_seconds(call) -> float:
    return min(timeit.repeat(call, number=1, repeat=3))


print(f"Instruction set: {px.get_config()['simd']}. Both libraries run on one thread.\n")
print(f"{'data':20}{'measure':26}{'largest difference':>19}{'speed-up':>10}")
for name, X in (("wine", load_wine().data), ("digits", load_digits().data[:600])):
    weights = np.linspace(1, 2, X.shape[1])
    precision = np.linalg.pinv(np.cov(X.T))
    jobs = {
        "weighted Minkowski, p=3": (
            px.Minkowski(3, weights=weights),
            "minkowski",
            {"p": 3, "w": weights},
        ),
        "Mahalanobis": (px.Mahalanobis.fit(X), "mahalanobis", {"VI": precision}),
        "cosine": (px.Cosine(), "cosine", {}),
    }
    for label, (measure, metric, options) in jobs.items():
        proxim_call = partial(px.pairwise, X, X, measure, workers=1)
        scipy_call = partial(cdist, X, X, metric, **options)
        difference = np.abs(proxim_call() - scipy_call()).max()
        assert difference < 1e-8, f"{label} disagrees with SciPy on {name}"
        data = f"{name} {X.shape[0]} x {X.shape[1]}"
        speedup = measure_min_seconds(scipy_call) / measure_min_seconds(proxim_call)
        print(f"{data:20}{label:26}{difference:19.1e}{speedup:9.1f}x")
