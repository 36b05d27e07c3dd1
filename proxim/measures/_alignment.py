"""Aligns the columns of queries with those of the reference rows."""

from typing import TYPE_CHECKING

from proxim._data.dataset import Dataset
from proxim._data.packed_bits import check_bit_orders
from proxim._data.readers.counts import extend_vocabulary, find_unknown_keys
from proxim._data.storages import SparseDataset

if TYPE_CHECKING:
    from proxim.measures._base import Measure

# The measures whose value is unchanged by a column that is 0 in both rows.
ZERO_COLUMN_INVARIANT = frozenset({
    "Angular", "BrayCurtis", "Canberra", "Chebyshev", "ChiSquare", "Cosine", "CosineSimilarity",
    "Dice", "DiceSimilarity", "Euclidean", "HammingCount", "Hellinger", "InnerProduct", "Jaccard",
    "JaccardSimilarity", "JensenShannon", "KullbackLeibler", "Manhattan", "Minkowski",
    "RelativeEuclidean", "RelativeEuclideanSimilarity", "Ruzicka", "RuzickaSimilarity",
    "SokalSneath", "SqEuclidean", "TanimotoDistance", "TanimotoSimilarity", "TverskySimilarity",
})  # fmt: skip


def align_columns(
    measure: "Measure", queries: Dataset, reference: Dataset
) -> tuple[Dataset, Dataset]:
    """Return `queries` and `reference` with the same columns.

    Each has already been aligned to the parameters of `measure`.
    """
    has_bits = queries.packed_bits is not None or reference.packed_bits is not None
    if has_bits and queries is not reference:
        check_bit_orders(queries.packed_bits, reference.packed_bits, queries.label, reference.label)
    if reference.is_counter:
        measure = _unwrap_conversions(measure)
        if measure._name == "Wasserstein" and measure.columns is None:
            raise ValueError(
                f"Wasserstein needs ordered bins, but the Counter rows of {reference.label} have "
                "no order; list every bin, as in Wasserstein(columns=range(10))"
            )
        if queries.is_counter and queries is not reference:
            return _align_counters(measure, queries, reference)
    if queries is reference:
        return queries, reference
    return queries.align_columns(
        reference.names, reference.feature_count, reference.label
    ), reference


def _unwrap_conversions(measure: "Measure") -> "Measure":
    """Return the base measure of a converted `measure`, and any other `measure` unchanged."""
    return (
        _unwrap_conversions(measure._arguments["measure"])
        if "measure" in measure._arguments
        else measure
    )


def _align_counters(
    measure: "Measure", queries: Dataset, reference: Dataset
) -> tuple[Dataset, Dataset]:
    """Add columns for the keys that only the queries have.

    Raise a ValueError if `measure` depends on the column count, since the keys of one query would
    then change the values of another.
    """
    unknown_keys = find_unknown_keys(queries, reference)
    if not reference.feature_count and not unknown_keys:
        raise ValueError(f"{reference.label} has no keys, so there is nothing to compare")
    is_invariant = measure._name in ZERO_COLUMN_INVARIANT and measure.missing == "raise"
    if measure._feature_count is None and is_invariant:
        # Pad even without unknown keys, so that every batch runs the same kernel.
        return extend_vocabulary(queries, reference, unknown_keys, allows_padding=True)
    if measure._feature_count is None and len(queries) == len(reference) == 1:
        return extend_vocabulary(queries, reference, unknown_keys, allows_padding=False)
    if unknown_keys:
        raise ValueError(
            f"{queries.label} has the keys {list(unknown_keys[:10])}, which {reference.label} "
            f"lacks, and {measure._name} may depend on the number of columns; give the measure "
            "every key with columns="
        )
    assert isinstance(queries, SparseDataset)
    return queries.match_counters(reference.names or (), reference.get_column_indices()), reference
