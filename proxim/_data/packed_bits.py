"""The storage of packed binary rows, and the checks of their bit order."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from proxim._data.readers.fingerprints import Bytes, get_row_type, read_bytes
from proxim._utils.serialization import (
    is_unpickling_format_1_bits,
)
from proxim._utils.validation import Integer, check_integer, check_option

# How the bit order was determined:
#   "assumed"  `bytes` without a bitorder, read as "big"
#   "big"      bytes that are in that order by declaration, or as a uint8 array
#   "features" from unpacked features, RDKit's vectors or bitorder="little"
OrderSource = Literal["assumed", "big", "features"]

_BIT_REVERSAL_TABLE = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


class PackedBits:
    """Binary rows, eight features to a byte, with the first feature in the highest bit.

    The public subclass `Bits` documents the constructor, and adds the methods that use the readers.
    """

    __slots__ = ("_order_source", "n_bits", "packed")
    packed: Bytes
    n_bits: int
    _order_source: OrderSource

    def __init__(
        self, packed: Any, n_bits: Integer | None = None, bitorder: str | None = None
    ) -> None:
        rows, vector_bit_count = read_bytes(packed, n_bits is not None)
        row_type = get_row_type(packed)
        if bitorder is None and issubclass(row_type, str):
            raise ValueError(
                "packed is hexadecimal text, which does not show the order of its bits; give "
                "bitorder='little' for an FPS file, or 'big' for the bytes of numpy.packbits"
            )
        is_assumed = bitorder is None and issubclass(row_type, bytes | bytearray)
        bitorder = check_option(
            "big" if bitorder is None else bitorder, "bitorder", ("big", "little")
        )
        byte_count = rows.shape[-1]
        self.n_bits = (
            vector_bit_count or 8 * byte_count
            if n_bits is None
            else check_integer(n_bits, "n_bits", 1)
        )
        if vector_bit_count not in (None, self.n_bits):
            raise ValueError(
                f"n_bits={n_bits}, but the vectors in packed have {vector_bit_count} bits"
            )
        if (self.n_bits + 7) // 8 != byte_count:
            raise ValueError(
                f"n_bits={n_bits} needs rows of {(self.n_bits + 7) // 8} bytes, not {byte_count}"
            )
        if vector_bit_count or bitorder == "little":
            self.packed, self._order_source = _BIT_REVERSAL_TABLE[rows], "features"
        else:
            self.packed, self._order_source = rows, "assumed" if is_assumed else "big"
        if self.n_bits % 8 and (padding_bits := _get_padding_bits(self.packed, self.n_bits)).any():
            if not is_unpickling_format_1_bits(packed, self.n_bits):
                row = np.argmax(padding_bits != 0)
                raise ValueError(
                    f"packed has bits set past n_bits={n_bits} in row {row}, read with "
                    f"bitorder={bitorder!r}; RDKit's bytes and FPS files need bitorder='little' "
                    "and numpy.packbits needs 'big', or else clear those bits"
                )
            self.packed = clear_padding(self.packed, self.n_bits)

    @classmethod
    def _from_packed(
        cls, packed: Bytes, n_bits: int, order_source: OrderSource = "features"
    ) -> Self:
        """Wrap `packed` without validation. It must be in "big" order, with zero padding bits."""
        bits = object.__new__(cls)
        bits.packed, bits.n_bits, bits._order_source = packed, n_bits, order_source
        return bits

    @classmethod
    def _from_bits(cls, bits: "PackedBits") -> Self:
        return cls._from_packed(bits.packed, bits.n_bits, bits._order_source)

    def _with_packed(self, packed: Bytes) -> Self:
        return self._from_packed(packed, self.n_bits, self._order_source)

    def unpack(self) -> NDArray[np.bool_]:
        """Return the features as booleans."""
        return np.unpackbits(self.packed, axis=-1, count=self.n_bits).view(bool)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.packed.shape[:-1], self.n_bits)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, tuple) and len(rows) == 2 and _is_full_slice(rows[1]):
            rows = rows[0]
        if self.packed.ndim == 1 or isinstance(rows, tuple):
            raise TypeError("Bits can be indexed by row only; unpack() them to pick features")
        return self._with_packed(read_bytes(self.packed[rows], True)[0])

    def __repr__(self) -> str:
        return f"<Bits of shape {self.shape}>"


def _get_padding_bits(packed: Bytes, n_bits: int) -> NDArray[Any]:
    """Return the last byte of each row of `packed`, with only the bits past `n_bits`."""
    return packed[..., -1] & ((1 << -n_bits % 8) - 1)


def clear_padding(packed: Bytes, n_bits: int) -> Bytes:
    """Return `packed`, or a copy of it if bits past `n_bits` have to be cleared."""
    if (padding_bits := _get_padding_bits(packed, n_bits)).any():
        packed = packed.copy()
        packed[..., -1] ^= padding_bits
    return packed


def check_bit_orders(x: object, y: object, x_label: str, y_label: str) -> None:
    """Raise a ValueError if the bit order of `x` or `y` is assumed, and the other's is known."""
    for rows, other, label in ((x, y, x_label), (y, x, y_label)):
        is_assumed = isinstance(rows, PackedBits) and rows._order_source == "assumed"
        if is_assumed and (not isinstance(other, PackedBits) or other._order_source == "features"):
            raise ValueError(
                f"{label} has Bits made from bytes without a bitorder, so its features cannot be "
                "aligned with the other rows; give Bits bitorder='little' for RDKit's bytes, or "
                "bitorder='big' for those of numpy.packbits"
            )


def stack_bits(parts: Sequence[PackedBits], label: str) -> PackedBits:
    """Return the rows of all `parts`, which must agree in bit count and bit order."""
    if len({part.n_bits for part in parts}) > 1:
        raise ValueError(f"{label} has packed rows of different widths")
    by_source = {part._order_source: part for part in parts}
    template = by_source.get("features", parts[0])
    if "assumed" in by_source:
        check_bit_orders(by_source["assumed"], template, label, label)
        template = by_source["assumed"]
    return template._with_packed(np.vstack([part.packed for part in parts]))


def _is_full_slice(index: Any) -> bool:
    return index is Ellipsis or (isinstance(index, slice) and index == slice(None))
