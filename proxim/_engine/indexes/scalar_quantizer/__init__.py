"""Exact search by 8-bit scalar quantization, for dense rows with many features.

    reference rows -> train -> QuantizedIndex -> query (many queries)      -> reduction
                                              -> pca_filter (few queries)  -> reduction

This is filter and refine. `train` fits the quantizer to a sample and rounds each row to 8-bit
codes, with a bound on its quantization error. `codes` multiplies codes with integer SIMD
instructions, and `error_bounds` converts a product to an interval that contains the pair's exact
score. `query` runs `block_filter` over the reference rows, once per pair if they are the queries
too, and `candidates` keeps the rows whose lower bound is within the k-th smallest upper bound.
`pca_filter` first tests shorter codes, projected on the axes from `principal_axes`, to read less
memory. All only select candidates; the measure's kernels compute the values.
"""
