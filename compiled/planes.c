/* `unpack_columns` and `first_outside` of events/planes.py. The batches come from senders, so no size is trusted. */
#include <string.h>

#include "loops.h"

typedef struct {
    PyObject *columns;
    Py_ssize_t rows;
    int64_t origin_ns, first, stop;
} Batch;

typedef struct {
    int64_t least;
    const uint8_t *planes;
    Py_ssize_t width;
} Column;

static int64_t integer_of(PyObject *object, const char *name) {
    PyObject *number = PyErr_Occurred() ? NULL : attribute(object, name);
    const int64_t value = number ? PyLong_AsLongLong(number) : -1;
    Py_XDECREF(number);
    return value;
}

/* Here and in `read_column`, the pointers stay valid as the caller's batch holds the objects. */
static bool read_batch(PyObject *object, Batch *batch) {
    batch->rows = integer_of(object, "rows"), batch->origin_ns = integer_of(object, "origin_ns");
    batch->first = integer_of(object, "first"), batch->stop = integer_of(object, "stop");
    batch->columns = PyErr_Occurred() ? NULL : attribute(object, "columns");
    Py_XDECREF(batch->columns);
    if (batch->columns && (!PyDict_Check(batch->columns) || batch->rows < 1 || batch->rows > INT32_MAX))
        PyErr_SetString(PyExc_ValueError, "the batch has no rows or no columns");
    return !PyErr_Occurred();
}

static bool read_column(const Batch *batch, PyObject *object, Column *column) {
    if (!object) return PyErr_SetString(PyExc_ValueError, "the batch lacks a column"), false;
    column->least = integer_of(object, "least");
    PyObject *planes = PyErr_Occurred() ? NULL : attribute(object, "planes");
    Py_ssize_t size = 0;
    if (planes) PyBytes_AsStringAndSize(planes, (char **)&column->planes, &size);
    Py_XDECREF(planes);
    column->width = size / batch->rows;
    if (!PyErr_Occurred() && (column->width > 8 || size % batch->rows))
        PyErr_SetString(PyExc_ValueError, "the columns differ in length");
    return !PyErr_Occurred();
}

static bool is_named(PyObject *name, const char *text) { return !PyUnicode_CompareWithASCIIString(name, text); }

static void add_planes(Column column, Py_ssize_t rows, int64_t *restrict values) {
    const uint8_t *restrict a = column.planes, *restrict b = a + rows, *restrict c = b + rows, *restrict d = c + rows;
#define EACH(offset) for (Py_ssize_t row = 0; row < rows; row++) values[row] = column.least + (uint32_t)(offset)
    if (column.width == 0) EACH(0);
    if (column.width == 1) EACH(a[row]);
    if (column.width == 2) EACH(a[row] | b[row] << 8);
    if (column.width == 3) EACH(a[row] | b[row] << 8 | c[row] << 16);
    if (column.width >= 4) EACH(a[row] | b[row] << 8 | c[row] << 16 | (uint32_t)d[row] << 24);
    for (Py_ssize_t plane = 4; plane < column.width; plane++)
        for (Py_ssize_t row = 0; row < rows; row++) values[row] += (int64_t)((uint64_t)a[plane * rows + row] << 8 * plane);
}

/* `start_ns` is needed for the column of launches alone. */
static void decode(const Batch *batch, PyObject *name, Column column, const int64_t *start_ns, int64_t *values) {
    const Py_ssize_t rows = batch->rows;
    add_planes(column, rows, values);
    if (is_named(name, "start_ns") || is_named(name, "record")) {
        int64_t sum = is_named(name, "record") ? batch->first : batch->origin_ns;
        for (Py_ssize_t row = 0; row < rows; row++) values[row] = sum += values[row];
    } else if (is_named(name, "launch_ns")) {
        for (Py_ssize_t row = 0; row < rows; row++) values[row] = values[row] & 1 ? NO_TIME : start_ns[row] - (values[row] >> 1);
    }
}

PyObject *unpack_columns(PyObject *module, PyObject *arguments) {
    enum { MOST_COLUMNS = 32 };
    PyObject *batches, *types, *name, *type, *arrays[MOST_COLUMNS];
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &batches, &PyDict_Type, &types)) return NULL;
    Py_ssize_t rows = 0, most_rows = 0, count = 0, sizes[MOST_COLUMNS];
    Batch batch;
    for (Py_ssize_t at = 0; at < PyList_Size(batches); at++) {
        if (!read_batch(PyList_GetItem(batches, at), &batch)) return NULL;
        rows += batch.rows, most_rows = max64(most_rows, batch.rows);
    }
    Buffers buffers = {.count = 0};
    PyObject *names[MOST_COLUMNS];
    char *outputs[MOST_COLUMNS];
    int64_t *wide = new_array(&buffers, 0, most_rows, "i8", NULL);
    for (Py_ssize_t at = 0; !buffers.failed && PyDict_Next(types, &at, &name, &type); count++) {
        const char *dtype = PyUnicode_Check(name) && PyUnicode_Check(type) ? PyUnicode_AsUTF8AndSize(type, NULL) : NULL;
        if (!dtype || count == MOST_COLUMNS || (!count && (!is_named(name, "start_ns") || strcmp(dtype, "i8")))) {
            fail(&buffers, "the columns must be few, and begin with start_ns");
        } else if ((outputs[count] = new_array(&buffers, 0, rows, dtype, arrays + count))) {
            names[count] = name, sizes[count] = dtype[1] - '0';
        }
    }
    for (Py_ssize_t at = 0, begin = 0; !buffers.failed && at < PyList_Size(batches); at++, begin += batch.rows) {
        buffers.failed = !read_batch(PyList_GetItem(batches, at), &batch);
        for (Py_ssize_t each = 0; !buffers.failed && each < count; each++) {
            Column column;
            if ((buffers.failed = !read_column(&batch, PyDict_GetItem(batch.columns, names[each]), &column))) break;
            char *output = outputs[each] + begin * sizes[each];
            decode(&batch, names[each], column, (int64_t *)outputs[0] + begin, sizes[each] == 8 ? (int64_t *)output : wide);
            for (Py_ssize_t row = 0, stop = sizes[each] == 4 ? batch.rows : 0; row < stop; row++) ((int32_t *)output)[row] = wide[row];
            for (Py_ssize_t row = 0, stop = sizes[each] == 1 ? batch.rows : 0; row < stop; row++) output[row] = wide[row];
        }
    }
    PyObject *result = buffers.failed ? NULL : PyList_New(count);
    for (Py_ssize_t each = 0; result && each < count; each++) PyList_SetItem(result, each, Py_NewRef(arrays[each]));
    return release_buffers(&buffers, result);
}

/* Whether a column that holds its values as they are is too narrow to leave the bounds. */
static bool is_narrow(PyObject *name, Column column, int64_t least, int64_t most) {
    return column.width < 8 && least <= column.least && column.least <= most &&
           ((uint64_t)1 << 8 * column.width) - 1 <= (uint64_t)(most - column.least) && !is_named(name, "start_ns") &&
           !is_named(name, "launch_ns") && !is_named(name, "record");
}

PyObject *first_outside(PyObject *module, PyObject *arguments) {
    PyObject *batch_object, *bounds, *name, *pair, *found = Py_None;
    Batch batch;
    if (!PyArg_ParseTuple(arguments, "OO!", &batch_object, &PyDict_Type, &bounds) || !read_batch(batch_object, &batch))
        return NULL;
    const Py_ssize_t rows = batch.rows;
    int64_t *start_ns = PyMem_Calloc(3 * rows, sizeof *start_ns), *values = start_ns + rows, *kinds = values + rows;
    if (!start_ns) return PyErr_NoMemory();
    for (Py_ssize_t at = 0; found == Py_None && PyDict_Next(bounds, &at, &name, &pair);) {
        PyObject *object = PyUnicode_Check(name) ? PyDict_GetItem(batch.columns, name) : NULL;
        long long least, most;
        Column column;
        if (!object) continue;
        if (!PyArg_Parse(pair, "(LL)", &least, &most) || !read_column(&batch, object, &column)) break;
        if (is_narrow(name, column, least, most)) continue;
        int64_t *decoded = is_named(name, "start_ns") ? start_ns : values;
        decode(&batch, name, column, start_ns, decoded);
        if (is_named(name, "record")) {
            if (!read_column(&batch, PyDict_GetItemString(batch.columns, "kind"), &column)) break;
            add_planes(column, rows, kinds);
            for (Py_ssize_t row = 0; row < rows; row++) decoded[row] += decoded[row] == most && kinds[row] != SAMPLE;
        }
        uint64_t outside = least > most;
        for (Py_ssize_t row = 0; row < rows; row++) outside |= (uint64_t)(decoded[row] - least) > (uint64_t)(most - least);
        if (outside) found = name;
    }
    PyMem_Free(start_ns);
    return PyErr_Occurred() ? NULL : Py_NewRef(found);
}
