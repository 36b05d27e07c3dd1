from proxim._data.columns import Array

def sum_within_groups(
    values: Array, row_codes: Array, column_codes: Array, group_weights: Array
) -> Array: ...
