from typing import Any

import numpy as np
from numpy.typing import NDArray

class Medoids:
    loss: float
    tolerance: float
    rows: NDArray[np.int64]
    def __init__(self, slot_values: NDArray[np.float64], ranks: NDArray[np.int64]) -> None: ...
    def add_medoid(self, slot: int, row: int, values: NDArray[Any]) -> None: ...
    def compute_addition_losses(
        self, chunk: NDArray[Any], start: int, losses: NDArray[np.float64]
    ) -> None: ...
    def apply_first_swap(self, chunk: NDArray[Any], start: int) -> int: ...
    @property
    def is_finite(self) -> bool: ...
