"""The linkage matrix of all rows of X, including the nearly empty ones."""

import numpy as np

from proxim._data.columns import Array
from proxim._utils.scheduler import Scheduler
from proxim.cluster._components import flatten_forest
from proxim.cluster._hierarchical.linkage_matrix import make_linkage_matrix
from proxim.cluster._hierarchical.methods import build_linkage
from proxim.cluster._nearly_empty import ClusteredSubset


def build_full_linkage(subset: ClusteredSubset, scheduler: Scheduler, how: str) -> Array:
    """Return the linkage of `subset`, after each excluded row joins its representative at 0."""
    matrix, kept_rows = build_linkage(subset.problem, scheduler, how), subset.kept_rows
    if kept_rows is None or subset.representatives is None:
        return matrix
    children = matrix[:, :2].astype(np.int64)
    leaves = np.concatenate([np.arange(len(kept_rows)), children[:, 0]])
    flatten_forest(leaves)  # maps each node to one of its leaves
    excluded_rows = np.delete(np.arange(len(subset.representatives)), kept_rows)
    first_pairs = np.column_stack([excluded_rows, kept_rows[subset.representatives[excluded_rows]]])
    return make_linkage_matrix(
        np.vstack([first_pairs, kept_rows[leaves[children]]]),
        np.append(np.zeros(len(excluded_rows)), matrix[:, 2]),
    )
