"""Reads rows of bytes from arrays, `bytes`, hexadecimal text and RDKit's bit vectors."""

import re
import struct
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proxim._utils.validation import is_sequence

Bytes = NDArray[np.uint8]

_UNFOLDED_BIT_COUNT = 2**32 - 1  # the vector length of RDKit's GetSparseFingerprint
_BIT_VECTOR_MAGIC = struct.pack("<i", -32)
# Maps the header of a serialized count vector to the byte size of its indices.
_COUNT_VECTOR_HEADERS = {struct.pack("<II", 1, size): size for size in (4, 8)}
_FPS_LINE = re.compile(rb"([0-9a-fA-F]{2}){2,}\t[ -~\t]+\s*")


def is_bit_vector(cls: type) -> bool:
    """Return whether `cls` is one of RDKit's bit vector classes."""
    return hasattr(cls, "GetNumBits")


def get_row_type(packed: Any) -> type:
    """Return the type of the first row or element of input that `read_bytes` has accepted."""
    if isinstance(packed, str | bytes | bytearray) or is_bit_vector(type(packed)):
        return type(packed)
    rows = packed if isinstance(packed, list | tuple) else np.asarray(packed).flat
    return type(next(iter(rows), None))


def read_bytes(packed: Any, has_bit_count: bool) -> tuple[Bytes, int | None]:
    """Return the bytes of `packed`, and the bit count if it holds RDKit's vectors, else None."""
    if isinstance(packed, str | bytes | bytearray) or is_bit_vector(type(packed)):
        rows, n_bits = _read_rows([packed], has_bit_count)
        return rows[0], n_bits
    if isinstance(packed, list | tuple):
        array, n_bits = _read_rows(packed, has_bit_count)
    else:
        array, n_bits = _read_array(np.asanyarray(packed), has_bit_count)
    if array.dtype == np.int8 or (array.dtype.kind == "i" and _fits_int8_only(array)):
        raise TypeError(
            "packed holds signed bytes, but must be uint8; pass (packed.astype(int) + 128).astype("
            "'uint8') for sentence-transformers' 'binary' precision, which subtracts 128, or else "
            "packed.astype('uint8'); Bits.pack takes unpacked features"
        )
    if array.dtype != np.uint8:
        raise TypeError(
            f"packed must hold uint8 bytes, not {array.dtype}; Bits.pack takes unpacked features"
        )
    if array.ndim not in (1, 2) or not array.shape[-1]:
        raise ValueError(f"packed must have the shape (rows, bytes) or (bytes,), not {array.shape}")
    return array if array.strides[-1] == 1 else np.ascontiguousarray(array), n_bits


def _fits_int8_only(array: NDArray[Any]) -> bool:
    return bool(-128 <= array.min(initial=0) < 0 and array.max() < 128)


def _is_rdkit_serialization(row: bytes | bytearray) -> bool:
    """Return whether the header and the length of `row` match RDKit's `ToBinary` format."""
    if row[:4] == _BIT_VECTOR_MAGIC and len(row) >= 12:
        bit_count, on_count = struct.unpack_from("<II", row, 4)
        return on_count <= min(bit_count, len(row) - 12)
    if (
        not (index_size := _COUNT_VECTOR_HEADERS.get(bytes(row[:8])))
        or len(row) < 8 + 2 * index_size
    ):
        return False
    length, entry_count = struct.unpack_from("<II" if index_size == 4 else "<QQ", row, 8)
    return length > 0 and len(row) == 8 + 2 * index_size + entry_count * (index_size + 4)


def _check_raw_bytes(rows: Sequence[bytes | bytearray]) -> None:
    """Raise a ValueError if `rows` are in a format that has a header or an identifier."""
    if all(map(_is_rdkit_serialization, rows)):
        raise ValueError(
            "packed holds RDKit's ToBinary() format, which is not packed bits; rebuild the "
            "vectors, as in DataStructs.ExplicitBitVect(blob), and pass those"
        )
    if all(map(_FPS_LINE.fullmatch, rows)):
        raise ValueError(
            "packed holds undecoded FPS lines with ids; pass line.decode().split()[0] for each"
        )


def _read_array(array: NDArray[Any], has_bit_count: bool) -> tuple[Bytes, int | None]:
    if np.ma.is_masked(array):
        raise ValueError("packed has masked entries, but packed bits cannot hold missing values")
    array = np.asarray(array)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        return _read_rows(array.tolist(), has_bit_count)
    if array.ndim == 1 and array.dtype.kind == "S":  # indexing would strip trailing NUL bytes
        rows = array[:, None].view(np.uint8)
        if len(rows):
            _check_raw_bytes([rows[np.strings.str_len(array).argmax()].tobytes()])
        return rows, None
    return array, None


def _read_rows(rows: Sequence[Any], has_bit_count: bool) -> tuple[Bytes, int | None]:
    types, n_bits = set(map(type, rows)), None
    if types and all(map(is_bit_vector, types)):
        n_bits = _get_common_length({row.GetNumBits() for row in rows}, "bits")
        if n_bits >= _UNFOLDED_BIT_COUNT:
            raise ValueError(
                f"packed has unfolded fingerprints of {n_bits} bits, or 512 MB each; "
                "pass the vectors without Bits, and they are read as sparse rows"
            )
        rows = list(map(sys.modules["rdkit.DataStructs"].BitVectToBinaryText, rows))
    elif types and all(issubclass(cls, str) for cls in types):
        rows = _decode_hex(rows, has_bit_count)
    elif not types or not all(issubclass(cls, bytes | bytearray) for cls in types):
        return _read_integers(rows), None
    if n_bits is None:
        _check_raw_bytes(rows)
    byte_count = _get_common_length(set(map(len, rows)), "bytes")
    return np.frombuffer(bytearray().join(rows), np.uint8).reshape(len(rows), byte_count), n_bits


def _get_common_length(lengths: set[int], unit: str) -> int:
    if len(lengths) > 1:
        raise ValueError(f"packed has rows of different widths: {sorted(lengths)} {unit}")
    return max(lengths, default=0)


def _decode_hex(rows: Sequence[str], has_bit_count: bool) -> list[bytes]:
    if not has_bit_count and not any(row.strip("01") for row in rows):
        raise ValueError(
            "packed is text of 0 and 1 only, which could be hexadecimal or one character per bit; "
            "give n_bits if it is hexadecimal, or give Bits.pack the digits as numbers"
        )
    decoded = []
    for row_index, row in enumerate(rows):
        fields = row.split()
        if len(fields) > 1 and ("\t" in row.strip() or set(map(len, fields)) != {2}):
            raise ValueError(
                f"packed has {len(fields)} fields at row {row_index}, like an FPS line with its "
                "id; pass only the hexadecimal fingerprint, line.split()[0]"
            )
        try:
            decoded.append(bytes.fromhex(row))
        except ValueError:
            raise ValueError(
                f"packed has {row!r:.60} at row {row_index}, but text must be hexadecimal, "
                "with two digits to a byte"
            ) from None
    return decoded


def _read_integers(rows: Sequence[Any]) -> NDArray[Any]:
    for row_index, row in enumerate(rows):
        if row is None or (isinstance(row, float) and row != row) or np.ma.is_masked(row):
            raise ValueError(
                f"packed is missing or masked at row {row_index}, but packed bits cannot hold "
                "missing values; remove that row"
            )
    if any(hasattr(row, "GetNonzeroElements") for row in rows):
        raise TypeError("packed holds RDKit's count vectors, not bits; pass them without Bits")
    if any(isinstance(row, str) or is_bit_vector(type(row)) for row in rows):
        raise TypeError("packed has rows of different types; convert them to one")
    rows = [list(row) if isinstance(row, bytes | bytearray) else row for row in rows]
    _get_common_length({len(row) if is_sequence(row) else 0 for row in rows}, "bytes")
    try:
        array = np.array(rows)
    except ValueError:
        raise ValueError("packed must hold rows of bytes, nested no deeper") from None
    are_bytes = array.dtype.kind == "i" and ((array >= 0) & (array < 256)).all()
    return array.astype(np.uint8) if are_bytes else array
