"""Creation of the mutable cluster means that the loops of `centroids` and `ward` overwrite."""

from proxim._data.sparse import CsrRows
from proxim._engine.sources.source import EncodedDataset
from proxim._engine.sources.sparse import encode_sparse
from proxim._pairwise.problem import Problem
from proxim._sets.centroids import remove_offset, remove_sparse_offset, require_means
from proxim._utils.scheduler import Scheduler
from proxim.cluster._centers.centroids import Centroids, can_use_sparse_kernels
from proxim.cluster._centers.sparse_means import SparseMeans
from proxim.cluster._undefined_pairs import make_undefined_pair_error

_MAX_ZEROS_PER_ENTRY = 32  # up to this ratio, dense means are much faster at a small memory cost


def make_mutable_means(problem: Problem, scheduler: Scheduler, how: str) -> Problem:
    """Return `problem` on a packed float64 copy of its rows, to overwrite with cluster means."""
    require_means(problem.measure, how, instead="'average'")
    values = remove_offset(problem, scheduler)
    return problem.with_points(values, values).prepare_reference(scheduler)


def make_centroid_means(
    problem: Problem, scheduler: Scheduler
) -> tuple[Problem, EncodedDataset | SparseMeans]:
    """Return the problem among the initial means, one per row, and their mutable storage.

    Means are sparse if the dense size exceeds _MAX_ZEROS_PER_ENTRY times the stored entry count.
    """
    require_means(problem.measure, "centroid", instead="'average'")
    rows, compiled_measure = problem.y.array, problem.measure._compiled
    assert compiled_measure is not None
    if (
        isinstance(rows, CsrRows)
        and len(rows) * rows.feature_count > _MAX_ZEROS_PER_ENTRY * len(rows.values)
        and can_use_sparse_kernels(encode_sparse(compiled_measure, rows))
    ):
        means = SparseMeans(compiled_measure, remove_sparse_offset(problem))
        return problem.with_encoded(means.encoded, means.encoded), means
    dense = make_mutable_means(problem, scheduler, "centroid")
    return dense, dense.x


def require_defined_means(problem: Problem, clusterer: Centroids) -> None:
    """Raise ValueError if `clusterer` stopped at an undefined pair of means."""
    if clusterer.undefined_pair:
        raise make_undefined_pair_error(
            problem, *clusterer.undefined_pair, "the means of the clusters that hold rows"
        )
