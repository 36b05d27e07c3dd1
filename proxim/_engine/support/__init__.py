"""Data structures and utilities used by the indexes, the reductions and clustering.

- `memory`: an arena allocator, and access to result matrices of either precision.
- `selection`: quickselect, quicksort and bucket sort of neighbors, by value and then by index.
- `top_k_buffer`: the k best neighbors of each row, in a sorted array or in a reservoir.
- `union_find`: a disjoint-set forest with path halving.
- `gil`: the call from Python into code that runs without the GIL.
- `hints`: branch prediction and prefetch hints.

None of them depends on a measure or an index.
"""
