"""Detects row identifiers among the columns of a dataset."""

from collections.abc import Collection, Hashable

from proxim._data.dataset import Dataset
from proxim._data.storages import ColumnarDataset

_IDENTIFIER_NAMES = frozenset({"id", "index", "rownames", "unnamed: 0", "__index_level_0__", ""})
_MIN_ROW_COUNT = 10  # below this, all-distinct values do not indicate an identifier column


def find_candidate_indices(
    dataset: Dataset, declared_names: Collection[Hashable] = ()
) -> list[int]:
    """Return the indices of identifier-named columns that are not in `declared_names`."""
    if dataset.names is None or dataset.is_counter:
        return []
    return [
        index
        for index, name in enumerate(dataset.names)
        if (name is None or (isinstance(name, str) and name.lower() in _IDENTIFIER_NAMES))
        and name not in declared_names
    ]


def select_columns(dataset: Dataset, indices: list[int]) -> Dataset:
    """Return a columnar dataset of the columns at `indices`, with their names."""
    names = dataset.names and tuple(dataset.names[index] for index in indices)
    columns = dataset.take_columns(indices, names=names).get_columns()
    return ColumnarDataset(dataset.label, list(columns), names=names)


def check_no_identifiers(
    dataset: Dataset, declared_names: Collection[Hashable] = (), takes_weights: bool = False
) -> None:
    """Raise a ValueError if a candidate column has a distinct value in every row."""
    indices = find_candidate_indices(dataset, declared_names)
    if not indices or len(dataset) < _MIN_ROW_COUNT:
        return
    candidates = select_columns(dataset, indices)
    for index, column in enumerate(candidates.get_columns()):
        if column.content != "unsupported values" and len(set(column.to_symbols())) == len(dataset):
            remedy = "name it in weights" if takes_weights else "rename it"
            raise ValueError(
                f"{candidates.describe_column(index)} of {dataset.label} looks like a row "
                f"identifier: it has a distinct value in each of the {len(dataset)} rows; drop it, "
                f"or {remedy} if it is a feature"
            )
