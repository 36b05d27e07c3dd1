"""Exact k-nearest-neighbor and radius search.

Data flow: search.py builds a `Problem`, removes the nearly empty reference rows (completeness.py)
and surplus copies (candidates.py), and runs the engine's top-k or radius reduction, for which the
planner selects an index. `Index` (index.py) keeps a copy of the reference and its prepared form
between searches (segments/), and writes it to a file (index_file/).

The results of searches give predictions (weighting.py), outlier factors (outlier_factor.py) and the
values of missing cells (donors.py and imputation.py).
"""
