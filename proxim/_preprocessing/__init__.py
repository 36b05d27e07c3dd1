"""Preprocessing: scaling, binning, dropping incomplete rows and balancing weights.

`standardize` (z-score or min-max scaling) and `discretize` (equal-width or equal-frequency binning)
read a dataset, compute its moments, and return the values with a picklable transform for new rows.
Sparse rows are densified one block at a time.
"""

from proxim._preprocessing.binning import Binner, Discretized, discretize
from proxim._preprocessing.incomplete import Complete, drop_incomplete
from proxim._preprocessing.scaling import Scaler, Standardized, standardize
from proxim._preprocessing.weights import balance_weights

__all__ = [
    "Binner",
    "Complete",
    "Discretized",
    "Scaler",
    "Standardized",
    "balance_weights",
    "discretize",
    "drop_incomplete",
    "standardize",
]
