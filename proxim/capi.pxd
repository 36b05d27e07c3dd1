# proxim's C API for Cython. Compile with `proxim.get_include()` on the include path.
# include/proxim.h describes each function.

from libc.stdint cimport int64_t, uint8_t


cdef extern from "proxim.h":
    ctypedef struct proxim_measure
    ctypedef struct proxim_rows
    ctypedef struct proxim_api
    ctypedef struct proxim_neighbors:
        Py_ssize_t count
        int64_t* indptr
        int64_t* indices
        double* values

    const proxim_api* proxim_import() except NULL
    proxim_measure* proxim_measure_new(object measure) except NULL
    proxim_rows* proxim_rows_new(object X, object measure) except NULL


cdef extern from "proxim.h" nogil:
    enum:
        PROXIM_API_VERSION
    enum:
        PROXIM_OK, PROXIM_BAD_VALUE, PROXIM_BAD_WIDTH, PROXIM_BAD_ARGUMENT, PROXIM_NO_MEMORY
        PROXIM_BAD_ROW, PROXIM_MISMATCH, PROXIM_BAD_FORMAT, PROXIM_NO_MEDOID, PROXIM_RAISED
    enum:
        PROXIM_MIN, PROXIM_MAX, PROXIM_AVERAGE

    void proxim_measure_free(proxim_measure* m) noexcept
    Py_ssize_t proxim_measure_width(const proxim_measure* m) noexcept
    int proxim_measure_is_similarity(const proxim_measure* m) noexcept
    const char* proxim_status_message(int status) noexcept
    int proxim_check(int status) except -1

    int proxim_rows_from_f64(
        const proxim_rows* like, const double* X, Py_ssize_t count, Py_ssize_t stride,
        Py_ssize_t width, proxim_rows** rows) noexcept
    int proxim_rows_from_f32(
        const proxim_rows* like, const float* X, Py_ssize_t count, Py_ssize_t stride,
        Py_ssize_t width, proxim_rows** rows) noexcept
    int proxim_rows_from_bits(
        const proxim_rows* like, const uint8_t* X, Py_ssize_t count, Py_ssize_t stride,
        Py_ssize_t width, proxim_rows** rows) noexcept
    int proxim_rows_take(
        const proxim_rows* rows, const int64_t* list, Py_ssize_t count, proxim_rows** taken) noexcept
    void proxim_rows_free(proxim_rows* rows) noexcept
    Py_ssize_t proxim_rows_count(const proxim_rows* rows) noexcept
    Py_ssize_t proxim_rows_width(const proxim_rows* rows) noexcept
    int proxim_rows_is_similarity(const proxim_rows* rows) noexcept
    int proxim_rows_is_symmetric(const proxim_rows* rows) noexcept

    int proxim_rows_pair(const proxim_rows* rows, Py_ssize_t i, Py_ssize_t j, double* value) noexcept
    int proxim_rows_block(
        const proxim_rows* X, const int64_t* x_list, Py_ssize_t x_count,
        const proxim_rows* Y, const int64_t* y_list, Py_ssize_t y_count,
        double* out, Py_ssize_t out_stride) noexcept
    int proxim_rows_nearest(
        const proxim_rows* queries, const proxim_rows* reference, Py_ssize_t k, double* values,
        int64_t* indices) noexcept
    int proxim_rows_within(
        const proxim_rows* queries, const proxim_rows* reference, double threshold,
        proxim_neighbors** found) noexcept
    void proxim_neighbors_free(proxim_neighbors* found) noexcept
    int proxim_rows_point_to_set(
        const proxim_rows* X, const int64_t* x_list, Py_ssize_t x_count,
        const proxim_rows* C, const int64_t* c_list, Py_ssize_t c_count,
        int how, double* values) noexcept
    int proxim_rows_set_to_set(
        const proxim_rows* A, const int64_t* a_list, Py_ssize_t a_count,
        const proxim_rows* B, const int64_t* b_list, Py_ssize_t b_count,
        int how, double* value) noexcept
    int proxim_rows_medoid(
        const proxim_rows* rows, const int64_t* list, Py_ssize_t count, int64_t* medoid) noexcept
    int proxim_rows_nearest_masked(
        const proxim_rows* queries, const proxim_rows* reference, Py_ssize_t k,
        const double* thresholds, Py_ssize_t threshold_count, const uint8_t* mask, double* values,
        int64_t* indices) noexcept
    int proxim_rows_within_masked(
        const proxim_rows* queries, const proxim_rows* reference, const double* thresholds,
        Py_ssize_t threshold_count, const uint8_t* mask, proxim_neighbors** found) noexcept
    int proxim_rows_count_within(
        const proxim_rows* queries, const proxim_rows* reference, const double* thresholds,
        Py_ssize_t threshold_count, const double* weights, const uint8_t* mask,
        double* counts) noexcept
    int proxim_rows_sum_pairwise(
        const proxim_rows* X, const int64_t* x_list, Py_ssize_t x_count, const proxim_rows* Y,
        const int64_t* y_list, Py_ssize_t y_count, const double* weights, Py_ssize_t vector_count,
        double* sums) noexcept

    int proxim_pair_f64(
        const proxim_measure* m, const double* x, const double* y, Py_ssize_t width,
        double* value) noexcept
    int proxim_block_f64(
        const proxim_measure* m, const double* X, Py_ssize_t x_count, Py_ssize_t x_stride,
        const double* Y, Py_ssize_t y_count, Py_ssize_t y_stride, Py_ssize_t width,
        double* out, Py_ssize_t out_stride) noexcept
    int proxim_point_to_set_f64(
        const proxim_measure* m, const double* x, const double* C, Py_ssize_t count,
        Py_ssize_t stride, Py_ssize_t width, int how, double* value) noexcept
    int proxim_nearest_f64(
        const proxim_measure* m, const double* x, const double* C, Py_ssize_t count,
        Py_ssize_t stride, Py_ssize_t width, double* value, Py_ssize_t* index) noexcept

    int proxim_pair_f32(
        const proxim_measure* m, const float* x, const float* y, Py_ssize_t width,
        double* value) noexcept
    int proxim_block_f32(
        const proxim_measure* m, const float* X, Py_ssize_t x_count, Py_ssize_t x_stride,
        const float* Y, Py_ssize_t y_count, Py_ssize_t y_stride, Py_ssize_t width,
        float* out, Py_ssize_t out_stride) noexcept
    int proxim_point_to_set_f32(
        const proxim_measure* m, const float* x, const float* C, Py_ssize_t count,
        Py_ssize_t stride, Py_ssize_t width, int how, double* value) noexcept
    int proxim_nearest_f32(
        const proxim_measure* m, const float* x, const float* C, Py_ssize_t count,
        Py_ssize_t stride, Py_ssize_t width, double* value, Py_ssize_t* index) noexcept

    int proxim_pair_bits(
        const proxim_measure* m, const uint8_t* x, const uint8_t* y, Py_ssize_t width,
        double* value) noexcept
    int proxim_block_bits(
        const proxim_measure* m, const uint8_t* X, Py_ssize_t x_count, Py_ssize_t x_stride,
        const uint8_t* Y, Py_ssize_t y_count, Py_ssize_t y_stride, Py_ssize_t width,
        double* out, Py_ssize_t out_stride) noexcept
    int proxim_point_to_set_bits(
        const proxim_measure* m, const uint8_t* x, const uint8_t* C, Py_ssize_t count,
        Py_ssize_t stride, Py_ssize_t width, int how, double* value) noexcept
    int proxim_nearest_bits(
        const proxim_measure* m, const uint8_t* x, const uint8_t* C, Py_ssize_t count,
        Py_ssize_t stride, Py_ssize_t width, double* value, Py_ssize_t* index) noexcept
