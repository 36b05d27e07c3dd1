"""Exact search in a bit-sliced signature index, for binary rows with few set bits.

    reference rows -> build -> BitSlicedIndex -> query -> candidates -> reduction

`build` sorts the rows by population count and transposes them into one bitmap per feature.
`query` converts the reduction's threshold to a minimum number of shared bits. It skips a block of
rows whose population counts cannot reach that number (the Swamidass-Baldi bound), and counts the
mismatches of the other blocks with bit-sliced counters and carry-save adders. It only selects
candidates; the measure's kernels compute the values.
"""
