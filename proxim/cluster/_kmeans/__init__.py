"""k-means and its relatives: Lloyd's iteration under every measure that has a closed-form center.

    kmeans      reads the arguments, and builds the result; `containers` converts its centers
    objective   the center that each measure has, and the cost that it minimizes
    seeding     greedy k-means++
    lloyd       the iteration, with its stopping rule and empty clusters, on any RowSet
    local_rows  the RowSet of rows in memory; proxim.dask has that of chunks

A RowSet assigns rows and computes centers. Assignments are exact. `bounded_search` embeds the rows
as float32 points, `yinyang` labels nearly all of them with bounds that it carries between
iterations and renews from `point_codes`, and the engine searches for the rest. `mean_centers`
updates sums by the rows that moved, and `median_centers` scans presorted columns with
`order_statistics`.
"""
