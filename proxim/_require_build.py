"""Raises an ImportError with the most common cause if the compiled modules are missing."""

from importlib.util import find_spec
from pathlib import Path

if find_spec("proxim._core") is None:
    raise ImportError(
        f"proxim was imported from {Path(__file__).parent}, which has no compiled modules for this "
        "Python. A source tree in the working directory shadows an installed proxim: "
        "start in another directory or with `python -P`, or build in place with `pip install -e .`"
    )
