"""Blockwise processing for operations that densify sparse rows, such as centering."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from proxim._data.columns import Array
from proxim._data.sparse import CsrRows
from proxim._utils.allocation import allocate_array


class RowBlocks:
    """Blocks of rows after `prepare`, which can be iterated repeatedly.

    Dense rows are one block, which is prepared once. Sparse rows are densified and prepared again
    in each pass, at least `min_row_count` at a time.
    """

    def __init__(
        self, rows: Array | CsrRows, prepare: Callable[[Array], Array], min_row_count: int = 1
    ) -> None:
        self._rows = rows if isinstance(rows, CsrRows) else prepare(rows)
        self._prepare, self._min_row_count = prepare, min_row_count

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Array]:
        if isinstance(self._rows, CsrRows):
            return map(self._prepare, self._rows.iterate_dense_blocks(self._min_row_count))
        return iter([self._rows])

    def iterate_with_weights(self, weights: Array | None) -> Iterator[tuple[Array, Array | None]]:
        """Yield each block with its slice of `weights`, which has one element per row."""
        stop = 0
        for block in self:
            start, stop = stop, stop + len(block)
            yield block, None if weights is None else weights[start:stop]

    def take(self, rows: Any) -> Self:
        prepare = self._prepare if isinstance(self._rows, CsrRows) else np.asarray
        return type(self)(self._rows[rows], prepare, self._min_row_count)

    def to_array(self) -> Array:
        """Return all blocks, which must have the same dtype, in one array."""
        if not isinstance(self._rows, CsrRows):
            return self._rows
        result, start = np.empty(0), 0
        for block in self:
            if not start:
                shape = (len(self), *block.shape[1:])
                result = allocate_array(shape, block.dtype, "the dense result", "use fewer rows")
            result[start : start + len(block)] = block
            start += len(block)
        return result


def weight_rows(rows: Array, weights: Array | None) -> Array:
    """Return rows whose scatter matrix is that of `rows` with `weights`."""
    return rows if weights is None else rows * np.sqrt(weights)[:, None]


def reduce_by_qr(blocks: Iterable[Array]) -> Array:
    """Return a few rows with the same scatter matrix as all `blocks`, by incremental QR.

    Forming the scatter matrix as a product would lose half of the significant digits.
    """
    remaining_blocks = iter(blocks)
    rows = next(remaining_blocks)
    for block in remaining_blocks:
        rows = np.vstack([np.linalg.qr(rows, mode="r"), block])
    return rows
