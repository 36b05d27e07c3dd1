"""Single-pass clustering, in which each row joins its nearest cluster or starts a new one.

- `sequential`: Hartigan's leader clustering, and the basic sequential algorithmic scheme (BSAS)
  for the other rules. It passes chunks of the proximity matrix to the loops in `assignment`. The
  loop for cluster means is in `_centers.centroids`.
- `sweep`: leader clustering at geometrically spaced thresholds and in several row orders, compared
  with `discover` by the adjusted Rand index.
"""
