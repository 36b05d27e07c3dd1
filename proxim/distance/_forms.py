"""Square and condensed distance matrices: conversion and checks."""

import math
import warnings
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._utils.allocation import allocate_array
from proxim._utils.condensed import get_condensed_row_count
from proxim.distance._square import copy_triangle, fill_triangles, is_exactly_valid


def squareform(X: Any, force: str = "no", checks: bool = True) -> Array:
    """Convert a condensed vector to a square matrix, or the reverse, in the same dtype.

    Parameters
    ----------
    force
        "tomatrix" raises ValueError unless X is a vector, and "tovector" unless X is a matrix.
    checks
        Whether a matrix must be symmetric with a zero diagonal. Its upper triangle is used.

    Examples
    --------
    >>> from proxim.distance import squareform
    >>> squareform([1, 2, 3]).tolist()
    [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    """
    X = np.ascontiguousarray(X)
    if force != "no" and X.ndim != {"tomatrix": 1, "tovector": 2}.get(force.lower(), X.ndim):
        raise ValueError(f"force={force!r} does not apply to an X of shape {X.shape}")
    if X.ndim == 1:
        return _expand_to_matrix(X)
    if X.ndim != 2:
        raise ValueError(f"X must have one or two dimensions, not {X.ndim}")
    row_count = len(X)
    if X.shape[1] != row_count:
        raise ValueError(f"The matrix argument must be square, not of shape {X.shape}")
    if checks:
        is_valid_dm(X, throw=True, name="X")
    if X.dtype.hasobject:  # memcpy would skip reference counting, so copy with NumPy
        return X[np.triu_indices(row_count, 1)]
    vector = np.empty(row_count * (row_count - 1) // 2, X.dtype)
    copy_triangle(X, vector)
    return vector


def _expand_to_matrix(vector: Array) -> Array:
    row_count = get_condensed_row_count(len(vector))
    if row_count is None:
        raise ValueError(f"Incompatible vector size: {len(vector)} is not n (n - 1) / 2 for any n")
    if vector.dtype.hasobject:
        return np.append(np.zeros(1, vector.dtype), vector)[
            _expand_to_matrix(np.arange(len(vector)) + 1)
        ]
    matrix = allocate_array(
        (row_count, row_count), vector.dtype, "the square matrix", "keep it condensed"
    )
    fill_triangles(vector, matrix)
    return matrix


def _report_validity(
    problem: str | None, subject: str, name: str | None, throw: bool, warning: bool
) -> bool:
    if problem is None:
        return True
    message = f"{subject} {name!r} {problem}" if name else f"{subject} {problem}"
    if throw:
        raise ValueError(message)
    if warning:
        warnings.warn(message, stacklevel=3)
    return False


def is_valid_dm(
    D: Any, tol: float = 0.0, throw: bool = False, name: str | None = "D", warning: bool = False
) -> bool:
    """Return whether `D` is square and symmetric with a zero diagonal, within `tol`.

    For an invalid `D`, `throw` raises ValueError and `warning` warns. The message uses `name`.

    Examples
    --------
    >>> from proxim.distance import is_valid_dm
    >>> is_valid_dm([[0, 1], [1.1, 0]]), is_valid_dm([[0, 1], [1.1, 0]], tol=0.2)
    (False, True)
    """
    D, problem = np.asarray(D), None
    if not tol and is_exactly_valid(D):
        return True
    within = f" within tolerance {tol:g}" if tol else ""
    if D.ndim != 2 or D.shape[0] != D.shape[1]:
        problem = f"must be two-dimensional and square, not of shape {D.shape}"
    elif not (tol >= D - D.T if tol else D == D.T).all():
        problem = f"must be symmetric{within}"
    elif not (D.diagonal() <= tol if tol else D.diagonal() == 0).all():
        problem = f"diagonal must be zero{within}"
    return _report_validity(problem, "Distance matrix", name, throw, warning)


def is_valid_y(y: Any, warning: bool = False, throw: bool = False, name: str | None = None) -> bool:
    """Return whether `y` has the shape of a condensed matrix. See `is_valid_dm` for the options.

    Examples
    --------
    >>> from proxim.distance import is_valid_y
    >>> is_valid_y([1, 2, 3]), is_valid_y([1, 2])
    (True, False)
    """
    shape, problem = np.shape(y), None
    if len(shape) != 1:
        problem = f"must be one-dimensional, not of shape {shape}"
    elif get_condensed_row_count(shape[0]) is None:
        problem = f"must have n (n - 1) / 2 entries for some n, not {shape[0]}"
    return _report_validity(problem, "Condensed distance matrix", name, throw, warning)


def num_obs_dm(d: Any) -> int:
    """Return the number of observations in the square distance matrix `d`.

    >>> from proxim.distance import num_obs_dm
    >>> num_obs_dm([[0, 1], [1, 0]])
    2
    """
    is_valid_dm(d, tol=math.inf, throw=True, name="d")
    return len(d)


def num_obs_y(Y: Any) -> int:
    """Return the number of observations in the condensed distance matrix `Y`.

    >>> from proxim.distance import num_obs_y
    >>> num_obs_y([1, 2, 3, 4, 5, 6])
    4
    """
    is_valid_y(Y, throw=True, name="Y")
    row_count = get_condensed_row_count(len(Y))
    if row_count is None or row_count == 1:
        raise ValueError("Y is an empty distance matrix, which fixes no number of observations")
    return row_count
