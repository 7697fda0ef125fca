/* `sum_names` of stats/histograms.py. It runs for every summary, on arrays so small that calling numpy costs
 * more than the work. */
#include "loops.h"

PyObject *sum_names(PyObject *module, PyObject *arguments) {
    PyObject *names, *keys_object, *counts_object, *totals_object;
    if (!PyArg_ParseTuple(arguments, "O!OOO", &PyList_Type, &names, &keys_object, &counts_object, &totals_object))
        return NULL;
    Buffers buffers = {.count = 0};
    Py_ssize_t rows = -1, row = 0;
    const int64_t *keys = read_array(&buffers, keys_object, "i8", &rows);
    const int64_t *counts = read_array(&buffers, counts_object, "i8", &rows);
    const int64_t *totals_ns = read_array(&buffers, totals_object, "i8", &rows);
    PyObject *sums = buffers.failed ? NULL : PyDict_New();
    for (Py_ssize_t name = 0; sums && name < PyList_Size(names); name++) {
        long long calls = 0, total_ns = 0;
        for (; row < rows && keys[row] >> BUCKET_BITS <= name; row++) calls += counts[row], total_ns += totals_ns[row];
        PyObject *pair = Py_BuildValue("LL", calls, total_ns);
        if (!pair || PyDict_SetItem(sums, PyList_GetItem(names, name), pair)) Py_CLEAR(sums);
        Py_XDECREF(pair);
    }
    return release_buffers(&buffers, sums);
}
