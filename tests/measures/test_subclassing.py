"""Tests subclasses of Measure that define their own KernelSpec."""

import copy
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import proxim as px
from proxim._engine.measure.kernel_spec import Fallback, KernelSpec, Postprocess, Term


class Euclidean(px.Measure):
    """A user-defined measure with the same class name as a built-in one."""

    def _make_kernel_spec(self):
        return KernelSpec((Term.POWER_DIFF,), Postprocess.SUM, Fallback.BY_DIFFERENCE, p=1.5)


def test_subclass_computes_copies_and_pickles(rng):
    measure, X = Euclidean(weights=[1, 2, 3]), rng.random((20, 3))
    assert type(copy.deepcopy(measure)) is type(pickle.loads(pickle.dumps(measure))) is Euclidean
    assert type(pickle.loads(pickle.dumps(px.Euclidean()))) is px.Euclidean
    assert not measure.axioms
    expected = cdist(X, X, "minkowski", p=1.5, w=[1, 2, 3]) ** 1.5
    np.testing.assert_allclose(px.pairwise(X.astype("f4"), None, measure), expected, 1e-5)


@pytest.mark.parametrize(
    ("kernel_spec", "message"),
    [
        (KernelSpec((Term.SQUARED_DIFF,), Postprocess.SUM, Fallback.BY_DIFFERENCE, p=1), "its p="),
        (KernelSpec((Term.ABSOLUTE_DIFF,), Postprocess.RATIO), "takes 2 terms"),
    ],
)
def test_invalid_kernel_spec_is_rejected(kernel_spec, message):
    class InvalidMeasure(px.Measure):
        def _make_kernel_spec(self):
            return kernel_spec

    with pytest.raises(ValueError, match=message):
        InvalidMeasure()
