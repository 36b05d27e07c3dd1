"""Euclidean coordinates for the rows under any measure, by landmark multidimensional scaling."""

import numpy as np

from proxim._data.columns import Array
from proxim._utils.scheduler import Scheduler
from proxim.cluster._discover.distances import ShiftedDistances
from proxim.cluster._discover.row_selection import select_sample

_MAX_DIMENSION = 32
_MAX_LANDMARK_COUNT = 256
_LANDMARK_QUANTILE = 0.97  # rows with a larger neighbor radius are outliers, and never landmarks
_MAX_DISTANCE_RATIO = 1e5  # to the median neighbor radius; squares then keep 6 digits of it
_TRIANGLE_SAMPLE_SIZE = 32
_TRIANGLE_TOLERANCE = 1.001
_MIN_EIGENVALUE_RATIO = 1e-12


def compute_coordinates(
    distances: ShiftedDistances, rows: Array, radii: Array, scale: float, scheduler: Scheduler
) -> tuple[Array, int]:
    """Return the leading principal coordinates of `rows`, and the power of distance they fit.

    Squared differences of coordinates approximate (distance / `scale`) ** power. The power is 2 for
    a metric, and 1 for a measure that violates the triangle inequality as a squared distance does.
    """

    def normalize_lengths(lengths: Array) -> Array:
        return np.divide(lengths.clip(max=_MAX_DISTANCE_RATIO * scale, out=lengths), scale, lengths)

    inliers = rows[radii <= np.quantile(radii, _LANDMARK_QUANTILE)]
    landmarks = inliers[select_sample(len(inliers), _MAX_LANDMARK_COUNT)]
    lengths = normalize_lengths(distances.compute_block(landmarks, landmarks))
    power = 2 if _is_metric(lengths) else 1
    squares = lengths**power
    means = squares.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(
        (means + means[:, None] - means.mean() - squares) / 2
    )
    # Distances that are not Euclidean give negative eigenvalues, and positive ones of a like size,
    # whose axes are artifacts.
    is_kept = eigenvalues > max(
        min(-2 * eigenvalues[0], eigenvalues[-1] / 2), _MIN_EIGENVALUE_RATIO * eigenvalues[-1]
    )
    axes = np.flatnonzero(is_kept)[::-1][:_MAX_DIMENSION]
    if not len(axes):
        return np.zeros((len(rows), 1)), power
    projection = eigenvectors[:, axes] / (-2 * np.sqrt(eigenvalues[axes]))
    projection -= projection.mean(axis=0)
    coordinates = np.empty((len(rows), len(axes)))
    for chunk_slice, chunk in distances.iterate_chunks(rows, landmarks):
        normalize_lengths(chunk)
        coordinates[chunk_slice] = (np.square(chunk, chunk) if power == 2 else chunk) @ projection
        scheduler.record_progress(0)
    return coordinates - means @ projection, power


def _is_metric(lengths: Array) -> bool:
    """Return whether a sample of the square matrix `lengths` satisfies the triangle inequality."""
    sample = select_sample(len(lengths), _TRIANGLE_SAMPLE_SIZE)
    lengths = lengths[np.ix_(sample, sample)]
    return bool((lengths <= _TRIANGLE_TOLERANCE * (lengths[:, :, None] + lengths).min(1)).all())


def compute_means(coordinates: Array, labels: Array) -> Array:
    """Return the mean of `coordinates` for each of the consecutive `labels`."""
    sums = [np.bincount(labels, column) for column in coordinates.T]
    return np.column_stack(sums) / np.bincount(labels)[:, None]
