"""Exact search in an inverted index, for sparse rows.

    sparse reference rows -> build -> InvertedIndex -> accumulate (all pairs)     -> reduction
                                                    -> query (within a threshold) -> reduction

`build` makes one posting list per feature, of the rows that have it, and a dense column for each
of the most frequent features. `accumulate` is term-at-a-time evaluation of the exact sums of a
query with all rows, as in Gustavson's sparse matrix product. `query` adds prefix filtering with
Cauchy-Schwarz bounds on the suffixes, as in L2AP: it selects candidates from the query's rarest
features, and `brute_force.sparse_scan` computes their values.
"""
