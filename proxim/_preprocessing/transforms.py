"""The base class of fitted transforms, and the reading of their input."""

from typing import Any

from proxim._data.column_names import Names
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.identifiers import check_no_identifiers
from proxim._data.readers.dispatch import read_dataset, read_rows_or_row
from proxim._data.sparse import CsrRows
from proxim._data.value_checks import get_finite_rows, require_non_missing_values
from proxim._statistics import Moments
from proxim._utils.serialization import FORMAT_VERSIONS, check_format_version
from proxim.measures._parameters import to_builtin


def read_fit_rows(X: Any) -> tuple[Dataset, Array | CsrRows, Moments]:
    """Return the dataset of `X`, its validated values and their moments."""
    dataset = read_dataset(X, "X")
    if not len(dataset):
        raise ValueError("X is empty, so nothing can be fitted to it")
    check_no_identifiers(dataset)
    values = get_finite_rows(dataset, allows_missing=True, allows_f32=True)
    moments = Moments.from_values(values)
    require_non_missing_values(dataset, moments.counts)
    return dataset, values, moments


def read_transform_rows(
    X: Any, columns: Names | None, feature_count: int
) -> tuple[Dataset, Array | CsrRows, bool]:
    """Return the dataset of `X` aligned to `columns`, its values, and whether `X` is one row."""
    dataset, is_row = read_rows_or_row(X, "X")
    dataset = dataset.align_columns(columns, feature_count, "the fitted data")
    return dataset, get_finite_rows(dataset, allows_missing=True, allows_f32=True), is_row


def restore_frame(values: Array, dataset: Dataset) -> Any:
    """Return `values` with the library, names and index of `dataset`, if that was a frame."""
    if dataset.library is None or dataset.names is None:
        return values
    from proxim._data.result_frames import make_frame_from_matrix

    return make_frame_from_matrix(dataset.library, values, dataset.index, list(dataset.names))


class Transform:
    """A fitted transform, which is pickled as built-in values with a format version."""

    def _get_stored_arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, whose names are the stored keys."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSIONS["transform"], **to_builtin(self._get_stored_arguments())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format_version(state.pop("format"), "transform", type(self).__name__)
        type(self).__init__(self, **state)
