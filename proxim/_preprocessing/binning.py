"""Equal-width and equal-frequency binning, which converts real features to symbols."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from proxim._data.column_names import Names
from proxim._data.columns import Array
from proxim._data.dataset import Dataset, find_column_indices
from proxim._data.identifiers import check_no_identifiers
from proxim._data.readers.containers import read_vector
from proxim._data.readers.dispatch import read_dataset
from proxim._data.row_blocks import RowBlocks
from proxim._data.sparse import CsrRows, require_column_memory
from proxim._data.storages import ColumnarDataset
from proxim._preprocessing.transforms import (
    Transform,
    read_fit_rows,
    read_transform_rows,
    restore_frame,
)
from proxim._utils.serialization import register_pickle_path, register_result_format
from proxim._utils.validation import Integer, check_integer, check_option, is_sequence

BinningMethod = Literal["width", "frequency"]

_BLOCK_ROW_COUNT = 4096  # a block stays in the cache from one feature to the next
_MIN_SPARSE_BLOCK_ROW_COUNT = 256  # amortizes one NumPy call per feature
_DEFAULT_BIN_COUNT = 5
_MAX_BIN_COUNT = 1 << 20


@register_pickle_path("proxim.Binner")
@dataclass(frozen=True, eq=False)
class Binner(Transform):
    """A callable that maps rows to bin codes, with the columns in the fitted order.

    A value's code is the number of its feature's `edges` that are at most that value. Codes are
    int64, or float64 with NaN if the rows have missing values.
    """

    edges: tuple[Array, ...]
    columns: Names | None = None

    def __post_init__(self) -> None:
        names = self.columns or range(len(self.edges))
        vars(self).update(edges=tuple(map(_read_edges, self.edges, names)))

    def _get_stored_arguments(self) -> dict[str, Any]:
        return {"edges": self.edges, "columns": self.columns}

    def __call__(self, X: Any) -> Any:
        dataset, values, is_row = read_transform_rows(X, self.columns, len(self.edges))
        has_missing = bool(np.isnan(values.values if isinstance(values, CsrRows) else values).any())
        code_blocks = RowBlocks(
            values,
            lambda block: self._compute_codes(block, has_missing),
            _MIN_SPARSE_BLOCK_ROW_COUNT,
        )
        return (
            code_blocks.to_array()[0] if is_row else restore_frame(code_blocks.to_array(), dataset)
        )

    def _compute_codes(self, values: Array, has_missing: bool) -> Array:
        codes = np.empty(values.shape, np.int64)
        for start in range(0, len(values), _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            for feature, cuts in enumerate(self.edges):
                codes[rows, feature] = cuts.searchsorted(values[rows, feature], "right")
        return np.where(np.isnan(values), np.nan, codes) if has_missing else codes


def _read_edges(cuts: Any, name: Hashable) -> Array:
    label = f"edges for column {name!r}"
    column = read_vector(cuts, label)
    values = ColumnarDataset(label, [column]).convert_column_to_floats(0, column)
    if column.missing.any() or (values[1:] <= values[:-1]).any():
        raise ValueError(f"{label} must be ascending numbers")
    return values


@register_result_format("proxim.Discretized", values="values", transform="transform")
class Discretized(NamedTuple):
    values: Any
    transform: Binner


def discretize(
    X: Any, bins: Integer | None = None, how: BinningMethod = "width", *, edges: Any = None
) -> Discretized:
    """Convert real features to the symbols 0, 1, 2, ..., with a transform for new rows.

    A frame keeps its library, column names and index.

    Parameters
    ----------
    bins
        The number of bins; 5 by default. A feature with few distinct values may get fewer.
    how
        "width": bins of equal width. "frequency": bins with equal row counts.
    edges
        Instead of `bins`, the ascending bin boundaries: one list for all features, or one per
        feature, in order or by name. A value equal to an edge is in the upper bin.

    Examples
    --------
    >>> codes, transform = px.discretize([[0], [1], [5], [10]], bins=2)
    >>> codes.ravel().tolist(), transform([[99]]).tolist()
    ([0, 0, 1, 1], [[1]])
    """
    check_option(how, "how", get_args(BinningMethod))
    if edges is not None:
        if bins is not None:
            raise ValueError("give either bins or edges, not both")
        dataset = read_dataset(X, "X")
        if not isinstance(edges, Mapping):
            check_no_identifiers(dataset)
        binner = Binner(_expand_edges(edges, dataset), dataset.names)
        return Discretized(binner(dataset), binner)
    bins = _DEFAULT_BIN_COUNT if bins is None else check_integer(bins, "bins", 1)
    if bins > _MAX_BIN_COUNT:
        raise ValueError(f"bins must be at most {_MAX_BIN_COUNT}, not {bins}")
    dataset, values, moments = read_fit_rows(X)
    units = moments.units  # so that no difference overflows
    low, high = moments.minimum / units, moments.maximum / units
    steps = np.arange(1, bins)[:, None]
    if how == "width":
        # Divide last, so that an edge such as 3 / 10 equals the float 0.3 exactly.
        cuts = low + (high - low) * steps / bins
    else:
        quantile = np.nanquantile if moments.counts.min() < len(values) else np.quantile
        quantile_levels, columns = steps[:, 0] / bins, _transpose_scaled(units, values)
        by_column = RowBlocks(
            columns, lambda block: quantile(block, quantile_levels, axis=1).T
        ).to_array()
        cuts = by_column.T.reshape(-1, dataset.feature_count)
    cuts = np.sort(np.maximum(np.vstack([low, cuts]), low) * units, axis=0).T
    is_distinct = cuts[:, 1:] > cuts[:, :-1]
    distinct_cuts = cuts[:, 1:] if is_distinct.all() else map(np.compress, is_distinct, cuts[:, 1:])
    binner = Binner(tuple(distinct_cuts), dataset.names)
    return Discretized(binner(dataset), binner)


def _transpose_scaled(units: Array, values: Array | CsrRows) -> Array | CsrRows:
    """Return the transpose of `values / units`."""
    if isinstance(values, CsrRows):
        scaled = replace(values, values=values.values / units[values.indices])
        return scaled.as_float64().transpose()
    return np.transpose(values / units)


def _expand_edges(edges: Any, dataset: Dataset) -> tuple[Array, ...]:
    """Return one list of `edges` per feature of `dataset`, in column order."""
    require_column_memory(dataset.feature_count)
    if not is_sequence(edges):
        raise TypeError(f"edges must be a list of cuts, or one list per feature, not {edges!r}")
    if isinstance(edges, Mapping):
        if dataset.names is None:
            raise ValueError("edges are given by name, but X has no column names")
        edge_lists = list(edges.values())
        edges = [
            edge_lists[index]
            for index in find_column_indices(tuple(edges), dataset.names, "edges", "X")
        ]
    elif not any(map(is_sequence, edges)):
        edges = [edges] * dataset.feature_count
    if len(edges) != dataset.feature_count:
        raise ValueError(f"edges has {len(edges)} lists for {dataset.feature_count} features")
    return tuple(edges)
