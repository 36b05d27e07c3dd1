"""Reductions, which consume the tiles of a problem and keep some of the values, or a summary.

The executor calls the hooks of a `Reduction` (see types.pxd) in this order:

    per task:  start_task -> process_tile, for each tile -> merge_task
    once:      finalize

A reduction that also has `get_threshold` and `add_candidates` lets an index skip pairs.

- `matrix`: every value, as a dense or condensed matrix.
- `top_k`: the k nearest neighbors of each row, by partial sorting and two-way merges.
- `radius`: the neighbors within a threshold, in CSR format; `row_sorting` sorts their rows.
- `count`: the number or integer weight of the rows within a threshold.
- `weighted_sum`: the product of the matrix with weight vectors.
- `aggregate`: each row's minimum, maximum, mean or count per segment of columns; `aggregate_states`
  merges and finalizes the partial results.
- `moments`: each feature's count, extremes, mean and variance, by Chan's parallel algorithm.

These modules export only C functions. Python calls them through `proxim._core`.
"""
