"""Matrices, sums, searches, proximity to sets and k-means over Dask arrays and frames.

Data flow
---------
    Dask array or frame --_chunks, _frames--> ChunkedDataset --_fitting--> delayed fitted measure
    (query chunk, reference chunk, fitted measure) --local engine--> block --merge--> result

Algorithms
----------
Each pair of row chunks is one task (a block nested-loop join). Nearest neighbours and set
aggregates are merged in a tree reduction of fixed shape, so that results are reproducible. Fitting
maps the measure's own estimator over the chunks, and shapes use a tall-skinny QR decomposition.
"""

from proxim.dask._fitting import fit
from proxim.dask._kmeans import kmeans
from proxim.dask._pairs import nearest, pairwise
from proxim.dask._sets import point_to_set
from proxim.dask._sums import count_within, sum_pairwise
from proxim.dask._within import within

__all__ = [
    "count_within",
    "fit",
    "kmeans",
    "nearest",
    "pairwise",
    "point_to_set",
    "sum_pairwise",
    "within",
]
