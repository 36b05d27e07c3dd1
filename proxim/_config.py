"""Reports the version, the SIMD target and the thread count of this installation."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from proxim._engine import cpu
from proxim._utils.system_resources import get_default_workers

VERSION = "0.2.0"


def get_config() -> dict[str, Any]:
    """Return what `show_config` prints, as a dict."""
    return {
        "proxim": VERSION,
        "simd": cpu.LEVEL,
        "simd_available": list(cpu.LEVELS),
        "workers": get_default_workers(),
        "numpy": np.__version__,
    }


def show_config() -> None:
    """Print the instruction set in use, those that PROXIM_SIMD can force, and the thread count."""
    for name, value in get_config().items():
        print(f"{name}: {', '.join(value) if isinstance(value, list) else value}")
    if cpu.LEVELS == ("plain",):
        print("This is the slow build: its kernels use no SIMD instructions.")
        print("If it was compiled on another processor, build it again with PROXIM_LEVELS=all.")
        if sys.platform == "win32":
            print(
                "MSVC alone cannot compile them. Put LLVM's clang-cl on the PATH and build again."
            )


def get_include() -> str:
    """Return the directory of `proxim.h`, for the include path of a C or Cython extension."""
    return str(Path(__file__).with_name("include"))
