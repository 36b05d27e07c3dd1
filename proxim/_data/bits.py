"""The public class of packed binary rows."""

from typing import Any

import numpy as np

from proxim._data.packed_bits import PackedBits, clear_padding
from proxim._data.readers.containers import read_container
from proxim._data.sparse import CsrRows
from proxim._utils.serialization import FORMAT_VERSIONS, check_format_version, register_pickle_path


@register_pickle_path("proxim.Bits")
class Bits(PackedBits):
    """Binary rows, eight features to a byte.

    Parameters
    ----------
    packed
        uint8, of shape (rows, bytes) or (bytes,) for one row; or `bytes`, hexadecimal text or an
        RDKit bit vector, or a list or column of those.
    n_bits
        The number of features per row; by default, all bits. No bit past `n_bits` may be set.
    bitorder
        "big" if the first feature is a byte's highest bit, as from `numpy.packbits`; "little" if
        it is the lowest, as in RDKit's bytes and FPS files. The default is "big", but hexadecimal
        text has none, and `bytes` without one cannot be compared with features in a known order.
        RDKit's vectors need neither this nor `n_bits`. The attribute `packed` is
        always in "big" order.

    Examples
    --------
    >>> a, b = px.Bits.pack([1, 1, 0, 1]), px.Bits("09", 4, bitorder="little")
    >>> px.HammingCount()(a, b)
    1.0
    """

    __slots__ = ()

    @staticmethod
    def pack(booleans: Any) -> "Bits":
        """Pack `booleans`, a vector or matrix of booleans or of zeros and ones."""
        dataset, is_row = read_container(booleans, "booleans")
        bits = dataset.to_bits()
        if isinstance(bits, CsrRows):
            bits = PackedBits._from_packed(bits.pack_bits(), bits.feature_count)
        if bits is not None:
            return Bits._from_bits(bits[0] if is_row else bits)
        values = dataset.to_matrix()
        if isinstance(values, CsrRows):
            entry = int(np.argmax(values.values != 1))
            (row, column), value = values.locate_entry(entry), values.values[entry]
        else:
            row, column = np.argwhere((values != 0) & (values != 1))[0]
            value = values[row, column]
        raise ValueError(f"{dataset.describe_cell(row, column)} is {value}, but bits are 0 or 1")

    def __reduce__(self) -> tuple[Any, ...]:
        return Bits._restore, (
            FORMAT_VERSIONS["bits"],
            self.packed,
            self.n_bits,
            self._order_source,
        )

    @classmethod
    def _restore(cls, version: int, *arguments: Any) -> "Bits":
        """Rebuild pickled rows. This name and its arguments are a stored format."""
        check_format_version(version, "bits", "Bits")
        packed, n_bits, order_source = arguments
        validated = cls(clear_padding(packed, n_bits), n_bits)
        return cls._from_packed(validated.packed, n_bits, order_source)


Bits.pack.__module__ = Bits.__module__  # for a pickled reference to the function
