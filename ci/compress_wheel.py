"""Recompresses a wheel in place with libdeflate, which saves about 4% over zlib."""

import io
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import deflate

# zipfile has no public hook for a compressor. This one needs the whole member in one write.
COMPRESSOR = SimpleNamespace(compress=lambda data: deflate.deflate_compress(data, 12), flush=bytes)

if __name__ == "__main__":
    wheel = Path(sys.argv[1])
    with (
        zipfile.ZipFile(io.BytesIO(wheel.read_bytes())) as source,
        zipfile.ZipFile(wheel, "w") as target,
    ):
        for member in source.infolist():
            data = source.read(member)
            if member.is_dir() or not data:
                target.writestr(member, data)
                continue
            member.compress_type = zipfile.ZIP_DEFLATED
            with target.open(member, "w") as file:
                file._compressor = COMPRESSOR
                file.write(data)
