"""Assignment of new rows to the cluster of their nearest representative, such as a medoid."""

import pickle
from typing import Any, NamedTuple, Self

import numpy as np

from proxim._data import precomputed
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.objects import ObjectDataset
from proxim._data.storages import make_dataset
from proxim._data.stored_form import get_dataset_state, restore_dataset
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import StoredField
from proxim._utils.validation import Integer
from proxim.measures._base import Measure
from proxim.measures._binding import read_rows
from proxim.measures._conversions import get_base_measure, is_precomputed
from proxim.measures._custom import Custom

_REFERENCE_LABEL = "the clustered data"


def reject_undefined_rows(is_undefined: Array, measure: Measure) -> None:
    """Raise ValueError if `is_undefined` marks a row of X that has no nearest cluster."""
    if is_undefined.any():
        raise ValueError(
            f"{measure!r} is undefined for row {is_undefined.argmax()} of X and every "
            "cluster; remove that row, fill its missing values, or choose another measure"
        )


class Predictor(NamedTuple):
    """A fitted measure, and representative rows with the label of each. Ties go to the first.

    Under a precomputed measure, `representatives` has the columns of the matrix but no rows, and
    `matrix_columns` holds the column of each representative.
    """

    measure: Measure
    representatives: Dataset
    labels: Array
    matrix_columns: Array | None = None

    @classmethod
    def from_members(cls, problem: Problem, rows: Array, labels: Array) -> Self:
        """Return the predictor of a copy of the `rows` of `problem.reference`, with `labels`."""
        measure, dataset = problem.measure, problem.reference
        if not is_precomputed(measure):
            return cls.from_dataset(measure, dataset, dataset.take(rows), labels)
        schema = make_dataset(_REFERENCE_LABEL, np.empty((0, len(dataset))), dataset.names)
        return cls(measure, schema, labels.copy(), rows.copy())

    @classmethod
    def from_dataset(
        cls, measure: Measure, clustered: Dataset, representatives: Dataset, labels: Array
    ) -> Self:
        """Return the predictor of `representatives`, which have the columns of `clustered`."""
        metadata = clustered.get_column_metadata()
        metadata["is_longitude_first"] = clustered.is_longitude_first
        rows = representatives.share_values(_REFERENCE_LABEL, **metadata)
        return cls(measure, rows, labels.copy())

    def relabel_rows(self, label: str) -> Self:
        """Return the predictor whose errors refer to its representatives as `label`."""
        rows = self.representatives
        return self._replace(representatives=rows.share_values(label, **rows.get_metadata()))

    def bind_queries(self, X: Any) -> Problem:
        """Return the problem of the rows of `X` against the representatives, which are features."""
        queries = read_rows(self.measure, X, "X", self.representatives)
        return Problem.from_datasets(self.measure, queries, self.representatives)

    def predict_labels(self, X: Any, scheduler: Scheduler) -> Array:
        """Return the label of the nearest representative of each row of `X`."""
        if self.matrix_columns is not None:
            return self.labels[self._find_best_columns(X, self.matrix_columns)]
        indices = find_nearest_neighbors(self.bind_queries(X), scheduler, 1).indices[:, 0]
        reject_undefined_rows(indices == len(self.labels), self.measure)
        return self.labels[indices]

    def _find_best_columns(self, X: Any, columns: Array) -> Array:
        """Return the index in `columns` of the best value in each row of the matrix `X`."""
        sign = get_base_measure(self.measure)._sign
        return (sign * self.read_matrix_queries(X)[:, columns]).argmin(axis=1)

    def read_matrix_queries(self, X: Any) -> Array:
        """Return the validated entries of `X` under a precomputed measure, before conversions."""
        measure, schema = get_base_measure(self.measure), self.representatives
        queries = read_rows(measure, X, "X", schema)
        queries = queries.align_columns(schema.names, schema.feature_count, schema.label)
        if "kind" not in measure._arguments:
            precomputed.require_non_negative_entries(queries, queries)
        return precomputed.get_matrix_entries(queries)


def _encode_predictor(predictor: Predictor | None) -> dict[str, Any] | None:
    """Return the stored state of `predictor`, or None if a user's function cannot be pickled."""
    if predictor is None:
        return None
    rows = predictor.representatives
    state = {
        "measure": predictor.measure,
        "rows": rows.objects if isinstance(rows, ObjectDataset) else get_dataset_state(rows),
        "labels": predictor.labels,
        "columns": predictor.matrix_columns,
    }
    if isinstance(get_base_measure(predictor.measure), Custom):
        try:
            pickle.dumps(state)
        except (pickle.PicklingError, AttributeError, TypeError, ValueError):
            return None
    return state


def _decode_predictor(state: dict[str, Any] | None) -> Predictor | None:
    if state is None:
        return None
    rows = state["rows"]
    representatives = (
        ObjectDataset(_REFERENCE_LABEL, rows)
        if isinstance(rows, list)
        else restore_dataset(rows, _REFERENCE_LABEL)
    )
    return Predictor(state["measure"], representatives, state["labels"], state["columns"])


STORED_PREDICTOR = StoredField("_predictor", _encode_predictor, _decode_predictor)


class PredictMixin:
    """Gives a clustering result `predict`. Its stored format lists STORED_PREDICTOR."""

    _predictor: Predictor | None = None

    def _attach_predictor(self, predictor: Predictor) -> Self:
        vars(self)["_predictor"] = predictor
        return self

    def predict(
        self, X: Any, *, workers: Integer | None = None, progress: Progress = None
    ) -> Array:
        """Return the cluster of each row of X, under the measure as it was fitted in clustering.

        Under a precomputed measure, a row of X holds its values with all the clustered rows.
        """
        if self._predictor is None:
            raise ValueError(
                f"this {type(self).__name__} does not hold its measure: it was constructed by "
                "hand, pickled by proxim 0.2, or pickled with a function that cannot be; cluster "
                "the rows again to predict"
            )
        with Scheduler(workers, progress) as scheduler:
            return self._predictor.predict_labels(X, scheduler)
