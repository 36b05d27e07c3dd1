"""The largest eigenvalues of a symmetric operator, by block Lanczos iteration with thick restarts.

A product with the operator computes all pairs, whatever the number of vectors, so a block needs
several times fewer passes than ARPACK's single vector. It also finds repeated eigenvalues. Vectors
are the rows of arrays.
"""

from collections.abc import Callable

import numpy as np

from proxim._data.columns import Array

_EXTRA_VECTOR_COUNT = 6  # per block, beyond the requested eigenvectors
_MIN_BASIS_SIZE = 96
_MIN_BASIS_BLOCKS = 4
_MAX_ITERATION_COUNT = 500
_TOLERANCE = 1e-9  # for a residual, relative to its eigenvalue
# Eigenvalues often accumulate just below 0, where they converge slowly and give no coordinates.
_NON_POSITIVE_TOLERANCE = 1e-6  # relative to the norm of the operator


def get_basis_size(eigenvalue_count: int) -> int:
    """Return the maximum number of vectors in the basis of `find_largest_eigenpairs`."""
    return max(_MIN_BASIS_SIZE, _MIN_BASIS_BLOCKS * (eigenvalue_count + _EXTRA_VECTOR_COUNT))


def _orthonormalize_block(block: Array, basis: Array) -> Array:
    for _ in range(2):  # The second pass removes the rounding error that the first one amplified.
        block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
    return block


def find_largest_eigenpairs(
    multiply: Callable[[Array], Array], dimension: int, eigenvalue_count: int, noise_level: float
) -> tuple[Array, Array]:
    """Return the algebraically largest eigenvalues in descending order, and their eigenvectors.

    `multiply` applies the operator, whose norm is at most about 1, with an error of `noise_level`.
    `dimension` must exceed the basis size. An eigenvalue within its error bound of 0 is 0.
    """
    rng, block_size = np.random.default_rng(0), eigenvalue_count + _EXTRA_VECTOR_COUNT
    basis, products = np.empty((2, get_basis_size(eigenvalue_count), dimension))
    block, size = rng.standard_normal((block_size, dimension)), 0
    # This perturbation keeps a block at full rank after some of its residuals have become 0.
    perturbation_scale = np.finfo(float).eps / np.sqrt(dimension)
    for _ in range(_MAX_ITERATION_COUNT):
        start, size = size, size + block_size
        basis[start:size] = _orthonormalize_block(block, basis[:start])
        products[start:size] = multiply(basis[start:size])
        values, rotation = np.linalg.eigh(basis[:size] @ products[:size].T)
        values, rotation = values[::-1], rotation.T[::-1].copy()
        vectors = rotation[:block_size] @ basis[:size]
        block = rotation[:block_size] @ products[:size] - values[:block_size, None] * vectors
        values, errors = values[:eigenvalue_count], np.linalg.norm(block[:eigenvalue_count], axis=1)
        limits = np.where(values > noise_level, _TOLERANCE * values, _NON_POSITIVE_TOLERANCE)
        if start and (errors <= np.maximum(limits, noise_level)).all():
            is_zero = np.abs(values) <= np.maximum(errors, noise_level)
            return np.where(is_zero, 0, values), vectors[:eigenvalue_count]
        block += perturbation_scale * rng.standard_normal(block.shape)
        if size + block_size > len(basis):
            rotation, size = rotation[: len(basis) // 2], len(basis) // 2
            for array in (basis, products):
                array[:size] = rotation @ array[: rotation.shape[1]]
    raise ValueError(
        f"the {eigenvalue_count} largest eigenvalues did not converge in {_MAX_ITERATION_COUNT} "
        "iterations, as the last ones are nearly equal; lower n_components"
    )
