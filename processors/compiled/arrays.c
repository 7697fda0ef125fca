/* numpy is called only through Python, so that one build works with every version of both. */
#include "loops.h"

static PyObject *contiguous, *empty;

bool find_numpy(void) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    contiguous = numpy ? PyObject_GetAttrString(numpy, "ascontiguousarray") : NULL;
    empty = contiguous ? PyObject_GetAttrString(numpy, "empty") : NULL;
    Py_XDECREF(numpy);
    return empty != NULL;
}

void fail(Buffers *buffers, const char *why) {
    if (!buffers->failed) PyErr_SetString(PyExc_ValueError, why);
    buffers->failed = true;
}

/* Takes over the reference to the array, which is NULL if making it failed. */
static Py_buffer *add_buffer(Buffers *buffers, PyObject *array) {
    Py_buffer *view = buffers->views + buffers->count;
    if (array && buffers->count == sizeof buffers->views / sizeof *view)
        fail(buffers, "too many arrays");
    else if (!array || PyObject_GetBuffer(array, view, PyBUF_C_CONTIGUOUS))
        buffers->failed = true;
    else
        buffers->count++;
    Py_XDECREF(array);
    return buffers->failed ? NULL : view;
}

const void *read_array(Buffers *buffers, PyObject *array, const char *dtype, Py_ssize_t *size) {
    if (buffers->failed) return NULL;
    Py_buffer *view = add_buffer(buffers, PyObject_CallFunction(contiguous, "Os", array, dtype));
    if (view && (uintptr_t)view->buf % view->itemsize)
        view = add_buffer(buffers, PyObject_CallMethod(view->obj, "copy", NULL));
    if (!view) return NULL;
    if (*size < 0) *size = view->len / view->itemsize;
    if (*size != view->len / view->itemsize) fail(buffers, "the columns differ in length");
    return view->buf;
}

static const void *column(Buffers *buffers, PyObject *events, const char *name, const char *dtype, Py_ssize_t *rows) {
    PyObject *array = buffers->failed ? NULL : PyObject_GetAttrString(events, name);
    buffers->failed = !array;
    const void *values = read_array(buffers, array, dtype, rows);
    Py_XDECREF(array);
    return values;
}

Events read_events(Buffers *buffers, PyObject *object) {
    Events events = {.rows = -1};
#define TAKE(name, dtype) events.name = column(buffers, object, #name, dtype, &events.rows)
    TAKE(start_ns, "i8"), TAKE(duration_ns, "i8"), TAKE(grid, "i8"), TAKE(block, "i8"), TAKE(step, "i8");
    TAKE(launch_ns, "i8"), TAKE(name, "i4"), TAKE(stream, "i4"), TAKE(operator, "i4"), TAKE(kind, "u1");
    return events;
}

const int64_t *read_cuts(Buffers *buffers, PyObject *object, Py_ssize_t last_row, Py_ssize_t *steps) {
    Py_ssize_t count = -1;
    const int64_t *cuts = read_array(buffers, object, "i8", &count);
    bool good = !buffers->failed && count > 1 && cuts[0] == 0 && cuts[count - 1] == last_row;
    for (Py_ssize_t at = 1; good && at < count; at++) good = cuts[at] > cuts[at - 1];
    if (!good) fail(buffers, "the cuts do not rise from the first row to the last");
    *steps = count - 1;
    return cuts;
}

void *new_array(Buffers *buffers, Py_ssize_t height, Py_ssize_t width, const char *dtype, PyObject **array) {
    if (buffers->failed) return NULL;
    Py_buffer *view = add_buffer(buffers, height ? PyObject_CallFunction(empty, "(nn)s", height, width, dtype)
                                                 : PyObject_CallFunction(empty, "ns", width, dtype));
    if (view && array) *array = view->obj;
    return view ? view->buf : NULL;
}

PyObject *release_buffers(Buffers *buffers, PyObject *result) {
    while (buffers->count) PyBuffer_Release(&buffers->views[--buffers->count]);
    return result;
}
