"""The measures, one module per family. Their public names are in `proxim` itself.

Data flow
---------
    constructor arguments --_parameters--> Measure --_fitting--> fitted Measure
    fitted Measure --_make_kernel_spec--> KernelSpec --> CompiledMeasure
    fitted Measure and data --_binding--> EncodedDataset, the engine's input

`_base` defines `Measure` and the hooks that a family overrides, `_registry` maps names to classes,
and `_conversions` wraps a measure in a decreasing function.

Algorithms
----------
Fitting is a map-reduce over chunks of rows, which `proxim.dask` distributes: mergeable moments,
the two-pass algorithm for a covariance, frequency counts for modes, and a coreset for Gower's
scales. Missing values are handled by pairwise deletion ("skip"), mean imputation ("mean") or
Gaussian conditional mean imputation ("conditional").

Interface for other subpackages
-------------------------------
Functions: `_registry.as_measure`; `_fitting.fit_missing_statistics`, `require_fitted_measure` and
`check_identifiers`; `_binding.read_rows`, `bind_datasets` and `raise_bad_value`;
`_nogil.get_nogil_measures`.

Read-only traits of a measure: `_sign`, `_arguments`, `_feature_count`, `_ignored_columns`,
`_policies`, `_takes_weights`, `_has_means`, `_is_translation_invariant`,
`_excludes_nearly_empty`, and `_compiled`, its CompiledMeasure for numeric rows or None.

Methods of a measure: `_replace`, `_align_columns`, `_get_unfitted_statistics` and
`_explain_asymmetry`. A `Converted` measure also has `_convert_values` and `_is_monotonic`.

Every other private member of `Measure` is for this subpackage and for subclasses only.
"""

from proxim.measures._base import restore

__all__ = ["restore"]
