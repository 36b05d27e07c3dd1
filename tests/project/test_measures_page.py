"""The reference pages agree with the measure registry and the public names."""

from pathlib import Path

import proxim as px

DOCS = Path(__file__).resolve().parents[2] / "docs"
AXIOMS = ("bounded", "self", "symmetry", "identity", "triangle")


def format_table_row(info):
    names = ", ".join(f'`"{name}"`' for name in (info.name, *info.aliases))
    low, high = info.range
    missing_axioms = ", ".join(axiom for axiom in AXIOMS if axiom not in info.axioms) or "none"
    cells = [
        f"`{info.measure.__name__}`<br>{names}",
        f"`{info.formula}`",
        info.domain,
        f"{low:.3g} to {high:.3g}",
        missing_axioms,
        ", ".join(info.measure._policies),
    ]
    return f"| {' | '.join(cells)} |"


def test_measures_page_matches_registry():
    lines = (DOCS / "measures.md").read_text("utf-8").splitlines()
    listed = {line for line in lines if "<br>" in line}
    assert listed == set(map(format_table_row, px.list_measures()))


def test_every_public_name_is_in_the_api_reference():
    lines = (DOCS / "api.md").read_text("utf-8").splitlines()
    assert {f"::: proxim.{name}" for name in px.__all__ if name != "__version__"} <= set(lines)
