"""Clustering in which a medoid or a mean represents each cluster.

- `kmedoids`: PAM's BUILD step and several restarts. It passes chunks of the proximity matrix to
  `fasterpam`, which evaluates and applies FasterPAM's swaps.
- `refine`: Lloyd's iteration with a Mahalanobis distance per group.
- `centroids`: the loops of BSAS and of centroid linkage, which update means in place. `means`
  creates their storage from a Problem, in dense form or as `sparse_means`.
"""
