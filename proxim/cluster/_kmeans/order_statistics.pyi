from proxim._data.columns import Array

def find_median_rows(
    order: Array, labels: Array, weights: Array | None, total_weights: Array
) -> Array: ...
def find_mode_rows(
    order: Array, is_new_value: Array, labels: Array, weights: Array | None, cluster_count: int
) -> Array: ...
