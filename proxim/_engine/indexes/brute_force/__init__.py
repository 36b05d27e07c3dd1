"""Brute force: every pair is evaluated.

    dense rows  -> scan        -> tiles of values -> reduction
    sparse rows -> sparse_scan -> rows of values  -> reduction

`scan` is a cache-blocked loop over packed chunks of both sides, as in matrix multiplication.
`sparse_scan` intersects the nonzero features of two CSR rows with a hash join. The other indexes
call both modules to evaluate the candidates that they select. `dominant_entries` recomputes
the sparse Euclidean distances that a large column would cancel.
"""
