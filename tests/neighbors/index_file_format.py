"""The layout of an Index file, as docs/serving.md specifies it."""

import struct
import zlib


def split_file(data):
    """Return the header, the rows document and the arrays of a file, by the documented format."""
    magic, version, checksum, size, header_size, rows_size = struct.unpack_from("<8sIIQQQ", data)
    start, stop = 44 + header_size, 44 + header_size + rows_size
    assert (magic, version, size) == (b"\x89PROXIM\n", 1, len(data))
    assert checksum == zlib.crc32(data[start:])
    assert data[40:44] == struct.pack("<I", zlib.crc32(data[:40] + data[44:start]))
    return data[44:start], data[start:stop], data[stop + -stop % 64 :]


def join_file(header, rows, arrays, version=1):
    body = rows + bytes(-(44 + len(header) + len(rows)) % 64) + arrays
    sizes = 44 + len(header) + len(body), len(header), len(rows)
    fields = struct.pack("<8sIIQQQ", b"\x89PROXIM\n", version, zlib.crc32(body), *sizes)
    return fields + struct.pack("<I", zlib.crc32(fields + header)) + header + body
