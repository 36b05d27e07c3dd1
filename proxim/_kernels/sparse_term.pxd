# The sparse forms of the terms. The table in distance/terms.pxi assigns one to each term, and
# compute_intersection_term in _engine/sources/sparse.pxd evaluates them.

cdef enum SparseTerm:
    NOT_SPARSE  # the term needs every feature
    NOT_DECOMPOSABLE  # the features that are zero in both rows can be merged, but each pair needs compute_merged_pair
    PRODUCTS
    SQUARED_DIFFS
    SQUARED_SUMS
    ABSOLUTE_DIFFS
    ABSOLUTE_SUMS
    RELATIVE_DIFFS
    SQUARED_RELATIVE_DIFFS
    CHI_SQUARES
    UNEQUAL_COUNTS
    UNION_COUNTS
