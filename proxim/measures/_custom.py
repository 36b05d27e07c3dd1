"""User-defined measures: Python callables and compiled functions."""

import functools
import math
from typing import Any

from proxim._data.dataset import Dataset
from proxim._data.objects import ObjectDataset
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.kernel_spec import KernelSpec
from proxim._engine.sources.objects import encode_objects
from proxim._kernels.interface import Postprocess, Trait
from proxim._utils.validation import check_bool, check_option
from proxim.measures._base import KINDS, METRIC, Kind, Measure
from proxim.measures._binding import Encoding
from proxim.measures._callbacks import as_callback


class Custom(Measure):
    """A measure from a function of two rows. Rows are float64 vectors unless `objects=True`.

    Parameters
    ----------
    function
        A Python callable `f(x, y)`. Or a compiled function, which runs without the GIL:
        `double f(const double *x, const double *y, intptr_t n)` as a Numba cfunc, a ctypes or
        cffi function pointer, or a SciPy `LowLevelCallable`, which may add a last `void *`
        argument for its user data. NaN means that the pair is undefined.
    kind
        "dissimilarity" or "similarity". If omitted, it is "dissimilarity", and a search or
        clustering raises an error if sampled rows are closer to other rows than to themselves.
    symmetric
        Declares that f(x, y) equals f(y, x). It is never assumed.
    is_metric
        Declares a symmetric distance that satisfies the triangle inequality, to a relative 1e-6.
        Searches and clustering then skip most calls, after checking the claim on a sample.
    objects
        Rows are any Python objects, such as strings or sets, and `function` receives them as is.
        Pass them in a list, an array or a series.
    missing
        "raise", "mean" or "conditional".

    Examples
    --------
    >>> ascent = px.Custom(lambda x, y: max(y[0] - x[0], 0))
    >>> px.pairwise([[0], [3]], measure=ascent).tolist()
    [[0.0, 3.0], [0.0, 0.0]]
    >>> set_distance = px.Custom(lambda a, b: len(set(a) ^ set(b)), objects=True)
    >>> px.nearest(["tea"], ["coffee", "eat"], set_distance).indices.tolist()
    [[1]]
    """

    formula = "function(x, y)"
    function: Any
    symmetric: bool
    objects = False
    bounds = (-math.inf, math.inf)
    _takes_weights = False
    _policies = ("raise", "mean", "conditional")

    def __init__(
        self,
        function: Any,
        *,
        kind: Kind | None = None,
        symmetric: bool = False,
        is_metric: bool = False,
        objects: bool = False,
        **options: Any,
    ) -> None:
        declared = {} if kind is None else {"kind": check_option(kind, "kind", KINDS)}
        is_metric = check_bool(is_metric, "is_metric")
        symmetric = check_bool(symmetric, "symmetric") or is_metric
        objects = check_bool(objects, "objects")
        callback = as_callback(function)  # validates `function` before any fitting
        self._set_parameters(function=function, **declared, symmetric=symmetric)
        if objects:
            if not callable(callback):
                raise TypeError("objects=True needs a Python function, not a compiled one")
            if option_names := [
                name
                for name, value in options.items()
                if value is not None and (name, value) != ("missing", "raise")
            ]:
                raise TypeError(
                    f"objects have no features, so {option_names[0]} has no meaning for them"
                )
            self._set_parameters(objects=True)
            vars(self).update(_has_means=False, _input_type="objects")
        vars(self)["_axioms"] = frozenset({"symmetry"} if symmetric else ())
        if is_metric:
            if kind == "similarity":
                raise ValueError("is_metric=True declares a distance, but kind is 'similarity'")
            self._set_parameters(is_metric=True)
            vars(self).update(_axioms=METRIC, bounds=(0, math.inf))
        super().__init__(**options)

    def _make_kernel_spec(self) -> KernelSpec:
        function = as_callback(self.function)
        # Only the tiled code path validates the values that are passed to the function.
        traits = Trait.PAIR_USES_TILE | (Trait.NEEDS_GIL if callable(function) else 0)
        return KernelSpec((), Postprocess.SUM, traits=traits, function=function)

    def _compile_numeric_kernel(self) -> CompiledMeasure | None:
        return None if self.objects else super()._compile_numeric_kernel()

    def _align_columns(self, dataset: Dataset) -> Dataset:
        if self.objects and not isinstance(dataset, ObjectDataset):
            raise TypeError(
                "this takes rows of features, so it cannot use objects=True; pairwise, nearest, "
                "within, and the functions for sets and clusters can"
            )
        return super()._align_columns(dataset)

    @functools.cached_property
    def _compiled_for_objects(self) -> CompiledMeasure:
        return self._compile_kernel_spec(self._make_kernel_spec())

    def _encode_operands(self, queries: Dataset, reference: Dataset) -> Encoding:
        if not isinstance(queries, ObjectDataset) or not isinstance(reference, ObjectDataset):
            return super()._encode_operands(queries, reference)
        x, y = (
            functools.partial(
                encode_objects, item_indices=dataset.row_indices, objects=dataset.objects
            )
            for dataset in (queries, reference)
        )
        return self._compiled_for_objects, x, y

    @functools.cached_property
    def _state(self) -> dict[str, Any]:
        """The stored parameters. A LowLevelCallable must not be normalized to a plain tuple."""
        return super()._state | {"function": self.function}

    def _get_repr_parameters(self) -> dict[str, Any]:
        """Show the function by name, since its default repr is only an address."""
        name = getattr(self.function, "__name__", type(self.function).__name__)
        overrides = {"function": name, "kind": None if self.kind == "dissimilarity" else self.kind}
        return super()._get_repr_parameters() | overrides

    def __hash__(self) -> int:
        """Omit the function, since ctypes pointers and many callable objects are unhashable."""
        return hash((Custom, self.kind, self.symmetric, self.missing))
