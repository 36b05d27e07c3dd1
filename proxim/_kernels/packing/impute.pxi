# Imputation of a row's missing values, by the feature means or by the Gaussian conditional mean.
#
# MeasureParams.imputation holds the means. For the conditional policies, the standard deviations follow, and then the
# correlation matrix (CONDITION_ON_COVARIANCE) or its inverse (CONDITION_ON_PRECISION).

cdef inline void solve_cholesky(const double[:, ::1] matrix, const int64_t[::1] subset, double[:, ::1] factor,
                                double[::1] solution) noexcept nogil:
    """Solve matrix[subset, subset] u = b by Cholesky factorization. `solution` holds b on entry and u on return.

    `factor` receives the lower triangle, the reciprocals of its diagonal, and above those its transpose, which makes
    the innermost loop contiguous. A feature that depends linearly on the earlier ones gets the coefficient 0.
    """
    cdef Py_ssize_t i, j, k
    cdef double entry
    for i in range(subset.shape[0]):
        for j in range(i + 1):
            factor[i, j] = matrix[subset[i], subset[j]]
        for k in range(i):
            entry = factor[i, k] * factor[k, k]
            factor[i, k] = factor[k, i] = entry
            solution[i] -= entry * solution[k]
            for j in range(k + 1, i):
                factor[i, j] -= entry * factor[k, j]
            factor[i, i] -= entry * entry
        if factor[i, i] > 1e-12 * matrix[subset[i], subset[i]]:  # the rank tolerance of a covariance
            factor[i, i] = 1 / sqrt(factor[i, i])
        else:
            factor[i, i] = 0
        solution[i] *= factor[i, i]
    for i in reversed(range(subset.shape[0])):
        solution[i] *= factor[i, i]
        for j in range(i):
            solution[j] -= factor[i, j] * solution[i]


cdef inline int impute_conditional_mean(const MeasureParams* params, real[::1] row,
                                        Py_ssize_t missing_count) noexcept nogil:
    """Fill the missing values of `row` with their conditional mean on standardized features. Return status flags.

    With a precision matrix, the linear system has one equation per missing feature. A singular covariance has no
    precision matrix, and needs one equation per non-missing feature.
    """
    cdef Py_ssize_t feature_count = row.shape[0], present_count = feature_count - missing_count, i, j, n = 0
    cdef bint has_precision = params.missing_policy == CONDITION_ON_PRECISION
    cdef Py_ssize_t equation_count = missing_count if has_precision else present_count
    cdef double* buffer = <double*>malloc((2 * feature_count + equation_count * equation_count) * sizeof(double))
    if not buffer:
        return NO_MEMORY
    cdef const double[::1] means = view_doubles(params.imputation, feature_count)
    cdef const double[::1] deviations = view_doubles(params.imputation + feature_count, feature_count)
    cdef const double[:, ::1] matrix = view_double_matrix(params.imputation + 2 * feature_count, feature_count,
                                                          feature_count, feature_count)
    # `z_scores` and `features` list the non-missing features first, and then the missing ones.
    cdef double[::1] z_scores = view_doubles(buffer, feature_count)
    cdef int64_t[::1] features = view_int64s(<int64_t*>(buffer + feature_count), feature_count)
    cdef double[:, ::1] factor = view_double_matrix(buffer + 2 * feature_count, equation_count, equation_count,
                                                    equation_count)
    for i in range(feature_count):
        if isnan(row[i]):
            features[present_count + i - n] = i
        else:
            features[n] = i
            z_scores[n] = (row[i] - means[i]) / deviations[i]
            n += 1
    if not has_precision:
        solve_cholesky(matrix, features[:present_count], factor, z_scores[:present_count])
    for i in range(present_count, feature_count):
        z_scores[i] = 0
        for j in range(present_count):
            z_scores[i] += matrix[features[i], features[j]] * z_scores[j]
    if has_precision:
        solve_cholesky(matrix, features[present_count:], factor, z_scores[present_count:])
    for i in range(present_count, feature_count):
        j = features[i]
        row[j] = <real>(means[j] + deviations[j] * (-z_scores[i] if has_precision else z_scores[i]))
    free(buffer)
    return 0


cdef int impute_missing_values(const MeasureParams* params, real* row_data) noexcept nogil:
    """Fill the missing values of one row according to `params.missing_policy`, and return status flags."""
    cdef real[::1] row = view_reals(row_data, params.packed_feature_count)
    cdef const double[::1] means = view_doubles(params.imputation, row.shape[0])
    cdef Py_ssize_t k, missing_count = 0
    if params.missing_policy == IMPUTE:
        for k in range(row.shape[0]):
            row[k] = <real>means[k] if row[k] != row[k] else row[k]
        return 0
    for k in range(row.shape[0]):
        missing_count += row[k] != row[k]
    return impute_conditional_mean(params, row, missing_count) if missing_count else 0
