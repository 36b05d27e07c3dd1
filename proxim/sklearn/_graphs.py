"""Sparse neighbor graphs in scikit-learn's format."""

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from proxim._data.columns import Array


def make_graph(
    values: Array, indices: Array, indptr: Array, column_count: int, mode: str
) -> csr_matrix | csr_array:
    """Return the float64 graph of `values`, or of ones if `mode` is "connectivity"."""
    # Given float32, scikit-learn converts the graph, which undoes the order within its rows.
    values = np.ones(len(values)) if mode == "connectivity" else values.astype(float, copy=False)
    if max(len(indices), column_count) < 2**31:  # some estimators require int32
        indices, indptr = indices.astype(np.int32), indptr.astype(np.int32)
    graph_class = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return graph_class((values, indices, indptr), shape=(len(indptr) - 1, column_count))
