from proxim._data.columns import Array

def compute_weighted_moments(
    values: Array, features: Array, weights: Array, feature_count: int
) -> Array: ...
