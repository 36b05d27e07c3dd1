"""The sphere fit starts near the optimum for flat point sets."""

from unittest import mock

import numpy as np

import proxim as px
from proxim._sets.sphere_fit import _Radii


def test_elongated_points_need_few_newton_steps(rng):
    points = rng.normal(size=(5000, 3)) * [100, 1, 1]
    with mock.patch.object(
        _Radii, "compute_step", autospec=True, side_effect=_Radii.compute_step
    ) as compute_step:
        sphere = px.Hypersphere.fit(points)
    assert compute_step.call_count <= 4
    # The best plane is a limit of spheres, so it bounds the cost of the best sphere.
    plane_cost = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[-1] ** 2
    assert (sphere.distance(points) ** 2).sum() <= plane_cost
