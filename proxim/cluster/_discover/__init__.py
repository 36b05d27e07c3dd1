"""Clustering without parameters, from a neighbor graph and from coordinates that fit the measure.

`discover` runs these stages:

1. `dequantization` jitters the discrete features that `feature_table` reads, and `distances` turns
   the measure into a distance.
2. `neighbor_graph` builds the k-nearest-neighbor graph, weighted by shared nearest neighbors, and
   `coordinates` embeds its nodes. `linkage_forest` joins the nodes into small groups, the leaves.
3. `merge_tree` merges the leaves, except across a boundary with enough `evidence`. That finds
   separate clusters of any shape.
4. Each `region` between strong boundaries has candidate partitions from the graph, from k-means and
   from a Gaussian `mixture`. `selection` tests them against a single group, and chooses one. That
   finds compact clusters that overlap. A `student_mixture` then refines their boundaries.
5. `hierarchy` runs stages 3 and 4, and arranges the clusters in a tree for the other counts.
"""
