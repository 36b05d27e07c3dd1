"""The registry of measure names, and the functions that accept a measure by name."""

import difflib
import functools
import re
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

from proxim._data.row_arguments import read_sample_weight
from proxim._utils.serialization import StoredField, register_result_format
from proxim.measures._base import Kind, M, Measure, find_measure_class, get_stored_class
from proxim.measures._binding import read_rows
from proxim.measures._custom import Custom
from proxim.measures._fitting import fit_missing_statistics
from proxim.measures._precomputed import Precomputed

MeasureLike = Measure | str | Callable[..., float]

_REGISTRY: dict[str, "MeasureInfo"] = {}
PRESETS: dict[str, Callable[[], Measure]] = {}  # named measures with non-default parameters
_SYNONYMS = {"l1": "manhattan", "l2": "euclidean", "dot": "inner_product"}
# Names from other libraries, for which the closest registered name is a different measure.
_REMEDIES = {
    name: remedy
    for names, remedy in {
        "nan_euclidean": "use Euclidean(missing='skip')",
        "pearson pearsonr corr": "choose 'pearson_similarity' for r or 'correlation' for 1 - r",
        "spearmanr": "choose 'spearman_similarity' for rho or 'spearman' for 1 - rho",
        "kl kl_div kld kl_divergence": "use 'kullback_leibler'",
        "chi2 chisq": "use 'chi_square'",
        "emd": "use 'wasserstein' for histograms over ordered bins",
        "ip": "choose 'inner_product' for x . y, which is a similarity",
        "linf l_inf infinity maximum": "use 'chebyshev'",
        "levenshtein edit edit_distance jaro jaro_winkler": "compare strings with a function "
        "of your own, as Custom(function, objects=True)",
        "taxicab": "use 'manhattan'",
        "wminkowski": "use Minkowski(p, weights=w ** p)",
    }.items()
    for name in names.split()
}


@register_result_format(
    "proxim.MeasureInfo",
    name="name",
    aliases="aliases",
    kind="kind",
    formula="formula",
    domain="domain",
    range="range",
    axioms="axioms",
    measure=StoredField("measure", get_stored_class, find_measure_class),
)
class MeasureInfo(NamedTuple):
    """One entry of the registry. `range` and `axioms` are those of the default parameters."""

    name: str
    aliases: tuple[str, ...]
    measure: type[Measure]
    kind: Kind
    formula: str
    domain: str
    range: tuple[float, float]
    axioms: frozenset[str]


def register_measure(*aliases: str) -> Callable[[type[M]], type[M]]:
    """Return a decorator that registers a class under its snake-case name and under `aliases`."""

    def register_class(cls: type[M]) -> type[M]:
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        info = MeasureInfo(
            name, aliases, cls, cls.kind, cls.formula, cls.domain, cls.bounds, frozenset()
        )
        cls._has_oracle = True
        _REGISTRY.update(dict.fromkeys((name, *aliases), info))
        return cls

    return register_class


def list_measures() -> list[MeasureInfo]:
    """Return every measure that has a name, with its formula, domain, range and axioms.

    Examples
    --------
    >>> info = {entry.name: entry for entry in px.list_measures()}["manhattan"]
    >>> info.aliases, info.formula, "triangle" in info.axioms
    (('cityblock',), 'sum w abs(x - y)', True)
    """
    return [
        info._replace(axioms=_get_named_measure(name).axioms)
        for name, info in sorted(_REGISTRY.items())
        if name == info.name
    ]


@functools.cache
def _get_named_measure(name: str) -> Measure:
    if info := _REGISTRY.get(_SYNONYMS.get(name, name)):
        return info.measure()
    if name == "precomputed":
        return Precomputed()
    if name in PRESETS:
        return PRESETS[name]()
    if remedy := _REMEDIES.get(name.lower()):
        raise ValueError(f"measure={name!r} is not a name here; {remedy}")
    if name in ("tanimoto", "discrete_tanimoto"):
        raise ValueError(
            f"measure={name!r} does not say which way it points; "
            f"choose '{name}_similarity' or '{name}_distance'"
        )
    close_names = difflib.get_close_matches(name.lower(), [*_REGISTRY, *PRESETS, *_SYNONYMS], 3)
    hint = f"did you mean {' or '.join(map(repr, close_names))}? " if close_names else ""
    raise ValueError(f"measure={name!r} is unknown; {hint}list_measures() has the names")


def as_measure(measure: Any) -> Measure:
    """Convert a name or a callable to a Measure. Return a Measure unchanged."""
    if isinstance(measure, str):
        return _get_named_measure(measure)
    if isinstance(measure, Measure):
        return measure
    if isinstance(measure, type) and issubclass(measure, Measure):
        raise TypeError(f"measure must be an instance: write {measure.__name__}()")
    if callable(measure) or type(measure).__name__ == "LowLevelCallable":
        return Custom(measure)
    if isinstance(measure, Sized):
        raise TypeError(
            f"measure must be a Measure, a name or a callable, not of type "
            f"{type(measure).__name__}; check the order of the arguments"
        )
    raise TypeError(f"measure must be a Measure, a name or a callable, not {measure!r:.60}")


def fit(measure: MeasureLike, X: Any, *, sample_weight: Any = None) -> Measure:
    """Return a Measure from a name, a callable or a Measure, with missing statistics fitted to X.

    The result stores a frame's column names. Statistics that `measure` already has are kept;
    `measure.fit(X)` estimates them again.

    Parameters
    ----------
    sample_weight
        One non-negative number per row of X. Whole numbers equal repeated rows. Where a formula
        subtracts one row, as ddof 1 does, that is 1, or the least positive weight if it is smaller.

    Examples
    --------
    >>> px.fit("log_range", [[0, 5], [4, 7]])
    LogRange(ranges=[4.0, 2.0])
    """
    check_fit_arguments(measure, X)
    measure = as_measure(measure)
    dataset = read_rows(measure, X, "X")
    weights = read_sample_weight(sample_weight, dataset)
    return fit_missing_statistics(measure, dataset, keep_names=True, weights=weights)


def check_fit_arguments(measure: Any, X: Any) -> None:
    """Raise a TypeError if the caller passed the data first and the measure second."""
    if _is_measure_like(X) and not _is_measure_like(measure):
        raise TypeError(
            f"fit takes the measure first, but measure has type {type(measure).__name__} and X is "
            f"{X!r:.60}; call fit(measure, X), not fit(X, measure)"
        )


def _is_measure_like(value: Any) -> bool:
    is_function = callable(value) or type(value).__name__ == "LowLevelCallable"
    return is_function or isinstance(value, str | Measure)
