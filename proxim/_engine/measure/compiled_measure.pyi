from typing import Any

from proxim._engine.measure.kernel_spec import KernelSpec

class CompiledMeasure:
    allows_f32: bool
    kernel_spec: KernelSpec
    def __init__(
        self,
        kernel_spec: KernelSpec,
        term_cost: int,
        needs_scan: bool,
        f64_guards: Any,
        f32_guards: Any,
    ) -> None: ...
