"""The binary layout: a prefix with sizes and checksums, two JSON documents, and aligned arrays."""

import mmap
import os
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from proxim._data.columns import Array
from proxim._utils.serialization import FORMAT_VERSIONS

_MAGIC = b"\x89PROXIM\n"
# magic, version, checksum of the body, and the sizes of the file, the header and the rows document
_FIELDS = struct.Struct("<8sIIQQQ")
_CHECKSUM = struct.Struct("<I")  # of the fields and the header
_PREFIX_SIZE = _FIELDS.size + _CHECKSUM.size
_ALIGNMENT = 64
_BLOCK_SIZE = 1 << 24  # bytes between two signal checks


def align_offset(offset: int) -> int:
    return offset + -offset % _ALIGNMENT


def _split_blocks(buffers: Iterable[bytes | Array]) -> Iterator[memoryview]:
    for buffer in buffers:
        view = memoryview(buffer)  # type: ignore[arg-type]
        yield from (view[start : start + _BLOCK_SIZE] for start in range(0, len(view), _BLOCK_SIZE))


def write_container(path: Path, header: bytes, rows: bytes, buffers: Sequence[Array]) -> None:
    """Replace the file at `path` atomically. Each of `buffers`, a vector of bytes, is aligned."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise ValueError(f"path is {str(path)!r}, which is not a regular file; give a file name")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"path is in {str(path.parent)!r}, but there is no such directory")
    body: list[bytes | Array] = [rows]
    file_size = _PREFIX_SIZE + len(header) + len(rows)
    for buffer in buffers:
        body += bytes(align_offset(file_size) - file_size), buffer
        file_size = align_offset(file_size) + len(buffer)
    # Unlike a temporary file, a file in a temporary directory gets the default permissions.
    with tempfile.TemporaryDirectory(prefix=".proxim-", dir=path.parent) as directory:
        with open(temporary_path := Path(directory, "index"), "wb") as file:
            file.write(bytes(_PREFIX_SIZE) + header)
            body_checksum = 0
            for block in _split_blocks(body):
                file.write(block)
                body_checksum = zlib.crc32(block, body_checksum)
            version = FORMAT_VERSIONS["index file"]
            fields = _FIELDS.pack(_MAGIC, version, body_checksum, file_size, len(header), len(rows))
            file.seek(0)
            file.write(fields + _CHECKSUM.pack(zlib.crc32(fields + header)))
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
        os.replace(temporary_path, path)


class Container:
    """An open file, whose size and `header` are verified. `read_body` verifies the rest."""

    def __init__(self, path: Path, is_mapped: bool) -> None:
        self.path = path
        with open(path, "rb") as file:
            prefix, self.size = file.read(_PREFIX_SIZE), os.fstat(file.fileno()).st_size
            header_size = self._read_prefix(prefix)
            self.header = file.read(header_size)
            checksum = zlib.crc32(prefix[: _FIELDS.size] + self.header)
            if _CHECKSUM.pack(checksum) != prefix[_FIELDS.size :]:
                raise self.make_error("the checksum of its header does not match")
            self._mapping = (
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_mapped else None
            )
            if self._mapping is None:
                file.seek(0)
                self._data = np.fromfile(file, np.uint8)
                self._data.setflags(write=False)
            else:
                self._data = np.frombuffer(self._mapping, np.uint8)

    def _read_prefix(self, prefix: bytes) -> int:
        """Check and store the fields of `prefix`, and return the size of the header."""
        if not _MAGIC.startswith(prefix[: len(_MAGIC)]):
            raise ValueError(
                f"{str(self.path)!r} is not a file of Index.save, or its first bytes are damaged; "
                "if it is a pickle, use pickle.load"
            )
        if len(prefix) < _PREFIX_SIZE:
            raise self.make_error(f"it is truncated to {len(prefix)} bytes")
        _, version, self._body_checksum, size, header_size, self._rows_size = _FIELDS.unpack_from(
            prefix
        )
        if version > FORMAT_VERSIONS["index file"]:
            raise ValueError(
                f"{str(self.path)!r} is in format {version}, or is damaged; upgrade proxim"
            )
        if self.size != size:
            cause = "it is truncated to" if self.size < size else "it has"
            raise self.make_error(f"{cause} {self.size:,} bytes, where {size:,} were written")
        if _PREFIX_SIZE + header_size + self._rows_size > size:
            raise self.make_error("its sections exceed its size")
        return header_size

    def read_body(self) -> tuple[bytes, Array]:
        """Return the rows document, and the read-only bytes from the start of the first array."""
        # Reading a mapping beyond the end of its file would end the process.
        if self._mapping is not None and self._mapping.size() < self.size:
            raise self.make_error("it was truncated after it was opened")
        start, checksum = _PREFIX_SIZE + len(self.header), 0
        for block in _split_blocks([self._data[start:]]):
            checksum = zlib.crc32(block, checksum)
        if checksum != self._body_checksum:
            raise self.make_error("the checksum of its rows does not match")
        stop = start + self._rows_size
        return self._data[start:stop].tobytes(), self._data[align_offset(stop) :]

    def make_error(self, cause: str) -> ValueError:
        return ValueError(
            f"the Index file {str(self.path)!r} is damaged: {cause}; restore it from a copy, or "
            "save the Index again"
        )
