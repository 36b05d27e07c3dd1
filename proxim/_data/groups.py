"""Rows grouped by label."""

import enum
import itertools
import numbers
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.symbols import read_labels

NOISE = -1  # the label, and the code, of a row that belongs to no group


class Noise(enum.Enum):
    """The default of `noise=`. It is not a string, since any string can be a label."""

    AUTO = "auto"

    def __repr__(self) -> str:
        return self.value


def require_members(dataset: Dataset) -> None:
    """Raise a ValueError if `dataset` has no rows."""
    if not len(dataset):
        raise ValueError(f"{dataset.label} is an empty set, and has no proximity to anything")


def _has_noise_label(levels: list[Any]) -> bool:
    """Return whether -1 marks noise: the other `levels` are 0, 1, ..., and not just 1."""
    is_integral = (
        isinstance(level, numbers.Real) and NOISE <= float(level) < np.inf and level % 1 == 0
        for level in levels
    )
    return NOISE in levels and all(is_integral) and set(levels) != {NOISE, 1}


def encode_labels(
    labels: Any, row_count: int, index: Any = None, noise: Hashable = Noise.AUTO
) -> tuple[list[Any], Array]:
    """Return the groups' labels, and each row's index into them, or NOISE.

    `index` is the pandas index of the rows. `noise` is the label of noise, or None for no noise.
    """
    levels, codes = read_labels(labels, row_count, index=index)
    if noise is Noise.AUTO:
        noise = NOISE if _has_noise_label(levels) else None
    if noise is None or noise not in levels:
        return levels, codes
    noise_code = levels.index(noise)
    if len(levels) == 1:
        raise ValueError(
            f"labels mark no cluster, as every row has the noise label {noise!r}; cluster with a "
            "looser threshold, or give the rows another label"
        )
    codes = np.where(codes == noise_code, NOISE, codes - (codes > noise_code))
    return levels[:noise_code] + levels[noise_code + 1 :], codes


class Groups(NamedTuple):
    """Group g holds the rows `order[offsets[g]:offsets[g + 1]]`, in ascending order.

    Noise rows are absent from `order`.
    """

    labels: list[Any]
    order: Array
    offsets: Array
    has_noise: bool = False

    @classmethod
    def from_labels(
        cls, dataset: Dataset, labels: Any = None, noise: Hashable = Noise.AUTO
    ) -> Self:
        """Group the rows of `dataset` in sorted order of `labels`, or as one group for None."""
        require_members(dataset)
        if labels is None:
            return cls([None], np.arange(len(dataset)), np.array([0, len(dataset)]))
        levels, codes = encode_labels(labels, len(dataset), dataset.index, noise)
        return cls.from_codes(codes)._replace(labels=levels)

    @classmethod
    def from_codes(cls, codes: Array) -> Self:
        """Group rows by the codes of `encode_labels`. The codes that occur become the labels."""
        bins = np.asarray(codes, np.int64) - NOISE
        counts = np.bincount(bins, minlength=1)
        noise_count, sizes = int(counts[0]), counts[1:]
        # NumPy sorts integers of up to 16 bits in linear time.
        order = np.argsort(bins.astype(np.min_scalar_type(len(counts))), kind="stable")
        used_codes = np.flatnonzero(sizes)
        offsets = np.append(0, sizes[used_codes].cumsum())
        return cls(used_codes.tolist(), order[noise_count:], offsets, noise_count > 0)

    @classmethod
    def from_required_labels(
        cls, dataset: Dataset, labels: Any, noise: Hashable = Noise.AUTO
    ) -> Self:
        """Group the rows as `from_labels` does, but raise a TypeError if `labels` is None."""
        if labels is None:
            raise TypeError(f"labels must give one label per row of {dataset.label}")
        return cls.from_labels(dataset, labels, noise)

    @property
    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def selection(self) -> Array | None:
        """`order`, or None if it is the identity permutation."""
        return None if len(self.labels) == 1 and not self.has_noise else self.order

    def list_members(self) -> list[Array]:
        """Return the row indices of each group."""
        return [self.order[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist())]

    def describe_group(self, group: int, dataset: Dataset) -> str:
        """Return the name of the group at index `group` of `dataset`, for an error message."""
        label = self.labels[group]
        return dataset.label if label is None else f"the set {label!r} of {dataset.label}"
