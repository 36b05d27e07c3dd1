"""Run after `pip install --no-build-isolation --no-deps .` in this directory."""

import numpy as np
import route

import proxim as px

stops = np.random.default_rng(0).normal(size=(1000, 3)) * [1, 10, 100]
steps = np.diff(stops, axis=0)
precision = np.linalg.inv(np.cov(stops.T))

length = route.length(stops, px.Mahalanobis.fit(stops))
np.testing.assert_allclose(length, np.sqrt((steps @ precision * steps).sum(1)).sum(), rtol=1e-12)
print(f"C: the route is {length:.1f} long")
