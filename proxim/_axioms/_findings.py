"""Tests every axiom on the evidence, and collects the witnesses in a report."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from proxim._axioms._evidence import Evidence, Witness
from proxim._axioms._identity import find_identity_violation
from proxim._axioms._pairs import find_bound_violation, find_self_violation, find_symmetry_violation
from proxim._axioms._report import AxiomReport, make_violation
from proxim._axioms._triangle import find_triangle_violation
from proxim._axioms._undefined import find_undefined_pair
from proxim._data.columns import Array, Column
from proxim._data.dataset import Dataset
from proxim._data.objects import ObjectDataset
from proxim._data.storages import ColumnarDataset, DenseDataset
from proxim._utils.scheduler import Scheduler


def find_witnesses(
    evidence: Evidence, dataset: Dataset | None, scheduler: Scheduler
) -> dict[str, Witness]:
    witnesses = {
        "bounded": find_undefined_pair(evidence, dataset) or find_bound_violation(evidence),
        "self": find_self_violation(evidence),
        "symmetry": find_symmetry_violation(evidence),
        "identity": None
        if dataset is None
        else find_identity_violation(evidence, dataset, scheduler),
        "triangle": find_triangle_violation(evidence, scheduler),
    }
    return {axiom: witness for axiom, witness in witnesses.items() if witness}


def _list_cells(column: Column) -> list[Any]:
    return [
        None if is_missing else value if column.values.dtype.kind in "OmM" else value.item()
        for value, is_missing in zip(column.values, column.missing, strict=True)
    ]


def get_witness_rows(dataset: Dataset, witness: Witness) -> tuple[Any, ...]:
    """Return the rows of `witness` as lists, or as dicts by column name. None marks missing."""
    if isinstance(dataset, ObjectDataset):
        return tuple(map(dataset.get_record, witness))
    witness_rows = dataset.take(list(witness))
    rows: Iterable[Any]
    if isinstance(witness_rows, ColumnarDataset):
        rows = zip(*map(_list_cells, witness_rows.get_columns()), strict=True)
    else:
        matrix = (
            witness_rows.matrix
            if isinstance(witness_rows, DenseDataset)
            else witness_rows.to_numbers()
        )
        rows = np.where(matrix != matrix, np.array(None), matrix.astype(object)).tolist()
    names = dataset.names
    return tuple(dict(zip(names, row, strict=True)) if names else list(row) for row in rows)


def make_report(
    subject: str,
    evidence: Evidence,
    dataset: Dataset | None,
    total_row_count: int,
    sample: Array | None,
    scheduler: Scheduler,
) -> AxiomReport:
    checked_count = len(evidence.values)
    if evidence.undefined_pairs == checked_count**2:
        raise ValueError("every pair is undefined (NaN), so there is nothing to check")
    violations = {}
    for axiom, witness in find_witnesses(evidence, dataset, scheduler).items():
        indices = witness if sample is None else tuple(sample[list(witness)].tolist())
        rows = None if dataset is None else get_witness_rows(dataset, witness)
        violations[axiom] = make_violation(axiom, evidence, witness, indices, rows)
    untested = {}
    if math.isnan(evidence.self_value):
        undecided = (axiom for axiom in ("bounded", "self", "identity") if axiom not in violations)
        untested = dict.fromkeys(undecided, "no row has a value with itself")
    if dataset is None:
        untested["identity"] = "a matrix does not say which rows are duplicates"
    rows_checked = (
        f"{checked_count:,} rows"
        if sample is None
        else f"a sample of {checked_count:,} of {total_row_count:,} rows"
    )
    return AxiomReport(
        violations,
        untested,
        evidence.kind,
        evidence.self_value,
        checked_count,
        sample,
        evidence.undefined_pairs,
        subject,
        f"all pairs and triples of {rows_checked}",
    )
