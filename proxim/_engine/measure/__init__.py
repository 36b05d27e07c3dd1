"""The compiled form of a measure.

    Measure -> KernelSpec -> CompiledMeasure -> MeasureParams, which the kernels read

- `kernel_spec`: the terms, postprocessing step and traits of a measure, and the derivation of the
  magnitudes between which its terms cannot overflow or underflow.
- `kernel_spec_checks`: consistency checks of a new KernelSpec on one sample pair.
- `compiled_measure`: the conversion to a C struct, and the adapters for user-defined functions.
- `single_pair`: the evaluation of one pair.
"""
