"""Agglomerative hierarchical clustering.

`linkage` validates the arguments and calls `methods.build_linkage`, which selects an algorithm. The
algorithm gives a pair of rows and a height per merge, and `linkage_matrix` converts those to
SciPy's linkage matrix, which `agglomerate` cuts into labels.

- single: `minimum_spanning_tree`, by Borůvka's algorithm (`boruvka`) or Sibson's SLINK (`slink`).
- complete, average, weighted, ward: the nearest-neighbor chain with Lance-Williams updates
  (`nn_chain`), on the condensed matrix.
- ward, for many Euclidean rows: reciprocal nearest neighbors among the cluster means (`ward`).
- centroid, median: Müllner's generic algorithm on the cluster means (`_centers.centroids`).
"""
