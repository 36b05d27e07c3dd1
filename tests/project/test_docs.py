"""Runs all the code that the documentation shows: pages, docstrings and example scripts."""

import doctest
import importlib
import os
import pkgutil
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import proxim as px

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SCRIPTS = sorted((ROOT / "examples").glob("*.py"))
# Importing the kernels of an instruction set that this CPU lacks would crash.
MODULES = ["proxim"] + [
    module.name
    for module in pkgutil.walk_packages(px.__path__, "proxim.")
    if not module.name.startswith("proxim._kernels.")
]
CODE_BLOCK_PATTERN = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def get_relative_path(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def use_temporary_directory_and_agg_backend(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def run_doctest(test):
    report = []
    runner = doctest.DocTestRunner(optionflags=DOCTEST_FLAGS, verbose=False)
    failed = runner.run(test, out=report.append, clear_globs=False).failed
    assert not failed, "".join(report)


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_page_examples_pass(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in CODE_BLOCK_PATTERN.finditer(text):
        code, line_number = textwrap.dedent(block[2]), text.count("\n", 0, block.start(2))
        if ">>>" in code:
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line_number)
            test.globs = namespace
            run_doctest(test)
        else:
            exec(compile("\n" * line_number + code, str(page), "exec"), namespace)


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_pass(name):
    module = importlib.import_module(name)
    for test in doctest.DocTestFinder().find(module, extraglobs={"px": px, "np": np}):
        run_doctest(test)


@pytest.mark.parametrize("script", SCRIPTS, ids=get_relative_path)
def test_example_script_runs(script):
    path = [str(Path(px.__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))}
    process = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
