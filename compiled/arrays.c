/* numpy is called only through Python, so that one build works with every version of both. */
#include <string.h>

#include "loops.h"

static PyObject *contiguous, *empty;

static struct {
    const char *name, *formats; /* numpy's name, and the letters that a buffer of this type may give */
    PyObject *dtype;
} types[] = {{"i8", "lq"}, {"f8", "d"}, {"i4", "il"}, {"u1", "B"}, {"u4", "IL"}, {"b1", "?"}};
enum { TYPES = sizeof types / sizeof *types };

bool find_numpy(void) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    contiguous = numpy ? PyObject_GetAttrString(numpy, "ascontiguousarray") : NULL;
    empty = contiguous ? PyObject_GetAttrString(numpy, "empty") : NULL;
    for (int at = 0; at < TYPES && !PyErr_Occurred(); at++)
        types[at].dtype = PyObject_CallMethod(numpy, "dtype", "s", types[at].name);
    Py_XDECREF(numpy);
    return !PyErr_Occurred();
}

static int type_of(Buffers *buffers, const char *name) {
    for (int at = 0; at < TYPES; at++)
        if (!strcmp(name, types[at].name)) return at;
    fail(buffers, "the type is not known");
    return -1;
}

PyObject *attribute(PyObject *object, const char *name) {
    static struct {
        const char *name;
        PyObject *text;
    } known[251];
    const size_t at = (uintptr_t)name % (sizeof known / sizeof *known);
    if (known[at].name != name) {
        PyObject *text = PyUnicode_InternFromString(name);
        if (!text) return NULL;
        Py_XDECREF(known[at].text);
        known[at].name = name, known[at].text = text;
    }
    return PyObject_GetAttr(object, known[at].text);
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

/* The array's own memory, if that is contiguous and of the type. */
static Py_buffer *add_unconverted(Buffers *buffers, PyObject *array, int type) {
    Py_buffer *view = buffers->views + buffers->count;
    if (buffers->count == sizeof buffers->views / sizeof *view || !PyObject_CheckBuffer(array)) return NULL;
    if (PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)) return PyErr_Clear(), NULL;
    if (strlen(view->format) == 1 && strchr(types[type].formats, view->format[0]) &&
        view->itemsize == types[type].name[1] - '0' && PyBuffer_IsContiguous(view, 'C'))
        return buffers->count++, view;
    PyBuffer_Release(view);
    return NULL;
}

const void *read_array(Buffers *buffers, PyObject *array, const char *dtype, Py_ssize_t *size) {
    const int type = type_of(buffers, dtype);
    if (buffers->failed) return NULL;
    Py_buffer *view = add_unconverted(buffers, array, type);
    if (!view) view = add_buffer(buffers, PyObject_CallFunctionObjArgs(contiguous, array, types[type].dtype, NULL));
    if (view && (uintptr_t)view->buf % view->itemsize)
        view = add_buffer(buffers, PyObject_CallMethod(view->obj, "copy", NULL));
    if (!view) return NULL;
    if (*size < 0) *size = view->len / view->itemsize;
    if (*size != view->len / view->itemsize) fail(buffers, "the columns differ in length");
    return view->buf;
}

const void *read_field(Buffers *buffers, PyObject *object, const char *name, const char *dtype, Py_ssize_t *size) {
    PyObject *array = buffers->failed ? NULL : attribute(object, name);
    buffers->failed = !array;
    const void *values = read_array(buffers, array, dtype, size);
    Py_XDECREF(array);
    return values;
}

Events read_events(Buffers *buffers, PyObject *object) {
    Events events = {.rows = -1};
#define TAKE(name, dtype) events.name = read_field(buffers, object, #name, dtype, &events.rows)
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
    const int type = type_of(buffers, dtype);
    if (buffers->failed) return NULL;
    Py_buffer *view = add_buffer(buffers, height ? PyObject_CallFunction(empty, "(nn)O", height, width, types[type].dtype)
                                                 : PyObject_CallFunction(empty, "nO", width, types[type].dtype));
    if (view && array) *array = view->obj;
    return view ? view->buf : NULL;
}

PyObject *release_buffers(Buffers *buffers, PyObject *result) {
    while (buffers->count) PyBuffer_Release(&buffers->views[--buffers->count]);
    return result;
}
