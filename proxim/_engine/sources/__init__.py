"""Sources: the rows on one side of a problem, in the form that the engine reads.

    dense array       -> source      -> packed blocks     -> kernels
    CSR matrix        -> sparse      -> nonzero entries   -> sparse scan or inverted index
    distance matrix   -> precomputed -> values of a tile  -> reduction
    list of objects   -> objects     -> values of a tile  -> reduction

The last two compute their own values through `Source.evaluate`, with the helpers in
`external_values`. `row_subset` executes a problem on selected rows, `completeness` counts the
missing values of each row, and `duplicates` finds identical rows.
"""
