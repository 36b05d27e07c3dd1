"""Exact search in a metric tree, for every measure that ranks like a metric.

    reference rows -> build -> MetricTree -> query (a block of queries at a time) -> reduction

`build` makes a recursive Voronoi partition, as in Brin's GNAT: each node samples up to 48 pivots,
and gives every row to the cell of its nearest pivot. `query` is a depth-first branch-and-bound
search. It excludes a cell by its covering radius or by the hyperplane between two pivots, and rows
of a leaf by their distance to its pivot. For Euclidean distances the hyperplane bound is exact
(Hilbert exclusion, Connor et al.). The tree sees only distances, so it serves any storage, and
user-defined functions.
"""
