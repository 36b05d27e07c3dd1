/* proxim's C API. Its include directory is `proxim.get_include()`, and there is nothing to link against.

   There are two handles, each made from Python objects with the GIL held. A proxim_rows holds a
   prepared dataset, whose rows are then selected by index; it is faster, and accepts any data.
   A proxim_measure holds a measure alone, for rows in the caller's own memory.

   Every other function may be called without the GIL, from any number of threads at once, and
   computes on the calling thread.

   In memory, a row is `width` adjacent numbers or, in the `_bits` functions, `width` bits in the
   order of numpy.packbits. A stride is the step from one row to the next, in elements (bytes for
   bits). A result must not overlap an input, and is unspecified unless the status is PROXIM_OK.
   An undefined pair is NaN, and is no error. */
#ifndef PROXIM_H
#define PROXIM_H

#include <Python.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROXIM_API_VERSION 3
#define PROXIM_API_NAME "proxim._core.C_API"

enum { /* statuses */
    PROXIM_OK = 0,
    PROXIM_BAD_VALUE = 1,
    PROXIM_BAD_WIDTH = 2,
    PROXIM_BAD_ARGUMENT = 3,
    PROXIM_NO_MEMORY = 4,
    PROXIM_BAD_ROW = 5,
    PROXIM_MISMATCH = 6,
    PROXIM_BAD_FORMAT = 7,
    PROXIM_NO_MEDOID = 8,
    PROXIM_RAISED = 9
};
enum { PROXIM_MIN = 0, PROXIM_MAX = 1, PROXIM_AVERAGE = 2 }; /* `how` */
enum { PROXIM_F64 = 0, PROXIM_F32 = 1, PROXIM_BITS = 2 };    /* `format`, in proxim_api */

typedef struct proxim_measure proxim_measure;
typedef struct proxim_rows proxim_rows;

/* The result of a radius search. Query i's neighbors are indices[indptr[i]] up to, but without,
   indices[indptr[i + 1]], in ascending order. Only proxim allocates one, so it may grow. */
typedef struct proxim_neighbors {
    const struct proxim_api *api;
    Py_ssize_t count; /* of queries */
    int64_t *indptr;
    int64_t *indices;
    double *values;
} proxim_neighbors;

/* The table behind the functions below. Entries are only ever appended, with a new version, so
   a module built against one version runs with every later one. */
typedef struct proxim_api {
    int version;
    proxim_measure *(*measure_new)(PyObject *measure);
    void (*measure_free)(proxim_measure *m);
    Py_ssize_t (*measure_width)(const proxim_measure *m);
    int (*measure_is_similarity)(const proxim_measure *m);
    int (*pair)(const proxim_measure *m, int format, const void *x, const void *y,
                Py_ssize_t width, double *value);
    int (*block)(const proxim_measure *m, int format, const void *X, Py_ssize_t x_count,
                 Py_ssize_t x_stride, const void *Y, Py_ssize_t y_count, Py_ssize_t y_stride,
                 Py_ssize_t width, void *out, Py_ssize_t out_stride);
    int (*point_to_set)(const proxim_measure *m, int format, const void *x, const void *C,
                        Py_ssize_t count, Py_ssize_t stride, Py_ssize_t width, int how,
                        double *value);
    int (*nearest)(const proxim_measure *m, int format, const void *x, const void *C,
                   Py_ssize_t count, Py_ssize_t stride, Py_ssize_t width, double *value,
                   Py_ssize_t *index);
    /* version 2 */
    proxim_rows *(*rows_new)(PyObject *X, PyObject *measure);
    int (*rows_from)(const proxim_rows *like, int format, const void *X, Py_ssize_t count,
                     Py_ssize_t stride, Py_ssize_t width, proxim_rows **rows);
    int (*rows_take)(const proxim_rows *rows, const int64_t *list, Py_ssize_t count,
                     proxim_rows **taken);
    void (*rows_free)(proxim_rows *rows);
    Py_ssize_t (*rows_count)(const proxim_rows *rows);
    Py_ssize_t (*rows_width)(const proxim_rows *rows);
    int (*rows_is_similarity)(const proxim_rows *rows);
    int (*rows_is_symmetric)(const proxim_rows *rows);
    int (*rows_pair)(const proxim_rows *rows, Py_ssize_t i, Py_ssize_t j, double *value);
    int (*rows_block)(const proxim_rows *X, const int64_t *x_list, Py_ssize_t x_count,
                      const proxim_rows *Y, const int64_t *y_list, Py_ssize_t y_count, double *out,
                      Py_ssize_t out_stride);
    int (*rows_nearest)(const proxim_rows *queries, const proxim_rows *reference, Py_ssize_t k,
                        double *values, int64_t *indices);
    int (*rows_within)(const proxim_rows *queries, const proxim_rows *reference, double threshold,
                       proxim_neighbors **found);
    void (*neighbors_free)(proxim_neighbors *found);
    int (*rows_point_to_set)(const proxim_rows *X, const int64_t *x_list, Py_ssize_t x_count,
                             const proxim_rows *C, const int64_t *c_list, Py_ssize_t c_count,
                             int how, double *values);
    int (*rows_set_to_set)(const proxim_rows *A, const int64_t *a_list, Py_ssize_t a_count,
                           const proxim_rows *B, const int64_t *b_list, Py_ssize_t b_count,
                           int how, double *value);
    int (*rows_medoid)(const proxim_rows *rows, const int64_t *list, Py_ssize_t count,
                       int64_t *medoid);
    /* version 3 */
    int (*rows_nearest_masked)(const proxim_rows *queries, const proxim_rows *reference,
                               Py_ssize_t k, const double *thresholds, Py_ssize_t threshold_count,
                               const uint8_t *mask, double *values, int64_t *indices);
    int (*rows_within_masked)(const proxim_rows *queries, const proxim_rows *reference,
                              const double *thresholds, Py_ssize_t threshold_count,
                              const uint8_t *mask, proxim_neighbors **found);
    int (*rows_count_within)(const proxim_rows *queries, const proxim_rows *reference,
                             const double *thresholds, Py_ssize_t threshold_count,
                             const double *weights, const uint8_t *mask, double *counts);
    int (*rows_sum_pairwise)(const proxim_rows *X, const int64_t *x_list, Py_ssize_t x_count,
                             const proxim_rows *Y, const int64_t *y_list, Py_ssize_t y_count,
                             const double *weights, Py_ssize_t vector_count, double *sums);
} proxim_api;

/* A handle starts with the address of the table, so no file has a global to initialize. */
#define PROXIM_TABLE(m) (*(const proxim_api *const *)(m))
#define PROXIM_CALL(name, m, ...) ((m) ? PROXIM_TABLE(m)->name(m, __VA_ARGS__) : proxim_reject_null_handle())

/* Private. A NULL handle never reaches the library, which records every other cause of
   PROXIM_BAD_ARGUMENT. This flag affects only the message of proxim_check. */
static volatile int proxim_has_null_handle;

static inline int proxim_reject_null_handle(void) {
    proxim_has_null_handle = 1;
    return PROXIM_BAD_ARGUMENT;
}

/* With the GIL */

/* The table, or NULL with ImportError set. Call it as a module loads, to fail early. */
static inline const proxim_api *proxim_import(void) {
    const proxim_api *api = (const proxim_api *)PyCapsule_Import(PROXIM_API_NAME, 0);
    if (api && api->version < PROXIM_API_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "this module was built for version %d of proxim's C API, but the installed "
                     "proxim has version %d; upgrade proxim or rebuild the module",
                     PROXIM_API_VERSION, api->version);
        return NULL;
    }
    return api;
}

/* A handle for a Measure or a name, or NULL with an exception set. It keeps the measure alive. */
static inline proxim_measure *proxim_measure_new(PyObject *measure) {
    const proxim_api *api = proxim_import();
    return api ? api->measure_new(measure) : NULL;
}

/* A copy of X, which is anything that proxim.pairwise takes, checked and prepared for a Measure,
   a name or a callable. Statistics that the measure lacks come from X. NULL with an exception set
   if either is rejected. A precomputed matrix and Python objects are not copied, and must not
   change while the handle lives. */
static inline proxim_rows *proxim_rows_new(PyObject *X, PyObject *measure) {
    const proxim_api *api = proxim_import();
    return api ? api->rows_new(X, measure) : NULL;
}

/* With or without the GIL */

/* Takes the GIL itself. NULL is allowed. */
static inline void proxim_measure_free(proxim_measure *m) {
    if (m) PROXIM_TABLE(m)->measure_free(m);
}

/* The width that the measure's parameters fix, or 0 if it takes any. */
static inline Py_ssize_t proxim_measure_width(const proxim_measure *m) {
    return m ? PROXIM_TABLE(m)->measure_width(m) : 0;
}

static inline int proxim_measure_is_similarity(const proxim_measure *m) {
    return m ? PROXIM_TABLE(m)->measure_is_similarity(m) : 0;
}

static inline const char *proxim_status_message(int status) {
    switch (status) {
    case PROXIM_OK: return "no error";
    case PROXIM_BAD_VALUE: return "a row holds a missing value, an infinity or a value outside the measure's domain";
    case PROXIM_BAD_WIDTH: return "the rows have no features, or not as many as the measure was configured for";
    case PROXIM_BAD_ARGUMENT: return "a pointer is null, a count is negative, `k` is below 1 or above the number of candidates, a threshold or weight is invalid, `how` is unknown or the rows of `out` overlap";
    case PROXIM_NO_MEMORY: return "proxim could not allocate its workspace";
    case PROXIM_BAD_ROW: return "a row number is out of range";
    case PROXIM_MISMATCH: return "the two sets of rows differ in their measures or columns; make both with the measure that proxim.fit gives, and rows from a buffer like the rows that they meet";
    case PROXIM_BAD_FORMAT: return "this table is not read as plain numbers or bits, so rows from a buffer cannot meet it; take some of its rows, or make new rows from a table";
    case PROXIM_NO_MEDOID: return "the set has no medoid, as it is empty or the measure is undefined for all its pairs";
    case PROXIM_RAISED: return "Python code raised an exception";
    default: return "unknown status";
    }
}

/* Private. With the GIL: sets ValueError with the cause of this thread's last PROXIM_BAD_ARGUMENT. */
static inline void proxim_raise_bad_argument(void) {
    PyObject *module, *cause;
    PyErr_Clear();
    module = PyImport_ImportModule("proxim._core");
    cause = module ? PyObject_CallMethod(module, "pop_error_cause", NULL) : NULL;
    if (cause == Py_None && proxim_has_null_handle)
        PyErr_SetString(PyExc_ValueError, "a handle is NULL; check the call that made it");
    else if (cause && cause != Py_None && !proxim_has_null_handle)
        PyErr_SetObject(PyExc_ValueError, cause);
    else /* after unchecked statuses, the cause is ambiguous */
        PyErr_SetString(PyExc_ValueError, proxim_status_message(PROXIM_BAD_ARGUMENT));
    proxim_has_null_handle = 0;
    Py_XDECREF(cause);
    Py_XDECREF(module);
}

/* 0 for PROXIM_OK. Otherwise takes the GIL, sets ValueError or MemoryError, and returns -1.
   For PROXIM_RAISED it keeps the exception that is set on this thread. For PROXIM_BAD_ARGUMENT
   it names the argument that this thread's last such call rejected. */
static inline int proxim_check(int status) {
    PyGILState_STATE state;
    if (status == PROXIM_OK) return 0;
    state = PyGILState_Ensure();
    if (status == PROXIM_BAD_ARGUMENT)
        proxim_raise_bad_argument();
    else if (status != PROXIM_RAISED || !PyErr_Occurred())
        PyErr_SetString(status == PROXIM_NO_MEMORY ? PyExc_MemoryError : PyExc_ValueError,
                        proxim_status_message(status));
    PyGILState_Release(state);
    return -1;
}

/* Prepared rows. Values are those of the Python functions, as doubles.

   A list is `count` row indices, in any order and with any repeats. NULL means 0 to count - 1.

   Comparing a handle with those derived from it, by `take` and `from`, never takes the GIL, unless
   the measure is written in Python. Datasets from two calls of proxim_rows_new can be compared if
   their measures are equal; the first such call takes the GIL, to align their columns and symbols. */

/* Handles may be freed in any order. The last of those from one dataset takes the GIL. NULL is allowed. */
static inline void proxim_rows_free(proxim_rows *rows) {
    if (rows) PROXIM_TABLE(rows)->rows_free(rows);
}

static inline Py_ssize_t proxim_rows_count(const proxim_rows *rows) {
    return rows ? PROXIM_TABLE(rows)->rows_count(rows) : 0;
}

static inline Py_ssize_t proxim_rows_width(const proxim_rows *rows) {
    return rows ? PROXIM_TABLE(rows)->rows_width(rows) : 0;
}

static inline int proxim_rows_is_similarity(const proxim_rows *rows) {
    return rows ? PROXIM_TABLE(rows)->rows_is_similarity(rows) : 0;
}

static inline int proxim_rows_is_symmetric(const proxim_rows *rows) {
    return rows ? PROXIM_TABLE(rows)->rows_is_symmetric(rows) : 0;
}

/* A new handle for the listed rows, numbered from 0. A failure leaves NULL in *taken. */
static inline int proxim_rows_take(const proxim_rows *rows, const int64_t *list, Py_ssize_t count,
                                   proxim_rows **taken) {
    if (taken) *taken = NULL;
    return PROXIM_CALL(rows_take, rows, list, count, taken);
}

/* *value = m(row i, row j) */
static inline int proxim_rows_pair(const proxim_rows *rows, Py_ssize_t i, Py_ssize_t j,
                                   double *value) {
    return PROXIM_CALL(rows_pair, rows, i, j, value);
}

/* out[i * out_stride + j] = m(X[x_list[i]], Y[y_list[j]]) */
static inline int proxim_rows_block(const proxim_rows *X, const int64_t *x_list, Py_ssize_t x_count,
                                    const proxim_rows *Y, const int64_t *y_list, Py_ssize_t y_count,
                                    double *out, Py_ssize_t out_stride) {
    return PROXIM_CALL(rows_block, X, x_list, x_count, Y, y_list, y_count, out, out_stride);
}

/* Each query's k best rows, best first, at [i * k] of both arrays. Ties go to the lowest index. An
   unfilled rank holds NaN and the reference's count. With NULL for the reference, the queries are
   searched, and each one's own index is left out. */
static inline int proxim_rows_nearest(const proxim_rows *queries, const proxim_rows *reference,
                                      Py_ssize_t k, double *values, int64_t *indices) {
    return PROXIM_CALL(rows_nearest, queries, reference, k, values, indices);
}

/* The rows at most `threshold` from each query, or at least that similar. The reference may be
   NULL, as above. A failure leaves NULL in *found. */
static inline int proxim_rows_within(const proxim_rows *queries, const proxim_rows *reference,
                                     double threshold, proxim_neighbors **found) {
    if (found) *found = NULL;
    return PROXIM_CALL(rows_within, queries, reference, threshold, found);
}

/* NULL is allowed. */
static inline void proxim_neighbors_free(proxim_neighbors *found) {
    if (found) found->api->neighbors_free(found);
}

/* values[i] = the minimum, maximum or average of the defined m(X[x_list[i]], C[c_list[j]]), or NaN */
static inline int proxim_rows_point_to_set(const proxim_rows *X, const int64_t *x_list,
                                           Py_ssize_t x_count, const proxim_rows *C,
                                           const int64_t *c_list, Py_ssize_t c_count, int how,
                                           double *values) {
    return PROXIM_CALL(rows_point_to_set, X, x_list, x_count, C, c_list, c_count, how, values);
}

/* *value = the same over all pairs of the two lists */
static inline int proxim_rows_set_to_set(const proxim_rows *A, const int64_t *a_list,
                                         Py_ssize_t a_count, const proxim_rows *B,
                                         const int64_t *b_list, Py_ssize_t b_count, int how,
                                         double *value) {
    return PROXIM_CALL(rows_set_to_set, A, a_list, a_count, B, b_list, b_count, how, value);
}

/* *medoid = the index of the listed row with the best mean value to the others. Ties go to the
   first in the list. */
static inline int proxim_rows_medoid(const proxim_rows *rows, const int64_t *list, Py_ssize_t count,
                                     int64_t *medoid) {
    return PROXIM_CALL(rows_medoid, rows, list, count, medoid);
}

/* The next three functions take limits. `threshold_count` is 1, or the number of queries for one
   threshold each. `mask` is NULL, or has one byte per reference row, which is 0 to exclude it. */

/* proxim_rows_nearest among the rows within the limits. A `threshold_count` of 0 sets no threshold. */
static inline int proxim_rows_nearest_masked(const proxim_rows *queries,
                                             const proxim_rows *reference, Py_ssize_t k,
                                             const double *thresholds, Py_ssize_t threshold_count,
                                             const uint8_t *mask, double *values,
                                             int64_t *indices) {
    return PROXIM_CALL(rows_nearest_masked, queries, reference, k, thresholds, threshold_count,
                       mask, values, indices);
}

/* proxim_rows_within, with limits */
static inline int proxim_rows_within_masked(const proxim_rows *queries,
                                            const proxim_rows *reference, const double *thresholds,
                                            Py_ssize_t threshold_count, const uint8_t *mask,
                                            proxim_neighbors **found) {
    if (found) *found = NULL;
    return PROXIM_CALL(rows_within_masked, queries, reference, thresholds, threshold_count, mask,
                       found);
}

/* counts[i] = the number of rows that proxim_rows_within_masked finds for query i, or the sum of
   their `weights`. Those are NULL, or one non-negative number per reference row. */
static inline int proxim_rows_count_within(const proxim_rows *queries, const proxim_rows *reference,
                                           const double *thresholds, Py_ssize_t threshold_count,
                                           const double *weights, const uint8_t *mask,
                                           double *counts) {
    return PROXIM_CALL(rows_count_within, queries, reference, thresholds, threshold_count, weights,
                       mask, counts);
}

/* sums[k * x_count + i] = the sum over j of m(X[x_list[i]], Y[y_list[j]]) * weights[k * y_count + j],
   for each k below `vector_count`. The weights are finite, and NULL means that all are 1. */
static inline int proxim_rows_sum_pairwise(const proxim_rows *X, const int64_t *x_list,
                                           Py_ssize_t x_count, const proxim_rows *Y,
                                           const int64_t *y_list, Py_ssize_t y_count,
                                           const double *weights, Py_ssize_t vector_count,
                                           double *sums) {
    return PROXIM_CALL(rows_sum_pairwise, X, x_list, x_count, Y, y_list, y_count, weights,
                       vector_count, sums);
}

/* For each format:
   rows_from     *rows = a new handle for a copy of X, under the measure of `like`, or NULL. It can
                 be compared with the handles from the same call of proxim_rows_new as `like`.
   pair          *value = m(x, y)
   block         out[i * out_stride + j] = m(X[i], Y[j])
   point_to_set  *value = the minimum, maximum or average of the defined m(x, C[j]), or NaN
   nearest       the best of those and its lowest index, or NaN and `count`

   Under missing="skip", `nearest` and the best value of `point_to_set` ignore the nearly empty rows
   of C, as proxim.nearest does. */
#define PROXIM_DEFINE(suffix, format, element, result)                                            \
    static inline int proxim_rows_from_##suffix(const proxim_rows *like, const element *X,        \
                                                Py_ssize_t count, Py_ssize_t stride,              \
                                                Py_ssize_t width, proxim_rows **rows) {           \
        if (rows) *rows = NULL;                                                                   \
        return PROXIM_CALL(rows_from, like, format, X, count, stride, width, rows);               \
    }                                                                                             \
    static inline int proxim_pair_##suffix(const proxim_measure *m, const element *x,             \
                                           const element *y, Py_ssize_t width, double *value) {   \
        return PROXIM_CALL(pair, m, format, x, y, width, value);                                  \
    }                                                                                             \
    static inline int proxim_block_##suffix(                                                      \
        const proxim_measure *m, const element *X, Py_ssize_t x_count, Py_ssize_t x_stride,       \
        const element *Y, Py_ssize_t y_count, Py_ssize_t y_stride, Py_ssize_t width, result *out, \
        Py_ssize_t out_stride) {                                                                  \
        return PROXIM_CALL(block, m, format, X, x_count, x_stride, Y, y_count, y_stride, width,   \
                           out, out_stride);                                                      \
    }                                                                                             \
    static inline int proxim_point_to_set_##suffix(                                               \
        const proxim_measure *m, const element *x, const element *C, Py_ssize_t count,            \
        Py_ssize_t stride, Py_ssize_t width, int how, double *value) {                            \
        return PROXIM_CALL(point_to_set, m, format, x, C, count, stride, width, how, value);      \
    }                                                                                             \
    static inline int proxim_nearest_##suffix(                                                    \
        const proxim_measure *m, const element *x, const element *C, Py_ssize_t count,            \
        Py_ssize_t stride, Py_ssize_t width, double *value, Py_ssize_t *index) {                  \
        return PROXIM_CALL(nearest, m, format, x, C, count, stride, width, value, index);         \
    }

PROXIM_DEFINE(f64, PROXIM_F64, double, double)
PROXIM_DEFINE(f32, PROXIM_F32, float, float)
PROXIM_DEFINE(bits, PROXIM_BITS, uint8_t, double)

#undef PROXIM_DEFINE
#undef PROXIM_CALL
#undef PROXIM_TABLE

#ifdef __cplusplus
}
#endif
#endif
