"""Common data and plans for the tests of sparse rows."""

import numpy as np
from plans import Algorithm

BRUTE_FORCE = Algorithm(0)
INVERTED_INDEX_PLAN = Algorithm.INVERTED_INDEX | Algorithm.PARALLEL_ON_X | Algorithm.MIRRORED
SPARSE_FEATURE_COUNT, SPARSE_BIT_COUNT = 70, 4100  # large enough to select the sparse kernels


def make_term_counts(rng, row_count, feature_count=500, nonzeros_per_row=8):
    """Return a clustered document-term matrix with Zipf-distributed terms."""
    probabilities = 1 / np.arange(1, feature_count + 1)
    probabilities = probabilities * nonzeros_per_row / probabilities.sum()
    prototypes = rng.random((row_count // 5, feature_count)) < probabilities
    shape = row_count, feature_count
    rows = prototypes[rng.integers(len(prototypes), size=row_count)] & (rng.random(shape) < 0.8)
    return (rows | (rng.random(shape) < 1 / feature_count)) * rng.integers(1, 4, shape)
