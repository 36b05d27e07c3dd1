"""Indexes decide which pairs of rows are computed. They never change a value.

Each directory implements the `IndexType` of `interface.pxd`, with a cost model, in its `index.pyx`.
`registry.pyx` lists the implementations::

    planner   supports -> estimate_cost -> build -> run_trial -> configure
    executor  start_job -> search, once per task
                             |  candidates, which may precede reduction.get_threshold
                             v
                           tile kernels -> reduction.process_tile

- `brute_force`: a cache-blocked scan of all pairs, of dense rows or of sparse rows.
- `kd_tree`: a k-d tree with branch-and-bound search, by single queries or SIMD packets, for up to
  32 features.
- `metric_tree`: a recursive Voronoi partition, pruned by the triangle inequality, for any metric.
- `scalar_quantizer`: filter and refine on 8-bit scalar quantization with exact error bounds, and
  optionally a PCA filter before it, for many features.
- `inverted_index`: posting lists of sparse rows, with pruning by bounds on the inner product.
- `bit_sliced`: one bitmap per feature, summed by bit-sliced counters, for sparse fingerprints.

`distance_bounds.pxd` and `inner_product_bounds.pxd` convert a reduction's threshold to a search
radius or a minimum inner product, with a tolerance for rounding error. `metric_space.pxd` does so
for any metric, and `pivot_scan` computes such distances outside a reduction. `cost_model.pxd` and
`partition.pxd` hold the shared costs and task sizes, and `neighborhood` predicts a tree's cost.
"""
