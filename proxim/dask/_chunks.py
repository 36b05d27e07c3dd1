"""Dask arrays and frames as chunks of whole rows, and blockwise operations on the chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import dask.array as da
import numpy as np
from dask import compute, config, is_dask_collection
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof

from proxim._data.column_names import Names
from proxim._data.columns import Array
from proxim._data.concatenation import concatenate_datasets
from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_dataset
from proxim._data.sparse import CsrRows, is_sparse, read_sparse
from proxim._data.storages import DenseDataset, make_dataset
from proxim.dask._frames import is_dask_frame, read_partitions
from proxim.dask._graph import FAN_IN, delayed

Block = Array | Dataset
Chunk = Dataset  # consecutive rows of a larger dataset, starting at its row `row_offset`


def _read_chunk(block: Block, start: Array, label: str) -> Chunk:
    """Return the dataset of `block`, whose errors give row indices counted from `start[0]`."""
    dataset = read_dataset(block, label)
    # Fitting checks for identifiers over all chunks together.
    return dataset.share_values(
        label, names=dataset.names, row_offset=int(start[0]), has_checked_identifiers=True
    )


@sizeof.register(Dataset)
def _estimate_dataset_bytes(dataset: Dataset) -> int:
    """Return the size of `dataset`, from which a worker decides when to spill to disk."""
    return dataset.count_bytes()


@dataclass(frozen=True, eq=False)
class ChunkedDataset:
    """A dataset whose rows are split into chunks, none of which is empty unless there are no rows.

    `array` is either a matrix that is chunked only by rows, or one-dimensional with a Dataset as
    each block. `schema` has the column names and types but no rows, for checks that need no data.
    """

    array: da.Array
    schema: Dataset
    has_converted_strings: bool = False  # Dask may have converted object columns to strings

    @classmethod
    def from_data(cls, data: Any, label: str) -> Self:
        if config.get("array.query-planning", None):
            raise ValueError(
                "proxim.dask does not support Dask's array.query-planning; set that option to "
                "False before importing dask.array"
            )
        if isinstance(data, cls):
            return data
        if is_dask_frame(data):
            return cls.from_partitions(data.to_delayed(), label)
        if isinstance(data, da.Array):
            return cls._from_array(data, label)
        if is_dask_collection(data):
            raise TypeError(
                f"{label} must be a Dask array, a Dask frame or data in memory, "
                f"not {type(data).__name__}"
            )
        dataset = read_dataset(data, label)
        if dataset.names is None and isinstance(dataset, DenseDataset) and len(dataset):
            return cls._from_array(da.from_array(dataset.matrix, ("auto", -1)), label)
        schema = dataset.take(slice(0)).with_metadata(is_records=dataset.is_records)
        # Copy, as da.from_array does, so that later mutation of `data` has no effect.
        snapshot = dataset.copy().with_metadata(is_records=dataset.is_records)
        return cls._from_datasets([delayed(snapshot)], (len(dataset),), schema)

    @classmethod
    def from_partitions(cls, partitions: list[Delayed], label: str) -> Self:
        """Read the delayed pandas partitions of a Dask frame."""
        rows = cls._from_datasets(*read_partitions(partitions, label))
        is_enabled = config.get("dataframe.convert-string", None) is not False
        return replace(rows, has_converted_strings=is_enabled)

    @classmethod
    def _from_array(cls, data: da.Array, label: str) -> Self:
        if data.ndim != 2:
            raise ValueError(f"{label} must be two-dimensional, not of shape {data.shape}")
        if np.isnan(data.shape).any():
            raise ValueError(f"{label} has chunks of unknown size; call .compute_chunk_sizes()")
        if hasattr(data._meta, "nnz"):
            return cls._from_sparse(data, label)
        chunk_sizes = tuple(row_count for row_count in data.chunks[0] if row_count) or (0,)
        schema = read_dataset(np.empty((0, data.shape[1]), data.dtype), label)
        return cls(data.rechunk((chunk_sizes, -1)), schema)

    @classmethod
    def _from_sparse(cls, data: da.Array, label: str) -> Self:
        """Read each row of blocks as a Dataset, since Dask cannot concatenate some formats."""
        if not is_sparse(data._meta):
            raise TypeError(f"{label} has sparse chunks that are not SciPy's; convert those")
        no_indices = np.empty(0, np.int64)
        empty = CsrRows(np.zeros(1, np.int64), no_indices, np.empty(0), data.shape[1], data.dtype)
        nonempty_indices = [
            index for index, row_count in enumerate(data.chunks[0]) if row_count
        ] or [0]
        blocks = data.to_delayed()
        datasets = [
            delayed(_read_sparse_blocks)(label, *blocks[index]) for index in nonempty_indices
        ]
        chunk_sizes = tuple(data.chunks[0][index] for index in nonempty_indices)
        return cls._from_datasets(datasets, chunk_sizes, make_dataset(label, empty))

    @classmethod
    def _from_datasets(
        cls, datasets: list[Any], chunk_sizes: tuple[int, ...], schema: Dataset
    ) -> Self:
        name = f"datasets-{tokenize(datasets)}"
        layer: Any = {(name, index): dataset.key for index, dataset in enumerate(datasets)}
        graph = HighLevelGraph.from_collections(name, layer, datasets)
        return cls(da.Array(graph, name, (chunk_sizes,), meta=np.empty(0, object)), schema)

    def __len__(self) -> int:
        return int(self.array.shape[0])

    @property
    def label(self) -> str:
        return self.schema.label

    @property
    def chunk_sizes(self) -> tuple[int, ...]:
        return self.array.chunks[0]

    @property
    def chunk_starts(self) -> Array:
        return np.cumsum((0, *self.chunk_sizes[:-1]))

    @property
    def blocks(self) -> list[Delayed]:
        return list(self.array.to_delayed(optimize_graph=False).ravel())

    def compute_pandas_index(self) -> Any:
        """Compute the pandas index of the rows eagerly. Return None if they have none."""
        if self.array.ndim == 2:
            return None
        first_index, *other_indices = compute(
            *(delayed(getattr)(block, "index") for block in self.blocks)
        )
        return None if first_index is None else first_index.append(other_indices)

    def get_blockwise_argument(self, row_axis: str, feature_axis: str) -> tuple[da.Array, str]:
        """Return the array and its axis labels, as `dask.array.blockwise` takes them."""
        return self.array, (row_axis + feature_axis)[: self.array.ndim]

    def align_columns(self, names: Names | None, feature_count: int | None, other: str) -> Self:
        """Apply `Dataset.align_columns` to every chunk."""
        return self.apply_column_selector(Dataset.align_columns, names, feature_count, other)

    def apply_column_selector(
        self, select_columns: Callable[..., Dataset], *arguments: Any
    ) -> Self:
        """Apply `select_columns(dataset, *arguments)` to every chunk, if it changes the schema."""
        schema = select_columns(self.schema, *arguments)
        if schema.names == self.schema.names:
            return self
        datasets = [delayed(select_columns)(block, *arguments) for block in self.blocks]
        return replace(
            self, array=self._from_datasets(datasets, self.chunk_sizes, schema).array, schema=schema
        )

    def split_row_values(self, values: Array) -> da.Array:
        """Return `values`, which has one element per row, as a Dask array with the same chunks."""
        return da.from_array(values, (self.chunk_sizes,))

    def take_rows(self, indices: Array | Delayed) -> Delayed:
        """Return a delayed Dataset of the rows at `indices`, which must fit in memory."""
        return delayed(_concatenate_rows)(self.make_chunk_tasks(_take_chunk_rows, indices), indices)

    def make_chunk_tasks(
        self, function: Callable[..., Any], *arguments: Any, codes: Array | None = None
    ) -> list[Delayed]:
        """Return a delayed `function(chunk, *arguments)` for each chunk.

        If `codes` is given, the chunk's slice of it is appended to the arguments.
        """
        task = delayed(_call_on_chunk)
        return [
            task(
                function,
                block,
                np.array([start]),
                self.label,
                *arguments,
                *(() if codes is None else (codes[start : start + row_count],)),
            )
            for block, start, row_count in zip(
                self.blocks, self.chunk_starts, self.chunk_sizes, strict=True
            )
        ]


def _take_chunk_rows(chunk: Chunk, indices: Array) -> Dataset:
    rows = np.sort(indices) - chunk.row_offset
    return chunk.take(rows[(rows >= 0) & (rows < len(chunk))])


def _concatenate_rows(parts: list[Dataset], indices: Array) -> Dataset:
    return concatenate_datasets(parts).take(indices.argsort().argsort())


def _read_sparse_blocks(label: str, *blocks: Any) -> Dataset:
    return make_dataset(label, CsrRows.hstack([read_sparse(block, label) for block in blocks]))


def _call_on_chunk(
    function: Any, block: Block, start: Array, label: str, *extra_arguments: Any
) -> Any:
    return function(_read_chunk(block, start, label), *extra_arguments)


def _get_start_array(rows: ChunkedDataset) -> da.Array:
    return da.from_array(rows.chunk_starts, 1)


def map_chunks(
    function: Callable[..., Array],
    x: ChunkedDataset,
    *arguments: Any,
    column_count: int,
    dtype: Any,
) -> da.Array:
    """Return the array whose block i is `function(x's chunk i, *arguments)`."""
    return da.blockwise(
        _call_on_chunk, "ic", function, None,
        *x.get_blockwise_argument("i", "f"), _get_start_array(x), "i", x.label, None,
        *(item for value in arguments for item in (value, None)),
        new_axes={"c": column_count}, adjust_chunks={"i": x.chunk_sizes}, align_arrays=False,
        concatenate=True, meta=np.empty((0, 0), dtype), token=function.__name__.strip("_"),
    )  # fmt: skip


def map_chunk_pairs(
    function: Callable[..., Array],
    x: ChunkedDataset,
    y: ChunkedDataset,
    *arguments: Any,
    column_count: int | tuple[int, ...],
    dtype: Any,
    chunked_arguments: Sequence[Any] = (),
) -> da.Array:
    """Return the array whose block (i, j) is `function(x's chunk i, y's chunk j, ...)`.

    The further arguments are one chunk of each array in `chunked_arguments`, and then `arguments`.
    `chunked_arguments` alternates arrays and the axis label, "i" or "j", that selects their chunk.
    If `x` is `y`, a diagonal block receives the same Chunk object twice.
    """
    return da.blockwise(
        _call_on_pair, "ij", function, None,
        *x.get_blockwise_argument("i", "f"), _get_start_array(x), "i",
        *y.get_blockwise_argument("j", "g"), _get_start_array(y), "j",
        x.label, None, y.label, None, *chunked_arguments,
        *(item for value in arguments for item in (value, None)),
        adjust_chunks={"i": x.chunk_sizes, "j": column_count}, align_arrays=False, concatenate=True,
        meta=np.empty((0, 0), dtype), token=function.__name__.strip("_"),
    )  # fmt: skip


def _call_on_pair(
    function: Any, x: Block, x_start: Array, y: Block, y_start: Array, x_label: str, y_label: str,
    *extra_arguments: Any,
) -> Any:  # fmt: skip
    x_chunk = _read_chunk(x, x_start, x_label)
    is_same = x_label == y_label and x_chunk.row_offset == y_start[0]
    return function(
        x_chunk, x_chunk if is_same else _read_chunk(y, y_start, y_label), *extra_arguments
    )


def merge_column_blocks(parts: da.Array, merge: Callable[[list[Array]], Array]) -> da.Array:
    """Reduce each row of equally wide blocks of `parts` to one block, with `merge`."""
    step = _MergeStep(merge)
    return da.reduction(
        parts, step, step, axis=1, keepdims=True, dtype=parts.dtype, split_every=FAN_IN,
        concatenate=False, output_size=parts.chunks[1][0], meta=parts._meta, name="merge",
    )  # fmt: skip


@dataclass(frozen=True)
class _MergeStep:
    merge: Callable[[list[Array]], Array]

    def __call__(self, blocks: Any, **_: Any) -> Array:
        return self.merge(blocks) if isinstance(blocks, list) else blocks


def get_result_dtype(x: ChunkedDataset, y: ChunkedDataset) -> np.dtype[Any]:
    return np.dtype(np.float32 if x.schema.is_f32 and y.schema.is_f32 else np.float64)
