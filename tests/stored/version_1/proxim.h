/* proxim's C API. Its folder is `proxim.get_include()`, and there is nothing to link against.

   Make a handle from a Python measure, with the GIL held. Every other function may then be called
   without the GIL, from any number of threads at once, and computes on the calling thread.

   A row is `width` adjacent numbers or, in the `_bits` functions, `width` bits in the order of
   numpy.packbits. A stride is the step from one row to the next, in elements (bytes for bits).
   A result must not overlap an input, and is unspecified unless the status is PROXIM_OK.
   An undefined pair is NaN, and is no error. */
#ifndef PROXIM_H
#define PROXIM_H

#include <Python.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROXIM_API_VERSION 1
#define PROXIM_API_NAME "proxim._core.C_API"

enum { /* statuses */
    PROXIM_OK = 0,
    PROXIM_BAD_VALUE = 1,
    PROXIM_BAD_WIDTH = 2,
    PROXIM_BAD_ARGUMENT = 3,
    PROXIM_NO_MEMORY = 4
};
enum { PROXIM_MIN = 0, PROXIM_MAX = 1, PROXIM_AVERAGE = 2 }; /* `how` */
enum { PROXIM_F64 = 0, PROXIM_F32 = 1, PROXIM_BITS = 2 };    /* `format`, in the table */

typedef struct proxim_measure proxim_measure;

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
} proxim_api;

/* A handle starts with the address of the table, so no file has a global to initialise. */
#define PROXIM_TABLE(m) (*(const proxim_api *const *)(m))
#define PROXIM_CALL(name, m, ...) ((m) ? PROXIM_TABLE(m)->name(m, __VA_ARGS__) : PROXIM_BAD_ARGUMENT)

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
    case PROXIM_BAD_VALUE: return "a row holds a gap, an infinity or a value outside the measure's domain";
    case PROXIM_BAD_WIDTH: return "the rows have no features, or not as many as the measure was configured for";
    case PROXIM_BAD_ARGUMENT: return "a pointer is null, a count is negative, `how` is unknown or the rows of `out` overlap";
    case PROXIM_NO_MEMORY: return "proxim could not allocate its workspace";
    default: return "unknown status";
    }
}

/* 0 for PROXIM_OK. Otherwise takes the GIL, sets ValueError or MemoryError, and returns -1. */
static inline int proxim_check(int status) {
    PyGILState_STATE state;
    if (status == PROXIM_OK) return 0;
    state = PyGILState_Ensure();
    PyErr_SetString(status == PROXIM_NO_MEMORY ? PyExc_MemoryError : PyExc_ValueError,
                    proxim_status_message(status));
    PyGILState_Release(state);
    return -1;
}

/* For each format:
   pair          *value = m(x, y)
   block         out[i * out_stride + j] = m(X[i], Y[j])
   point_to_set  *value = the minimum, maximum or average of the defined m(x, C[j]), or NaN
   nearest       the best of those and its lowest index, or NaN and `count` */
#define PROXIM_DEFINE(suffix, format, element, result)                                            \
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
