"""Exact search in a k-d tree, for rows with few features or a low intrinsic dimension.

    reference rows -> build -> KdTree -> query (one query at a time)             -> reduction
                                      -> packet_query (one SIMD vector of them)  -> reduction

`build` bulk-loads the tree: it partitions the rows recursively along their widest feature into
leaves of ROW_ALIGNMENT rows, and groups the leaves into a bounding volume hierarchy with FANOUT
children per node; `node_splits` has the partitioning of one node.

`query` is a depth-first branch-and-bound search that visits the nearest child first. `packet_query`
is packet traversal: spatially close queries descend the tree together, one in each SIMD lane. Both
only select candidates; the measure's kernels compute the values.
"""
