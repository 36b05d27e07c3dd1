"""No doc or example requires `proxim` by bare name, which a package index would resolve."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = {".md", ".toml", ".py", ".cfg", ".txt", ".sh"}
BARE_NAME = r"proxim(?![\w./-])(?!(\[[^]]*\])?\s*@)"
BARE_REQUIREMENT = re.compile(
    rf"""
    (requires|dependencies) \s* = \s* \[ (\s* ("[^"]*"|'[^']*') \s* ,)* \s* ["'] {BARE_NAME}
    | (pip \s install | (uv|poetry) \s add) [^\n`\#]*? [ ] ["']? {BARE_NAME}
    """,
    re.VERBOSE | re.IGNORECASE,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('dependencies = ["proxim"]', True),
        ('requires = [\n  "dask[array]",\n  "proxim[numba]>=0.2",\n]', True),
        ("pip install numpy 'proxim[plot]'", True),
        ('dependencies = ["proxim[numba] @ file:///proxim.whl"]', False),
        ("pip install ./proxim  # builds proxim", False),
    ],
)
def test_pattern_detects_bare_requirements(text, expected):
    assert bool(BARE_REQUIREMENT.search(text)) == expected


def test_docs_and_examples_use_direct_references():
    paths = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*"), *ROOT.glob("examples/**/*")]
    texts = {path: path.read_text("utf-8") for path in paths if path.suffix in SUFFIXES}
    assert ROOT / "examples/downstream/cython_package/pyproject.toml" in texts
    assert [path for path, text in texts.items() if BARE_REQUIREMENT.search(text)] == []
