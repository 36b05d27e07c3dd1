/* The length of a route through the rows of a matrix, under any measure. */
#include "proxim.h"

static PyObject *compute_length(PyObject *module, PyObject *arguments) {
    PyObject *matrix, *measure;
    Py_buffer view;
    proxim_measure *m = NULL;
    double total = 0, step = 0;
    int status = PROXIM_OK;

    if (!PyArg_ParseTuple(arguments, "OO", &matrix, &measure)) return NULL;
    if (PyObject_GetBuffer(matrix, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) return NULL;
    if (view.ndim != 2 || strcmp(view.format, "d") != 0) {
        PyErr_SetString(PyExc_TypeError, "the stops must be a float64 matrix");
    } else if ((m = proxim_measure_new(measure))) {
        const double *rows = view.buf;
        Py_ssize_t feature_count = view.shape[1];
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t i = 1; i < view.shape[0] && status == PROXIM_OK; i++) {
            status = proxim_pair_f64(m, rows + (i - 1) * feature_count, rows + i * feature_count, feature_count, &step);
            total += step;
        }
        Py_END_ALLOW_THREADS
        proxim_check(status);
    }
    proxim_measure_free(m);
    PyBuffer_Release(&view);
    return PyErr_Occurred() ? NULL : PyFloat_FromDouble(total);
}

static PyMethodDef methods[] = {{"length", compute_length, METH_VARARGS, "length(stops, measure)"}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "route", NULL, 0, methods};

PyMODINIT_FUNC PyInit_route(void) {
    return proxim_import() ? PyModuleDef_Init(&definition) : NULL;
}
