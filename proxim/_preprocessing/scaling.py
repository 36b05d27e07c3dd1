"""Z-score and min-max scaling."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from proxim._data.column_names import Names
from proxim._data.columns import Array
from proxim._data.row_blocks import RowBlocks
from proxim._data.sparse import CsrRows
from proxim._preprocessing.transforms import (
    Transform,
    read_fit_rows,
    read_transform_rows,
    restore_frame,
)
from proxim._utils.serialization import register_pickle_path, register_result_format
from proxim._utils.validation import check_option
from proxim.measures._parameters import read_feature_parameter

ScalingMethod = Literal["zscore", "range"]

_MAX_SAFE_MAGNITUDE = 1e300  # larger values are halved, so that their differences stay finite


@register_pickle_path("proxim.Scaler")
@dataclass(frozen=True, eq=False)
class Scaler(Transform):
    """A callable that returns (x - offset) / scale, with the columns in the fitted order."""

    offset: Array
    scale: Array
    columns: Names | None = None

    def __post_init__(self) -> None:
        offset = read_feature_parameter(self.offset, "offset", 1)[0].copy()
        scale = read_feature_parameter(self.scale, "scale", 1)[0].copy()
        if len(offset) != len(scale) or scale.min() <= 0:
            raise ValueError("scale must hold one positive number for each offset")
        vars(self).update(offset=offset, scale=scale)

    def _get_stored_arguments(self) -> dict[str, Any]:
        return {"offset": self.offset, "scale": self.scale, "columns": self.columns}

    def __call__(self, X: Any) -> Any:
        dataset, values, is_row = read_transform_rows(X, self.columns, len(self.offset))
        scaled = self._scale_rows(values, dataset.is_f32)
        return scaled[0] if is_row else restore_frame(scaled, dataset)

    def _scale_rows(self, values: Array | CsrRows, is_f32: bool) -> Array:
        return RowBlocks(values, lambda block: self._scale_block(block, is_f32)).to_array()

    @np.errstate(over="ignore")  # a value beyond the range of the dtype becomes infinite
    def _scale_block(self, values: Array, is_f32: bool) -> Array:
        offset, scale = self.offset, self.scale
        if max(np.abs(offset).max(), scale.max()) > _MAX_SAFE_MAGNITUDE:
            unit = np.where(np.maximum(np.abs(offset), scale) > _MAX_SAFE_MAGNITUDE, 2, 1)
            values, offset, scale = values / unit, offset / unit, scale / unit
        scaled = values - offset
        scaled /= scale
        return scaled.astype(np.float32) if is_f32 else scaled


@register_result_format("proxim.Standardized", values="values", transform="transform")
class Standardized(NamedTuple):
    values: Any
    transform: Scaler


def standardize(X: Any, how: ScalingMethod = "zscore") -> Standardized:
    """Rescale the features of X, and return the values with a transform for new rows.

    A frame keeps its library, column names and index.

    Parameters
    ----------
    how
        "zscore": mean 0 and standard deviation 1 (ddof 1). "range": from 0 to 1.
        A constant feature becomes 0, and missing values stay NaN.

    Examples
    --------
    >>> values, transform = px.standardize([[0, 7], [5, 7], [10, 7]], how="range")
    >>> values.tolist(), transform([[20, 7]]).tolist()
    ([[0.0, 0.0], [0.5, 0.0], [1.0, 0.0]], [[2.0, 0.0]])
    """
    check_option(how, "how", get_args(ScalingMethod))
    dataset, values, moments = read_fit_rows(X)
    offset, scale = (
        (moments.mean, moments.deviations) if how == "zscore" else (moments.minimum, moments.ranges)
    )
    min_scale, max_scale = scale.min(), scale.max()
    if max_scale == math.inf:
        raise ValueError(
            f"the spread of {dataset.describe_column(int(scale.argmax()))} exceeds float64"
        )
    scaler = Scaler(offset, scale if min_scale else np.where(scale > 0, scale, 1), dataset.names)
    return Standardized(restore_frame(scaler._scale_rows(values, dataset.is_f32), dataset), scaler)
