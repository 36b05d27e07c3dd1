"""Tests that every dataset class returns the same values through the dataset interface."""

import numpy as np
import pytest
from oracles import assert_same
from scipy.sparse import csr_array

import proxim as px
from proxim._data.readers.dispatch import read_dataset
from proxim._data.storages import BitDataset, ColumnarDataset, DenseDataset, SparseDataset

ROWS = np.array([[1, 0, 1], [0, 0, 1], [1, 1, 0], [0, 1, 1]], bool)
INPUTS = {
    DenseDataset: ROWS,
    SparseDataset: csr_array(ROWS),
    BitDataset: px.Bits.pack(ROWS),
    ColumnarDataset: dict(zip("abc", ROWS.T, strict=True)),
}


@pytest.fixture(params=INPUTS, ids=lambda cls: cls.__name__)
def dataset(request):
    result = read_dataset(INPUTS[request.param], "X")
    assert type(result) is request.param
    return result


def test_every_view_has_the_input_values(dataset):
    assert (len(dataset), dataset.feature_count) == ROWS.shape
    assert dataset.is_boolean and not dataset.find_incomplete_rows().any()
    assert dataset.to_numbers().tolist() == ROWS.tolist()
    assert [column.values.tolist() for column in dataset.get_columns()] == ROWS.T.tolist()
    assert dataset.take([3, 0]).to_numbers().tolist() == ROWS[[3, 0]].tolist()
    assert_same(px.Bits.pack(dataset).packed, np.packbits(ROWS, axis=1))


def test_a_copy_shares_no_memory_with_the_input(dataset):
    copy = dataset.copy()
    assert copy.to_numbers().tolist() == ROWS.tolist()
    for original, copied in zip(
        dataset.get_borrowed_arrays(), copy.get_borrowed_arrays(), strict=True
    ):
        assert not np.shares_memory(original, copied)


def test_a_subset_keeps_column_metadata_and_drops_row_metadata(dataset):
    chunk = dataset.with_metadata(names=("x", "y", "z"), index=np.arange(10, 14), row_offset=7)
    assert dataset.index is None and dataset.row_offset == 0
    assert chunk.describe_cell(1, 2) == "X at row 8, column 'z'"
    subset = chunk.take([2])
    assert (subset.names, subset.index, subset.row_offset) == (("x", "y", "z"), None, 0)
    assert chunk.take_with_index(np.array([2, 0])).index.tolist() == [12, 10]


def test_out_must_not_overlap_a_condensed_matrix():
    buffer = np.ones(9)
    with pytest.raises(ValueError, match="out overlaps X"):
        px.pairwise(buffer[:3], None, "precomputed", out=buffer.reshape(3, 3))
