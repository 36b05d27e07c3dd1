"""The checker's result classes, and their text and HTML forms."""

import html
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proxim._axioms._evidence import Evidence, Witness
from proxim._utils.serialization import register_result_format
from proxim.measures._base import MEASURE, Kind, Measure

AXIOMS = ("bounded", "self", "symmetry", "identity", "triangle")
_SHOWN_FEATURES = 8


@register_result_format(
    "proxim.Violation",
    axiom="axiom",
    indices="indices",
    values="values",
    rows="rows",
    measure="measure",
    lines="_lines",
)
@dataclass(frozen=True, eq=False, repr=False)
class Violation:
    """The worst counterexample to one axiom.

    Attributes
    ----------
    axiom
        The axiom's key.
    indices
        The rows (x, y) or, for the triangle, (x, y, z), where y is the intermediate point
        between x and z. If X was None, they index `rows`.
    values
        For "triangle", the values of (x, y), (y, z) and (x, z). For "symmetry", of (x, y) and
        (y, x). For "self", of (x, x) and (y, y). Otherwise the value of (x, y), then d0 or s0.
    rows
        The feature values of those rows, or None for `check_matrix`.
    measure
        The measure that gives these values, with any statistics fitted to the data.
    """

    axiom: str
    indices: tuple[int, ...]
    values: tuple[float, ...]
    rows: tuple[Any, ...] | None
    measure: Measure | None
    _lines: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join(self._lines)


def make_violation(
    axiom: str,
    evidence: Evidence,
    witness: Witness,
    indices: Witness | None,
    rows: tuple[Any, ...] | None,
    shows_measure: bool = False,
) -> Violation:
    """Return the Violation of `witness`, which indexes `evidence`; `indices` index the data."""
    x, y, z = (*witness, 0)[:3]
    pairs = {
        "triangle": [(x, y), (y, z), (x, z)],
        "symmetry": [(x, y), (y, x)],
        "self": [(x, x), (y, y)],
    }.get(axiom, [(x, y)])
    values = [float(evidence.values[pair]) for pair in pairs]
    if len(values) == 1:
        values.append(evidence.self_value)
    lines = [_format_statement(axiom, evidence.kind, values)]
    format_row = (
        reprlib.repr if getattr(evidence.unconverted.measure, "objects", False) else _format_row
    )
    for index, name in enumerate("xyz"[: len(witness)]):
        prefix = [f"row {indices[index]}"] if indices else []
        lines.append(f"{name} = {': '.join(prefix + ([format_row(rows[index])] if rows else []))}")
    if shows_measure:
        lines.append(f"under {evidence.measure!r}")
    indices = indices or tuple(range(len(witness)))
    return Violation(axiom, indices, tuple(values), rows, evidence.measure, tuple(lines))


def _format_statement(axiom: str, kind: Kind, values: list[float]) -> str:
    f = kind[0]
    if axiom == "triangle":
        a, b, c = values
        if kind == "dissimilarity":
            c_, total, a_, b_ = _format_distinct_numbers(c, a + b, a, b)
            return f"d(x, z) = {c_} > d(x, y) + d(y, z) = {a_} + {b_} = {total}"
        left, right, a_, b_, c_ = _format_distinct_numbers(a * b, (a + b) * c, a, b, c)
        return (
            f"s(x, y) s(y, z) = {left} > (s(x, y) + s(y, z)) s(x, z) = ({a_} + {b_}) * {c_} "
            f"= {right}"
        )
    first, second = _format_distinct_numbers(*values)
    if axiom == "self":
        return f"{f}(x, x) = {first}, but {f}(y, y) = {second}"
    if axiom == "symmetry":
        return f"{f}(x, y) = {first}, but {f}(y, x) = {second}"
    if axiom == "identity":
        return f"{f}(x, y) = {f}0 = {values[1]:.6g}, but x and y differ"
    if np.isnan(values[0]):
        return f"{f}(x, y) is undefined (NaN)"
    if np.isinf(values[0]):
        return f"{f}(x, y) = {first}"
    return f"{f}(x, y) = {first} {'<' if f == 'd' else '>'} {f}0 = {second}"


def _format_distinct_numbers(*numbers: float) -> list[str]:
    """Format `numbers` with enough digits to distinguish the first two."""
    first, second = numbers[:2]
    digits = next((n for n in range(6, 17) if f"{first:.{n - 1}g}" != f"{second:.{n - 1}g}"), 17)
    return [f"{number + 0:.{digits}g}" for number in numbers]


def _format_row(row: Any) -> str:
    def format_cell(value: Any) -> str:
        if isinstance(value, float):
            return "?" if value != value else f"{value:.12g}"
        return "?" if value is None else repr(value) if isinstance(value, str) else str(value)

    if isinstance(row, Mapping):
        cells = [
            f"{name}={format_cell(value)}" for name, value in islice(row.items(), _SHOWN_FEATURES)
        ]
    else:
        cells = [format_cell(value) for value in row[:_SHOWN_FEATURES]]
    suffix = [f"... {len(row)} in all"] if len(row) > _SHOWN_FEATURES else []
    return f"({', '.join(cells + suffix)})"


@register_result_format(
    "proxim.AxiomReport",
    violations="violations",
    untested="untested",
    kind="kind",
    self_value="self_value",
    n_rows="n_rows",
    sample="sample",
    undefined_pairs="undefined_pairs",
    subject="_subject",
    scope="_scope",
)
@dataclass(frozen=True, eq=False, repr=False)
class AxiomReport:
    """The result of `check_axioms` or `check_matrix`. A pass is evidence, not proof.

    Attributes
    ----------
    violations
        Maps the key of each violated axiom to its worst `Violation`.
    untested
        Maps the key of each untested axiom to the reason.
    kind
        "dissimilarity" or "similarity".
    self_value
        The minimum of d(x, x), called d0, or the maximum of s(x, x), called s0.
    n_rows
        The number of rows checked.
    sample
        The indices of the checked rows, or None if all rows were checked.
    undefined_pairs
        The number of ordered pairs that were excluded because their value is NaN.
    """

    violations: Mapping[str, Violation]
    untested: Mapping[str, str]
    kind: Kind
    self_value: float
    n_rows: int
    sample: NDArray[np.int64] | None
    undefined_pairs: int
    _subject: str
    _scope: str

    @property
    def is_measure(self) -> bool:
        """Whether no violation of "bounded", "self" or "symmetry" was found."""
        return MEASURE.isdisjoint(self.violations)

    @property
    def is_metric(self) -> bool:
        """Whether no violation of any axiom was found."""
        return not self.violations

    def raise_if_not_metric(self) -> None:
        """Raise ValueError, with this report as its message, if there is a violation."""
        if self.violations:
            raise ValueError(str(self))

    def __bool__(self) -> bool:
        raise TypeError("a report is neither true nor false; ask for .is_metric or .is_measure")

    def _format_verdict(self) -> str:
        if self.is_metric:
            return f"{self._subject}: no violation found"
        if "bounded" in self.violations and np.isnan(self.violations["bounded"].values[0]):
            return f"{self._subject} is undefined (NaN) for some pairs, and so not a metric"
        failed_property = (
            "a metric" if self.is_measure else f"a {self.kind} measure, and so not a metric"
        )
        return f"{self._subject} is not {failed_property}"

    def _format_notes(self) -> str:
        exclusion_note = f" Undefined pairs left out: {self.undefined_pairs:,}."
        return f"Checked {self._scope}.{exclusion_note if self.undefined_pairs else ''}"

    def _format_outcome(self, axiom: str) -> tuple[str, ...]:
        if axiom in self.violations:
            statement, *rows = self.violations[axiom]._lines
            return f"VIOLATED: {statement}", *rows
        if axiom in self.untested:
            return (f"untested: {self.untested[axiom]}",)
        return ("no violation found",)

    def __repr__(self) -> str:
        lines = [self._format_verdict(), self._format_notes()]
        for axiom in AXIOMS:
            outcome, *details = self._format_outcome(axiom)
            lines += [f"  {axiom:<10}{outcome}", *(f"{'':14}{line}" for line in details)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        cell = 'style="text-align: left; vertical-align: top"'
        rows = "".join(
            f"<tr><th {cell}>{axiom}</th>"
            f"<td {cell}>{'<br>'.join(map(html.escape, self._format_outcome(axiom)))}</td></tr>"
            for axiom in AXIOMS
        )
        verdict, notes = html.escape(self._format_verdict()), html.escape(self._format_notes())
        return f"<p><strong>{verdict}</strong><br>{notes}</p><table>{rows}</table>"
