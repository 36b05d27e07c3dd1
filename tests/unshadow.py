"""A pytest plugin that stops an unbuilt source tree from shadowing the installed package."""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

if PathFinder.find_spec("_core", [str(ROOT / "proxim")]) is None:
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]
    os.environ["PYTHONSAFEPATH"] = "1"  # inherited by the subprocesses of tests
