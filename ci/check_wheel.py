"""Checks a wheel's size, and that it contains exactly the expected files."""

import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAX_BYTES = 5_000_000
SHIPPED_PATTERNS = ("**/*.py", "**/*.pyi", "py.typed", "capi.pxd", "include/proxim.h")


def find_problems(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
    names = {name for name in names if ".dist-info/" not in name}
    compiled = {name for name in names if name.endswith((".so", ".pyd"))}
    modules = {name.split(".")[0] for name in compiled}
    sources = [path for pattern in SHIPPED_PATTERNS for path in (ROOT / "proxim").glob(pattern)]
    expected_files = {path.relative_to(ROOT).as_posix() for path in sources}
    required_modules = {"proxim/_core", "proxim/_kernels/plain_f32", "proxim/_kernels/plain_f64"}
    return [
        *(
            f"{name} is missing"
            for name in sorted((expected_files - names) | (required_modules - modules))
        ),
        *(f"{name} is unexpected" for name in sorted(names - expected_files - compiled)),
        *(f"{name} is bundled" for name in sorted(compiled) if not name.startswith("proxim/")),
        *(["the wheel exceeds 5 MB"] if wheel.stat().st_size > MAX_BYTES else []),
    ]


if __name__ == "__main__":
    wheel = Path(sys.argv[1])
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.2f} MB")
    sys.exit("\n".join(find_problems(wheel)) or None)
