"""Internal validity indices, which score given labels from the proximities alone.

- `silhouette`: Rousseeuw's silhouette coefficient. It sorts the rows by label, and
  `silhouette_sums` adds up each chunk of the upper triangle by cluster, along rows and columns.
- `score_labels`: that and four more indices. `pair_scores` computes Dunn's index and DBCV, from
  each cluster's spanning tree (`prim`) and one pass over the pairs between clusters (`separation`).
  `center_scores` computes Davies-Bouldin and Calinski-Harabasz.
"""
