from typing import Any

import numpy as np

from proxim._data.columns import Array

EDGE_DTYPE: np.dtype[Any]

def make_linkage_matrix(pairs: Array, heights: Array) -> Array: ...
def make_linkage_from_edges(edges: Array) -> Array: ...
