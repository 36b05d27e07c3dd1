"""Measure: an immutable value that holds parameters, declares axioms and defines a kernel."""

import functools
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, ClassVar, Literal, Self, TypedDict, TypeVar, get_args

import numpy as np

from proxim._data.column_names import Names
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.row_arguments import read_sample_weight
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.kernel_spec import KernelSpec
from proxim._engine.measure.kernel_spec_checks import check_kernel_spec
from proxim._engine.measure.single_pair import CallableMeasure, enable_vectorcall
from proxim._kernels.interface import Trait
from proxim._statistics import Moments
from proxim._utils.serialization import (
    FORMAT_VERSIONS,
    check_format_version,
    migrate_measure_parameters,
)
from proxim._utils.validation import Integer, check_integer, check_option, is_sequence
from proxim.measures import _binding, _fitting, _missing, _parameters

Kind = Literal["dissimilarity", "similarity"]
InputType = Literal["features", "objects", "matrix"]
M = TypeVar("M", bound="Measure")

KINDS = get_args(Kind)
MEASURE = frozenset({"bounded", "self", "symmetry"})  # the axioms of a measure in the strict sense
METRIC = MEASURE | {"identity", "triangle"}
CLASSES: dict[str, type["Measure"]] = {}  # the measure classes by `_stored_name`

_MAX_INT32 = 2**31 - 1


class Options(TypedDict, total=False):
    """The keyword arguments that every measure accepts; see Measure."""

    weights: Any
    missing: str
    min_shared: Integer | None
    mean: Any
    covariance: Any
    units: Any
    columns: Sequence[Hashable] | None


class _FitDescriptor:
    """Makes `fit` a class method. Called on an instance, it reuses the instance's parameters."""

    def __get__(self, measure: M | None, cls: type[M]) -> Callable[..., M]:
        def fit(X: Any, /, *, sample_weight: Any = None, **parameters: Any) -> M:
            """Return a new measure with the statistics that it needs estimated from X.

            `sample_weight` is as in `proxim.fit`.
            """
            arguments = {} if measure is None else measure._get_arguments_without_statistics()
            unfitted = cls(**(arguments | parameters))
            dataset = _binding.read_rows(unfitted, X, "X")
            weights = read_sample_weight(sample_weight, dataset)
            return _fitting.fit_missing_statistics(unfitted, dataset, True, weights)

        return fit


class Measure(CallableMeasure):
    """The base class of all measures. Call one on two vectors or records to get a float.

    Parameters
    ----------
    weights
        One finite, non-negative number per feature, in order or by column name. A weight
        multiplies its feature's term, and a weight of zero removes the feature.
    missing
        The policy for missing values: "raise", "skip", "mean" or "conditional".
    min_shared
        With "skip", a pair with fewer features present in both rows is undefined (NaN). By
        default, a row with under half as many non-missing features as the median row of the
        reference is never returned as a neighbour.
    mean, covariance
        The statistics from which "mean" and "conditional" impute. `fit` estimates them.
    units
        Per feature, the unit in which `covariance` is given. `fit` sets it only for magnitudes
        whose squares float64 cannot represent.
    columns
        The names of the features, to which frames are matched. `fit` takes them from a frame.

    Attributes
    ----------
    kind
        "dissimilarity" or "similarity".
    axioms
        The keys of the axioms that hold for these parameters, over the whole domain.
    """

    formula: ClassVar[str]
    domain: str = "real"
    kind: Kind = "dissimilarity"
    bounds: tuple[float, float] = (0, math.inf)

    weights: Any = None
    missing: str = "raise"
    min_shared: int = 1
    mean: Any = None
    covariance: Any = None
    units: Any = None
    columns: Names | None = None

    # Traits that other subpackages may read; see the docstring of proxim.measures.
    _arguments: dict[str, Any]  # the constructor's normalized keyword arguments
    _feature_count: int | None = None  # set if a parameter determines it
    _policies: tuple[str, ...] = _missing.POLICIES  # the valid values of `missing`, default first
    _takes_weights = True
    _has_means = True  # the mean of several rows is a valid row
    _is_translation_invariant = False  # adding one vector to both rows leaves the value unchanged

    # Traits that only proxim.measures reads.
    _axioms: frozenset[str] = frozenset()  # the axioms that hold with the default parameters
    _input_type: InputType = "features"
    _statistic_names: tuple[str, ...] = ()  # the parameters that fitting provides
    _parameter_ndims: ClassVar[dict[str, int]] = {
        "weights": 1, "mean": 1, "covariance": 2, "units": 1,
    }  # fmt: skip
    _unresolved_parameters: tuple[str, ...] = ()  # mappings that need a dataset's column names
    _has_oracle = False  # tested against a reference formula; otherwise checked on construction
    _complements_a_metric = False  # a similarity that is 1 minus a metric
    _default_bound: float | None = None  # overrides bounds[1] in the conversion "complement"
    _stored_name: ClassVar[str] = "Measure"  # the name in pickles; by default the class name

    fit = _FitDescriptor()

    def __init_subclass__(cls) -> None:
        cls._stored_name = vars(cls).get("_stored_name", cls.__name__)
        CLASSES.setdefault(cls._stored_name, cls)
        cls._has_oracle &= "_make_kernel_spec" not in vars(cls)
        enable_vectorcall(cls)

    def __init__(
        self,
        *,
        weights: Any = None,
        missing: str = "raise",
        min_shared: Integer | None = None,
        mean: Any = None,
        covariance: Any = None,
        units: Any = None,
        columns: Sequence[Hashable] | None = None,
    ) -> None:
        self._check_policy(missing)
        if weights is not None and not self._takes_weights:
            raise TypeError(f"weights have no meaning for {type(self).__name__}")
        if min_shared is not None:
            min_shared = check_integer(min_shared, "min_shared", 1)
            if min_shared > 1 and missing != "skip":
                raise ValueError(f"min_shared needs missing='skip', not {missing!r}")
        if columns is not None and not is_sequence(columns):
            raise TypeError(f"columns must be a sequence of names, not {columns!r}")
        options = {
            "weights": weights,
            "missing": missing,
            "min_shared": min_shared if missing == "skip" else None,
            "mean": mean,
            "covariance": covariance,
            "units": units,
            "columns": None if columns is None else _parameters.to_builtin(tuple(columns)),
        }
        self._set_parameters(**{key: value for key, value in options.items() if value is not None})
        self._reject_unused_statistics()
        self._parse_feature_parameters()
        if not self._unresolved_parameters and not self._get_unfitted_statistics():
            self._set_compiled_measure(self._compile_numeric_kernel())

    # Parameters

    def _check_policy(self, missing: Any) -> None:
        if check_option(missing, "missing", _missing.POLICIES) not in self._policies:
            raise ValueError(
                f"missing={missing!r} has no meaning for {type(self).__name__}; "
                f"it takes {self._policies}"
            )

    def _reject_unused_statistics(self) -> None:
        required = self._get_required_statistics()
        for name in ("mean", "covariance"):
            if name not in required and getattr(self, name) is not None:
                raise ValueError(
                    f"{type(self).__name__} has no use for {name} with missing={self.missing!r}"
                )

    def _set_parameters(self, **parameters: Any) -> None:
        """Store `parameters` as attributes. A subclass calls this before Measure.__init__."""
        attributes = self.__dict__
        attributes |= parameters
        if "_arguments" in attributes:
            parameters = attributes["_arguments"] | parameters
        attributes["_arguments"] = parameters

    def _replace(self, **parameters: Any) -> Self:
        """Return a new measure with `parameters` changed."""
        return type(self)(**self._arguments | parameters)

    def _resolve_names(self, dataset: Dataset) -> Self:
        """Return this measure with its by-name parameters in the column order of `dataset`."""
        if not self._unresolved_parameters:
            return self
        if (names := self.columns or dataset.names) is None:
            raise ValueError(
                f"{self._unresolved_parameters[0]} are given by name, but {dataset.label} has no "
                "column names; pass a frame, or give them in order"
            )
        return self._replace(columns=names)

    def _find_declared_names(self, dataset: Dataset) -> Collection[Hashable]:
        """Return the columns that the parameters list as features, by name or by position."""
        if self.columns is not None or isinstance(self.weights, np.ndarray):
            return dataset.names or ()
        return self.weights or ()

    @functools.cached_property
    def _ignored_columns(self) -> frozenset[int]:
        """The indices of the columns with a weight of zero."""
        if not isinstance(self.weights, np.ndarray):
            return frozenset()
        return frozenset((self.weights == 0).nonzero()[0].tolist())

    @functools.cached_property
    def _excludes_nearly_empty(self) -> bool:
        """Whether searches skip the reference rows that have too many missing values."""
        return self.missing == "skip" and "min_shared" not in self._arguments

    @functools.cached_property
    def _sign(self) -> int:
        """The sign, 1 or -1, such that a smaller `sign * value` means a closer pair."""
        return 1 if self.kind == "dissimilarity" else -1

    @property
    def _name(self) -> str:
        """The name for error messages."""
        return type(self).__name__

    # Axioms

    @property
    def axioms(self) -> frozenset[str]:
        violated_axioms = self._get_violated_axioms()
        weights = self.weights
        if weights is not None and (
            self._ignored_columns if isinstance(weights, np.ndarray) else 0 in weights.values()
        ):
            violated_axioms.add("identity")
        if self.missing != "raise":
            violated_axioms |= {"identity", "triangle"} if self.missing == "skip" else {"identity"}
        return self._axioms - violated_axioms

    @property
    def is_measure(self) -> bool:
        """Whether the measure is bounded and symmetric, and `measure(x, x)` is constant."""
        return self.axioms >= MEASURE

    @property
    def is_metric(self) -> bool:
        """Whether all five axioms hold."""
        return self.axioms >= METRIC

    def _get_violated_axioms(self) -> set[str]:
        """Return the members of `_axioms` that the subclass's own parameters violate."""
        return set()

    def _ranks_by_metric(self) -> bool:
        """Return whether, on complete rows, this is a metric or 1 minus a metric.

        Distinct rows may be at distance 0.
        """
        if not self._get_violated_axioms().isdisjoint(("symmetry", "triangle")):
            return False
        if self.kind == "similarity":
            return self._complements_a_metric
        return self._axioms >= {"symmetry", "triangle"} and self.bounds[0] == 0

    def _explain_asymmetry(self) -> str:
        """Return the cause and the remedy for the error raised if symmetry is required."""
        return (
            f"{self!r} is not declared symmetric; for a function of your own, pass "
            "Custom(function, symmetric=True)"
        )

    # Compilation

    def _make_kernel_spec(self) -> KernelSpec:
        """Return the definition of the measure, without weights or a missing-value policy."""
        raise NotImplementedError

    def _make_bit_kernel_spec(self) -> KernelSpec | None:
        """Return the definition of the measure on packed bits, or None if it has none."""
        return None

    def _compile_kernel_spec(
        self, kernel_spec: KernelSpec, *, applies_policy: bool = True
    ) -> CompiledMeasure:
        """Compile `kernel_spec` with this measure's traits, weights and missing-value policy."""
        traits = kernel_spec.traits | (Trait.SYMMETRIC if "symmetry" in self.axioms else 0)
        traits |= Trait.SIMILARITY if self.kind == "similarity" else 0
        traits |= Trait.RANKS_BY_METRIC if self._ranks_by_metric() else 0
        kernel_spec = kernel_spec.replace(
            bounds=self.bounds, feature_count=self._feature_count, traits=traits
        )
        kernel_spec.min_shared = min(self.min_shared, _MAX_INT32)
        if not self._has_oracle:
            check_kernel_spec(kernel_spec, self._takes_weights)
        if self.weights is not None:
            kernel_spec.apply_weights(self.weights)
        if applies_policy and self.missing != "raise":
            _missing.apply_policy(kernel_spec, self.missing, self.mean, self.covariance, self.units)
        return kernel_spec.compile()

    def _compile_numeric_kernel(self) -> CompiledMeasure | None:
        """Return the value of `_compiled`, which is None if numeric rows need encoding first."""
        return self._compile_kernel_spec(self._make_kernel_spec())

    @functools.cached_property
    def _compiled_for_bits(self) -> CompiledMeasure | None:
        kernel_spec = self._make_bit_kernel_spec() if self.weights is None else None
        if kernel_spec is None:
            return None
        return self._compile_kernel_spec(
            kernel_spec.replace(symbol_bits=1, f64_only=True), applies_policy=False
        )

    # Hooks for fitting

    def _get_required_statistics(self) -> tuple[str, ...]:
        return self._statistic_names + _missing.STATISTICS[self.missing]

    def _get_unfitted_statistics(self) -> list[str]:
        """Return the names of the required statistics that are not set."""
        names = dict.fromkeys(self._get_required_statistics())
        return [name for name in names if getattr(self, name) is None]

    def _get_arguments_without_statistics(self) -> dict[str, Any]:
        """Return the constructor arguments for refitting this measure to other data."""
        excluded = (*self._get_required_statistics(), "units")
        arguments = self._arguments.items()
        return {key: value for key, value in arguments if key not in excluded and value is not None}

    def _fit_dataset(self, dataset: Dataset, keep_names: bool, weights: Array | None) -> Self:
        """Return this measure fitted to `dataset`, which has passed the identifier check."""
        return _fitting.fit_statistics(self, dataset, keep_names, weights)

    def _get_estimator(self) -> _fitting.Estimator:
        if "covariance" in self._get_required_statistics():
            return _fitting.COVARIANCE_ESTIMATOR
        return _fitting.MOMENT_ESTIMATOR

    def _derive_statistics(self, moments: Moments, row_count: int) -> dict[str, Any]:
        """Return the parameters in `_statistic_names`, from the `moments` of `row_count` rows."""
        return {}

    def _compute_fill_values(self, moments: Moments) -> Array:
        """Return the value that missing="mean" imputes in each column."""
        return moments.mean

    # Hooks for binding

    def _can_use_bits(self, dataset: Dataset) -> bool:
        """Return whether `dataset` should be encoded as packed bits."""
        return dataset.is_boolean

    def _check_values(self, dataset: Dataset, values: Array) -> None:
        """Raise a ValueError for `values` in the kernel's domain that its row transform rejects."""

    # These defaults are assigned, not wrapped, to save a call on small inputs.
    _parse_feature_parameters = _parameters.parse_feature_parameters
    _align_columns = _binding.align_columns_to_parameters
    _encode_operands = _binding.encode_bits_or_numbers
    _compute_pair = _binding.compute_pair

    # Value semantics

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable; make a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    @functools.cached_property
    def _state(self) -> dict[str, Any]:
        return {
            name: _parameters.to_builtin(value)
            for name, value in self._arguments.items()
            if value is not None
        }

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Measure) and type(other) is type(self) and other._state == self._state
        )

    def __hash__(self) -> int:
        return hash((type(self), _parameters.to_hashable(self._state)))

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (FORMAT_VERSIONS["measure"], get_stored_class(type(self)), self._state)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _get_repr_parameters(self) -> dict[str, Any]:
        return self._arguments

    def __repr__(self) -> str:
        arguments = [
            f"{name}={_parameters.format_parameter(value)}"
            for name, value in self._get_repr_parameters().items()
            if value is not None and (name != "missing" or value != self._policies[0])
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"


def get_stored_class(cls: type[Measure]) -> str | type[Measure]:
    """Return the stored name of one of proxim's classes, and a user's class unchanged."""
    return cls._stored_name if cls.__module__.startswith("proxim.") else cls


def find_measure_class(stored_class: str | type[Measure]) -> type[Measure]:
    """Return the class for a result of `get_stored_class`. Format 1 stored every class by name."""
    if not isinstance(stored_class, str):
        return stored_class
    if stored_class not in CLASSES:
        raise ValueError(
            f"this pickle holds a measure of the class {stored_class}; import that first"
        )
    return CLASSES[stored_class]


def restore(version: int, stored_class: str | type[Measure], parameters: dict[str, Any]) -> Measure:
    """Rebuild a pickled measure. This function's name and arguments are a stored format."""
    check_format_version(version, "measure", "measure")
    cls = find_measure_class(stored_class)
    stored_names = [base._stored_name for base in cls.__mro__ if issubclass(base, Measure)]
    return cls(**migrate_measure_parameters(version, stored_names, parameters))


restore.__module__ = "proxim.measures"
