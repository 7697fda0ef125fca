/* `quantile`, `spread` and `medians` of processors/robust.py. They select a value, where the references sort. */
#include <math.h>

#include "loops.h"

#define SIGMA_PER_MAD 1.4826

/* Hoare's selection among the values that are known, which it reorders. NaN if there are none. */
static double select_known(double *values, Py_ssize_t size, double share) {
    static uint64_t draw; /* pivots are drawn, so that no order of values is slow every time */
    Py_ssize_t known = 0;
    for (Py_ssize_t at = 0; at < size; at++) {
        values[known] = values[at];
        known += !isnan(values[at]);
    }
    if (!known) return NAN;
    const Py_ssize_t place = (Py_ssize_t)(fmin(fmax(share, 0), 1) * (known - 1));
    for (Py_ssize_t low = 0, high = known; high - low > 1;) {
        draw = draw * 0x5851F42D4C957F2Du + 1;
        const double pivot = values[low + (draw >> 33) % (high - low)];
        Py_ssize_t less = low;
        /* Every value is swapped, as a branch here would be mispredicted half of the time. */
#define GATHER(end, test)                              \
    for (Py_ssize_t at = end; at < high; at++) {       \
        const double value = values[at];               \
        values[at] = values[end], values[end] = value; \
        end += test;                                   \
    }
        GATHER(less, value < pivot)
        if (place < less) {
            high = less;
        } else if (less > low) {
            low = less;
        } else {
            GATHER(low, value == pivot)
            if (place < low) return pivot;
        }
    }
    return values[place];
}

/* A copy of the array's values, to be freed with PyMem_Free; NULL on an exception. */
static double *copy_of(PyObject *array, Py_ssize_t *size) {
    Buffers buffers = {.count = 0};
    const double *values = read_array(&buffers, array, "f8", size);
    double *copy = buffers.failed ? NULL : PyMem_Malloc(*size * sizeof *copy);
    if (!buffers.failed && !copy) PyErr_NoMemory();
    for (Py_ssize_t at = 0; copy && at < *size; at++) copy[at] = values[at];
    release_buffers(&buffers, NULL);
    return copy;
}

PyObject *quantile(PyObject *module, PyObject *arguments) {
    PyObject *array;
    Py_ssize_t size = -1;
    double share = 0.5, *values;
    if (!PyArg_ParseTuple(arguments, "O|d", &array, &share) || !(values = copy_of(array, &size))) return NULL;
    const double found = select_known(values, size, share);
    PyMem_Free(values);
    return PyFloat_FromDouble(found);
}

PyObject *spread(PyObject *module, PyObject *array) {
    Py_ssize_t size = -1, known = 0;
    double *values = copy_of(array, &size);
    if (!values) return NULL;
    for (Py_ssize_t at = 0; at < size; at++)
        if (!isnan(values[at])) values[known++] = values[at];
    const double middle = select_known(values, known, 0.5);
    for (Py_ssize_t at = 0; at < known; at++) values[at] = -fabs(values[at] - middle);
    const double found = -SIGMA_PER_MAD * select_known(values, known, 0.5);
    PyMem_Free(values);
    return PyFloat_FromDouble(found);
}

PyObject *medians(PyObject *module, PyObject *arguments) {
    PyObject *array, *shape, *result = NULL;
    Py_ssize_t rows, columns;
    double share = 0.5;
    if (!PyArg_ParseTuple(arguments, "O|d", &array, &share) || !(shape = attribute(array, "shape"))) return NULL;
    Buffers buffers = {.failed = !PyArg_Parse(shape, "(nn)", &rows, &columns)};
    Py_DECREF(shape);
    if (buffers.failed) return NULL;
    Py_ssize_t size = rows * columns;
    const double *values = read_array(&buffers, array, "f8", &size);
    double *found = new_array(&buffers, 0, columns, "f8", &result);
    double *column = buffers.failed ? NULL : PyMem_Malloc(rows * sizeof *column);
    if (!column) return release_buffers(&buffers, buffers.failed ? NULL : PyErr_NoMemory());
    for (Py_ssize_t at = 0; at < columns; at++) {
        for (Py_ssize_t row = 0; row < rows; row++) column[row] = values[row * columns + at];
        found[at] = select_known(column, rows, share);
    }
    PyMem_Free(column);
    return release_buffers(&buffers, Py_NewRef(result));
}
