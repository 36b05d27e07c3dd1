"""The checker for the metric axioms.

`_check` and `_matrix` hold the public functions. They compute a matrix of values, on the caller's
rows or on rows that `_probes` generates. `_evidence` gives each value an error interval, and an
axiom counts as violated only if it fails for all values in those intervals (interval arithmetic).

`_pairs`, `_undefined`, `_identity` and `_triangle` find the worst counterexamples (witnesses).
All triples are tested at once, as Chebyshev distances between the rows of the matrix. `_findings`
collects the witnesses and `_report` formats them.
"""
