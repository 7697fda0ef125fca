/* `new_marks` of processors/measure/steps/marks.py, and `gauge_means` of gauges.py beside it. */
#include <math.h>

#include "loops.h"

enum { TRAILING_STEPS = 2, MOST_NAMES = 1 << 16 };
#define STALE_NS 30000000000

PyObject *new_marks(PyObject *module, PyObject *arguments) {
    PyObject *events;
    long long label;
    if (!PyArg_ParseTuple(arguments, "OL", &events, &label)) return NULL;
    Buffers buffers = {.count = 0};
    Py_ssize_t rows = -1;
    const int64_t *marks = read_field(&buffers, events, "step", "i8", &rows);
    const uint8_t *kinds = read_field(&buffers, events, "kind", "u1", &rows);
    PyObject *found = buffers.failed ? NULL : PyList_New(0);
    for (Py_ssize_t row = 0; found && row < rows; row++) {
        const int64_t mark = kinds[row] <= GRAPH ? marks[row] : -1;
        if (mark <= label && (mark < 0 || mark >= label - TRAILING_STEPS)) continue;
        PyObject *pair = Py_BuildValue("nL", row, label = mark);
        if (!pair || PyList_Append(found, pair)) Py_CLEAR(found);
        Py_XDECREF(pair);
    }
    return release_buffers(&buffers, found);
}

PyObject *gauge_means(PyObject *module, PyObject *arguments) {
    PyObject *events, *cuts_object, *names_object, *bits_object, *means_object, *latest_object;
    if (!PyArg_ParseTuple(arguments, "OOOO", &events, &cuts_object, &names_object, &bits_object)) return NULL;
    Buffers buffers = {.count = 0};
    Py_ssize_t rows = -1, cuts = -1, gauges = -1;
    const int64_t *start_ns = read_field(&buffers, events, "start_ns", "i8", &rows);
    const int64_t *values = read_field(&buffers, events, "value", "i8", &rows);
    const int32_t *names = read_field(&buffers, events, "name", "i4", &rows);
    const uint8_t *kinds = read_field(&buffers, events, "kind", "u1", &rows);
    const int64_t *cut_ns = read_array(&buffers, cuts_object, "i8", &cuts);
    const int64_t *wanted = read_array(&buffers, names_object, "i8", &gauges);
    const int64_t *bits = read_array(&buffers, bits_object, "i8", &gauges);
    if (cuts < 2) fail(&buffers, "the cuts make no step");
    double *means = new_array(&buffers, cuts - 1, gauges, "f8", &means_object);
    bool *latest = new_array(&buffers, 0, rows, "b1", &latest_object);
    if (buffers.failed) return release_buffers(&buffers, NULL);

    for (Py_ssize_t gauge = 0; gauge < gauges; gauge++) {
        int64_t last = 0, last_ns = NO_TIME;
        for (Py_ssize_t cut = 0, row = wanted[gauge] < 0 ? rows : 0; cut < cuts; cut++) {
            int64_t sum = 0, count = 0;
            for (; row < rows && start_ns[row] < cut_ns[cut]; row++) {
                if (names[row] != wanted[gauge] || kinds[row] != SAMPLE) continue;
                last = bits[gauge] ? (values[row] & bits[gauge]) != 0 : values[row];
                sum += last, count++, last_ns = start_ns[row];
            }
            if (!cut) continue;
            const bool fresh = last_ns != NO_TIME && last_ns > cut_ns[cut - 1] - STALE_NS;
            means[(cut - 1) * gauges + gauge] = !fresh ? NAN : count ? (double)sum / count : last;
        }
    }
    uint8_t seen[MOST_NAMES / 8] = {0};
    for (Py_ssize_t row = rows - 1; row >= 0; row--) {
        const int name = names[row] & (MOST_NAMES - 1);
        latest[row] = kinds[row] == SAMPLE && !(seen[name / 8] >> name % 8 & 1);
        seen[name / 8] |= latest[row] << name % 8;
    }
    return release_buffers(&buffers, Py_BuildValue("OO", means_object, latest_object));
}
