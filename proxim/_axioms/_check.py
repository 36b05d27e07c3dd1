"""Checks a measure on the caller's rows or on generated rows."""

import math
from typing import Any

import numpy as np

from proxim._axioms._artifacts import compute_values_without_overflow, is_last_feature_ignored
from proxim._axioms._evidence import Evidence
from proxim._axioms._findings import find_witnesses, get_witness_rows, make_report
from proxim._axioms._matrix import check_matrix
from proxim._axioms._options import read_tolerances, sample_rows
from proxim._axioms._probes import DOMAINS, generate_probes
from proxim._axioms._report import AXIOMS, AxiomReport, Violation, make_violation
from proxim._data.dataset import Dataset
from proxim._data.storages import SparseDataset, replace_storage
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_integer, check_option
from proxim.measures._base import KINDS, Kind, Measure
from proxim.measures._binding import read_rows
from proxim.measures._conversions import Converted, get_base_measure
from proxim.measures._custom import Custom
from proxim.measures._fitting import fit_missing_statistics
from proxim.measures._precomputed import Precomputed
from proxim.measures._registry import MeasureLike, as_measure

_TITLE_LENGTH = 72


def check_axioms(
    measure: MeasureLike,
    X: Any = None,
    *,
    kind: Kind | None = None,
    features: Integer | None = None,
    domain: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    max_rows: Integer = 3000,
    seed: Integer = 0,
    workers: Integer | None = None,
    progress: Progress = None,
) -> AxiomReport:
    """Test the five axioms of a metric on all pairs and triples of rows, with counterexamples.

    Parameters
    ----------
    measure
        A Measure, a name or a callable. Unfitted statistics are fitted to X.
    X
        The rows to check. If None, simple rows are generated from the measure's domain.
    kind
        The kind of a callable: "dissimilarity" or "similarity". If None, a callable is treated as
        a dissimilarity, and raises ValueError if its values are largest on the diagonal.
    features, domain
        If X is None, the feature count of the generated rows, and their domain: "real",
        "non-negative", "fuzzy", "binary" or "symbols". The defaults depend on the measure.
    rtol, atol
        The error bound of each value v is rtol * abs(v) + atol. By default rtol is 1e-9, and atol
        depends on the accuracy of the measure.
    max_rows
        If X has more rows than this, a random sample of this size is checked.
    seed
        The random seed for sampling and for generating rows.
    workers, progress
        As for `pairwise`.

    Examples
    --------
    >>> report = px.check_axioms("sqeuclidean", [[0], [1], [2]])
    >>> report.is_measure, report.is_metric, report.violations["triangle"].indices
    (True, False, (0, 1, 2))
    """
    measure = _apply_kind(measure, kind)
    tolerances = read_tolerances(rtol, atol, np.dtype(float))
    max_rows, seed = check_integer(max_rows, "max_rows", 3), check_integer(seed, "seed", 0)
    if isinstance(inner := get_base_measure(measure), Precomputed):
        if X is None or inner is not measure:
            raise ValueError("a precomputed measure is its matrix: give that to check_matrix")
        options: Any = {"rtol": rtol, "atol": atol, "workers": workers, "progress": progress}
        declared = kind or measure._arguments.get("kind")
        return check_matrix(X, kind=declared, max_rows=max_rows, seed=seed, **options)
    if X is None and isinstance(inner, Custom) and inner.objects:
        raise ValueError("objects cannot be made up, so give some as X")
    with Scheduler(workers, progress) as scheduler:
        if X is None:
            return _check_generated_rows(
                measure, kind, features, domain, tolerances, seed, scheduler
            )
        if features is not None or domain is not None:
            raise ValueError("features and domain guide the search without data, so X must be None")
        dataset = read_rows(measure, X, "X")
        sample = sample_rows(len(dataset), max_rows, seed, "X")
        fitted = fit_missing_statistics(measure, dataset)
        checked = dataset
        if sample is not None:  # validate all rows first, so that errors give row indices in X
            Problem.from_datasets(fitted, dataset, dataset).check_values(scheduler)
            checked = dataset.take(sample)
        scheduler.set_total(len(checked) ** 2 * 3 // 2)
        evidence = _compute_evidence(fitted, checked, tolerances, scheduler)
        _require_kind(evidence, kind)
        return make_report(
            _format_title(measure), evidence, checked, len(dataset), sample, scheduler
        )


def _apply_kind(measure_like: MeasureLike, kind: Kind | None) -> Measure:
    measure = as_measure(measure_like)
    if kind is None or check_option(kind, "kind", KINDS) == measure.kind:
        return measure
    if isinstance(measure_like, Measure | str):
        raise ValueError(f"kind={kind!r}, but {measure!r} is a {measure.kind}")
    return Custom(measure_like, kind=kind)


def _require_kind(evidence: Evidence, kind: Kind | None) -> None:
    if kind is None and isinstance(evidence.measure, Custom) and evidence.sign > 0:
        evidence.reject_similarity("measure", "give kind='similarity' along with the function")


def _format_title(measure: Measure) -> str:
    """Return the repr of `measure`, or only its class name if the repr is too long."""
    if len(representation := repr(measure)) <= _TITLE_LENGTH:
        return representation
    name = type(get_base_measure(measure)).__name__
    return f"A conversion of {name}" if isinstance(measure, Converted) else name


def _compute_evidence(
    measure: Measure,
    dataset: Dataset,
    tolerances: tuple[float, float | None],
    scheduler: Scheduler,
    is_generated: bool = False,
) -> Evidence:
    """Compute the matrix in float64, so that the data's precision causes no violation."""
    if isinstance(dataset, SparseDataset) and dataset.is_f32:
        dataset = replace_storage(dataset, dataset.rows.as_float64())
    elif dataset.is_f32:
        dataset = replace_storage(dataset, dataset.to_numbers().astype(float))
    if isinstance(measure, Converted):
        source = _compute_evidence(measure.measure, dataset, tolerances, scheduler, is_generated)
        values = measure._convert_values(source.values)
        return Evidence(values, measure.kind, *tolerances, measure, source)
    if is_generated and isinstance(measure, Custom):
        values = compute_values_without_overflow(measure, dataset, scheduler)
    else:
        values = Problem.from_datasets(measure, dataset, dataset).compute_matrix(scheduler)
    return Evidence(values, measure.kind, *tolerances, measure, is_generated=is_generated)


def _require_features(evidence: Evidence, dataset: Dataset) -> None:
    """Raise if an identity violation is due to a function that ignores the last feature."""
    measure, values = evidence.unconverted.measure, evidence.unconverted.values
    if isinstance(measure, Custom) and is_last_feature_ignored(measure, dataset, values):
        raise ValueError(
            f"measure reads only {dataset.feature_count - 1} of the {dataset.feature_count} "
            "features that were "
            f"tried; say how many a row has, as in features={dataset.feature_count - 1}, or give X"
        )


def _check_generated_rows(
    measure: Measure,
    kind: Kind | None,
    features: Integer | None,
    domain: str | None,
    tolerances: tuple[float, float | None],
    seed: int,
    scheduler: Scheduler,
) -> AxiomReport:
    """Check the generated datasets, simplest first, and report each axiom's first witness."""
    domain = measure.domain if domain is None else check_option(domain, "domain", DOMAINS)
    features = None if features is None else check_integer(features, "features", 1)
    datasets = list(generate_probes(get_base_measure(measure), domain, features, seed))
    scheduler.set_total(sum(len(dataset) ** 2 for dataset in datasets) * 3 // 2)
    first_violations: dict[str, Violation] = {}
    undefined_count, self_value = 0, math.nan
    for dataset in datasets:
        fitted = fit_missing_statistics(measure, dataset)
        try:
            with np.errstate(all="ignore"):  # a callable may divide by the norm of a zero row
                evidence = _compute_evidence(
                    fitted, dataset, tolerances, scheduler, is_generated=True
                )
        except Exception as error:
            error.add_note(
                f"check_axioms was trying rows of {dataset.feature_count} {domain} features; "
                "features= and domain= choose others"
            )
            raise
        if not first_violations:
            _require_kind(evidence, kind)
        undefined_count += evidence.undefined_pairs
        select_closer = np.fmin if evidence.sign > 0 else np.fmax
        self_value = float(select_closer(self_value, evidence.self_value))
        for axiom, witness in find_witnesses(evidence, dataset, scheduler).items():
            if axiom not in first_violations:
                if axiom == "identity" and dataset.feature_count > datasets[0].feature_count:
                    _require_features(evidence, dataset)
                rows, was_fitted = (
                    get_witness_rows(dataset, witness),
                    bool(measure._get_unfitted_statistics()),
                )
                first_violations[axiom] = make_violation(
                    axiom, evidence, witness, None, rows, was_fitted
                )
    if undefined_count == sum(len(dataset) ** 2 for dataset in datasets):
        raise ValueError("every pair tried is undefined (NaN); give X, or features= and domain=")
    row_count = sum(map(len, datasets))
    scope = f"{row_count:,} made-up rows of the {domain} domain"
    violations = {axiom: first_violations[axiom] for axiom in AXIOMS if axiom in first_violations}
    return AxiomReport(
        violations,
        {},
        measure.kind,
        self_value,
        row_count,
        None,
        undefined_count,
        _format_title(measure),
        scope,
    )
