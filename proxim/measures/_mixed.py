"""Fits a scale to each column of a mixed-type dataset, and encodes the column as numbers."""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from proxim._data._conversion_loops import encode_symbols
from proxim._data.columns import Array, Column, read_column
from proxim._data.dataset import Dataset
from proxim._data.readers.text import detect_unparsed_text
from proxim._data.sparse import CsrRows
from proxim._data.symbols import get_checked_column
from proxim._data.times import count_nanoseconds, split_seconds
from proxim._engine.parallel import BadValueError
from proxim._statistics import Moments
from proxim._utils.validation import check_option
from proxim.measures._parameters import to_builtin

KINDS = ("numeric", "ordinal", "nominal", "presence")
_TIME_CONTENTS = ("dates", "durations", "times of day")  # encoded in seconds
_SEPARATOR_SAMPLE_SIZE = 100  # the number of cells searched for a field separator


class Scale(NamedTuple):
    """The fitted statistics of one column. Pickles store it as a plain tuple."""

    kind: str
    range: float = 0.0  # 0 if any difference counts as 1
    content: str = "numbers"  # or one of _TIME_CONTENTS, or a period type
    origin: int = 0  # subtracted exactly, before the values become floats
    levels: tuple[Hashable, ...] = ()
    nanoseconds: int = 0  # the fractional part of the origin, for times


class NormalizedScales(tuple[Scale, ...]):
    """Scales that contain only built-in types, so that `normalize_scales` can skip them."""


def normalize_scales(scales: Sequence[Sequence[Any]]) -> NormalizedScales:
    return (
        scales
        if type(scales) is NormalizedScales
        else NormalizedScales(Scale(*scale) for scale in to_builtin(scales))
    )


def can_skip_encoding(scales: Iterable[Scale]) -> bool:
    """Return whether the kernels can read the columns with these `scales` without encoding."""
    return all(
        not scale.origin and scale.content == "numbers" and scale.kind in ("numeric", "nominal")
        for scale in scales
    )


def check_kind(kind: Any) -> None:
    if kind is not None and not isinstance(kind, tuple):
        check_option(kind, "each of kinds", KINDS)


def fit_scales(
    dataset: Dataset, kinds: Sequence[Any], ignored_columns: Collection[int]
) -> NormalizedScales:
    """Return each column's Scale. The numeric columns of a matrix are fitted in one pass."""
    ranges = None
    if dataset.is_exact_matrix() and not dataset.is_boolean:
        ranges = _compute_ranges(dataset.to_matrix())
    scales = []
    for index, kind in enumerate(kinds):
        if index in ignored_columns:
            scales.append(Scale("nominal"))
        elif ranges and kind in (None, "numeric") and ranges[index] < math.inf:
            scales.append(Scale("numeric", ranges[index]))
        else:
            scale = _fit_column(dataset, index, kind)
            scales.append(
                scale._replace(levels=to_builtin(scale.levels)) if scale.levels else scale
            )
    return NormalizedScales(scales)


def _compute_ranges(values: Array | CsrRows) -> list[float]:
    """Return each column's range: NaN if it is all missing, or if any column has an infinity."""
    try:
        return Moments.from_values(values).ranges.tolist()
    except BadValueError:
        return [math.nan] * values.shape[1]


def _fit_column(dataset: Dataset, index: int, kind: str | tuple[Hashable, ...] | None) -> Scale:
    column = get_checked_column(dataset, index)
    if isinstance(kind, tuple):
        scale = Scale("ordinal", levels=tuple(read_column(kind).to_symbols()))
        if len(set(scale.levels)) < len(kind):
            raise ValueError(
                f"the levels of {dataset.describe_column(index)} repeat or have a missing value"
            )
    else:
        scale = Scale(kind or _infer_kind(dataset, index, column))
    if scale.kind in ("nominal", "presence"):
        return scale
    if scale.kind == "numeric":
        scale = _fit_origin(scale, column)
    elif not scale.levels:
        if column.levels is None and column.content == "symbols":
            raise ValueError(
                f"{dataset.describe_column(index)} of {dataset.label} has no order; "
                "give its levels as a list in kinds"
            )
        scale = scale._replace(levels=column.levels or tuple(sorted(set(column.to_symbols()))))
    value_range = _compute_ranges(
        _encode_checked_column(dataset, index, column, scale, {})[:, None]
    )[0]
    if math.isinf(value_range):
        raise ValueError(f"the range of {dataset.describe_column(index)} is too large for float64")
    return Scale(scale.kind, 0.0 if math.isnan(value_range) else value_range, *scale[2:])


def _infer_kind(dataset: Dataset, index: int, column: Column) -> str:
    if column.levels is not None:
        return "ordinal"
    if column.is_category or column.content == "booleans" or column.missing.all():
        return "nominal"
    if column.content != "symbols":
        return "numeric"
    types = column.get_type_names()
    non_text_types = sorted(types - {"text", "bytes", "other objects"})
    if non_text_types:
        raise TypeError(
            f"{_describe_column(dataset, index)} mixes {non_text_types[0]} with other values; "
            "convert it, " + _format_nominal_hint(dataset, index)
        )
    if types == {"text"} and dataset.feature_count == 1 and dataset.names:
        _reject_unsplit_lines(dataset, column)
    if types == {"text"} and (unparsed := detect_unparsed_text(cells := column.to_symbols())):
        row = np.flatnonzero(~column.missing)[cells.index(unparsed[1])]
        raise make_unparsed_text_error(dataset, index, *unparsed, f" at row {row}")
    return "nominal"


def _reject_unsplit_lines(dataset: Dataset, column: Column) -> None:
    """Raise a ValueError if the only column contains whole lines of a delimited file."""
    for separator in filter(dataset.describe_column(0).__contains__, (";", "\\t", "|")):
        if all(
            separator in repr(cell)
            for cell in column.get_non_missing_values()[:_SEPARATOR_SAMPLE_SIZE]
        ):
            raise ValueError(
                f"{dataset.label} has only {dataset.describe_column(0)}, whose name and cells "
                f"contain '{separator}'; read the file with that separator, "
                + _format_nominal_hint(dataset, 0)
            )


def make_unparsed_text_error(
    dataset: Dataset, index: int, content: str, cell: str, row_suffix: str = ""
) -> ValueError:
    return ValueError(
        f"{_describe_column(dataset, index)} is text that looks like {content}, "
        f"with {str(cell)!r:.60}{row_suffix}; "
        f"convert it to {content}, with missing values where there are none, "
        + _format_nominal_hint(dataset, index)
    )


def _format_nominal_hint(dataset: Dataset, index: int) -> str:
    name = dataset.names[index] if dataset.names else index
    return f"or pass kinds={{{name!r}: 'nominal'}} if the values are codes"


def _get_content_type(column: Column) -> str:
    if column.content == "periods":
        return column.get_type_names().pop()
    return "numbers" if column.content == "booleans" else column.content


def _split_times(column: Column) -> tuple[Array, Array]:
    """Return the non-missing times of `column` as integer seconds and nanoseconds."""
    valid_values = column.get_non_missing_values()
    if column.content == "times of day":
        valid_values = np.array(list(map(count_nanoseconds, valid_values)), "m8[ns]")
    return split_seconds(valid_values)


def _fit_origin(scale: Scale, column: Column) -> Scale:
    """Return `scale` with an origin, if float64 cannot represent the values of `column` exactly."""
    if column.values.dtype.kind == "f":
        return scale
    valid_values = column.get_non_missing_values()
    if column.content in _TIME_CONTENTS:
        scale = scale._replace(content=column.content)
        if not len(valid_values):
            return scale
        seconds, nanoseconds = _split_times(column)
        min_seconds = int(seconds.min())
        return scale._replace(
            origin=min_seconds, nanoseconds=int(nanoseconds[seconds == min_seconds].min())
        )
    if column.content == "periods":
        return scale._replace(content=_get_content_type(column), origin=valid_values.min().ordinal)
    if column.content == "numbers" and valid_values.dtype.kind in "iuO" and len(valid_values):
        min_value, max_value = int(valid_values.min()), int(valid_values.max())
        is_exact = valid_values.dtype.kind != "O" and max(-min_value, max_value) <= 2**53
        return scale._replace(origin=0 if is_exact else min_value)
    return scale


def encode_column(
    dataset: Dataset, index: int, scale: Scale, codebook: dict[Hashable, int]
) -> Array:
    """Return column `index` as floats, with NaN for missing values. The result may be a view.

    `codebook` maps nominal levels to codes, and is extended with unseen levels.
    """
    return _encode_checked_column(
        dataset, index, get_checked_column(dataset, index), scale, codebook
    )


def _describe_column(dataset: Dataset, index: int) -> str:
    return f"{dataset.describe_column(index)} of {dataset.label}"


def _encode_checked_column(
    dataset: Dataset, index: int, column: Column, scale: Scale, codebook: dict[Hashable, int]
) -> Array:
    missing_count = np.count_nonzero(column.missing)
    if missing_count == len(column.missing):
        return np.full(len(dataset), np.nan)
    if scale.kind == "nominal":
        return column.insert_nan(encode_symbols(column.to_symbols(), codebook))
    if scale.kind == "ordinal":
        return column.insert_nan(
            _compute_ranks(column, scale.levels, _describe_column(dataset, index))
        )
    content = _get_content_type(column)
    if content != scale.content:
        raise TypeError(
            f"{_describe_column(dataset, index)} holds {content}, "
            f"but as a {scale.kind} column needs {scale.content}"
        )
    if can_skip_encoding([scale]) and column.values.dtype.kind != "O":
        values = column.values.astype(np.float64, copy=False)
        return np.where(column.missing, np.nan, values) if missing_count else values
    location = _describe_column(dataset, index)
    valid_values = column.get_non_missing_values()
    if content in _TIME_CONTENTS:
        seconds, nanoseconds = _split_times(column)
        seconds, nanoseconds = seconds - scale.origin, nanoseconds - scale.nanoseconds
        # Give both parts the same sign, so that their sum has no cancellation.
        carry = np.where(seconds * np.sign(nanoseconds) < 0, np.sign(seconds), 0)
        valid_values = (seconds - carry) + (nanoseconds + carry * 10**9) / 1e9
    elif column.content == "periods":
        valid_values = np.array([period.ordinal - scale.origin for period in valid_values])
    elif scale.origin:
        valid_values = valid_values.astype(object) - scale.origin
    elif (
        scale.kind == "presence" and (is_invalid := (valid_values != 0) & (valid_values != 1)).any()
    ):
        raise ValueError(
            f"{location} holds {valid_values[is_invalid][0]}, but a presence column needs 0 or 1"
        )
    try:
        return column.insert_nan(valid_values.astype(np.float64))
    except OverflowError:
        raise ValueError(f"{location} holds an integer too large for float64") from None


def _compute_ranks(column: Column, levels: tuple[Any, ...], location: str) -> Array:
    """Return each value's rank in `levels`. For ascending numbers, interpolate unseen values."""
    codebook = {level: rank for rank, level in enumerate(levels)}
    ranks = encode_symbols(column.to_symbols(), codebook)
    is_unseen = ranks >= len(levels)
    if not is_unseen.any():
        return ranks
    is_numeric = column.content == "numbers" and all(isinstance(v, int | float) for v in levels)
    if not levels or not is_numeric or list(levels) != sorted(levels):
        raise ValueError(
            f"{location} holds {list(codebook)[-1]!r}, which is not among its levels {levels}"
        )
    valid_values, max_rank = column.get_non_missing_values().astype(np.float64), len(levels) - 1
    interpolated = np.interp(
        valid_values, np.array(levels, float), np.arange(max_rank + 1), left=-1, right=max_rank + 1
    )
    return np.where(is_unseen, interpolated, ranks)
