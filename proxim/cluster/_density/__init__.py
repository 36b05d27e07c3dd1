"""Density-based clustering, in memory linear in the rows.

- `dbscan`: DBSCAN. The radius searches in `radius_graph` count neighbors, join the core rows by
  union-find, and attach the border rows. For dense rows of up to three features, `grid_graph` does
  so on the uniform grid of `grid`, and leaves only the borderline rows to those searches.
- `stored_graph`: DBSCAN on a sparse precomputed graph.
- `connected`: connected components of the threshold graph, as DBSCAN with only core rows.
- `butina`: Butina's clustering. It counts neighbors, and passes the neighbor lists of one batch of
  rows at a time to `sphere_exclusion`.
- `hdbscan`: HDBSCAN. `density_tree` holds the single linkage hierarchy under the mutual
  reachability distance, from `_hierarchical.minimum_spanning_tree`. `excess_of_mass` condenses it
  and selects its clusters, and `cluster_centers` summarizes them.
"""
