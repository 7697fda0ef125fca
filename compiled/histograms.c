/* The loops of processors/measure/stats/histograms.py. They run for every summary and every job of a scrape, on
 * arrays so small that calling numpy costs more than the work. */
#include <math.h>
#include <stdio.h>

#include "groups.h"

enum { KEY, COUNT, TOTAL, LEAST, MOST, SQUARES, WIDTH };
enum { BUCKET_MASK = (1 << BUCKET_BITS) - 1 };

/* The fields that Histograms and Cells share. */
typedef struct {
    Py_ssize_t rows;
    const int64_t *key, *count, *total_ns, *min_ns, *max_ns;
} Buckets;

static Buckets read_buckets(Buffers *buffers, PyObject *object) {
    Buckets buckets = {.rows = -1};
#define TAKE(name) buckets.name = read_field(buffers, object, #name, "i8", &buckets.rows)
    TAKE(key), TAKE(count), TAKE(total_ns), TAKE(min_ns), TAKE(max_ns);
    return buckets;
}

static inline void add_bucket(Groups *groups, int64_t place, const Buckets *from, Py_ssize_t row, double squares) {
    int64_t *sums = group_of(groups, place << BUCKET_BITS | (from->key[row] & BUCKET_MASK));
    union { int64_t bits; double value; } sum = {sums[SQUARES]};
    sum.value += squares;
    sums[LEAST] = sums[COUNT] ? min64(sums[LEAST], from->min_ns[row]) : from->min_ns[row];
    sums[MOST] = max64(sums[MOST], from->max_ns[row]);
    sums[COUNT] += from->count[row], sums[TOTAL] += from->total_ns[row], sums[SQUARES] = sum.bits;
}

/* Takes over the reference to `names`. */
static PyObject *with_table(Buffers *buffers, PyObject *names, Groups groups) {
    PyObject *table = names && !buffers->failed ? sorted_table(buffers, groups) : NULL;
    PyObject *result = table ? PyTuple_Pack(2, names, table) : NULL;
    Py_XDECREF(names), Py_XDECREF(table);
    return release_buffers(buffers, result);
}

PyObject *sum_buckets(PyObject *module, PyObject *arguments) {
    PyObject *object, *texts;
    if (!PyArg_ParseTuple(arguments, "OO", &object, &texts)) return NULL;
    Buffers buffers = {.count = 0};
    Buckets cells = read_buckets(&buffers, object);
    const int64_t *fine = read_field(&buffers, object, "fine", "i8", &cells.rows);
    const int64_t *fine_squares = read_field(&buffers, object, "fine_squares", "i8", &cells.rows);
    Groups groups = new_groups(&buffers, cells.rows, WIDTH);
    PyObject *names = buffers.failed ? NULL : PyList_New(0);
    for (Py_ssize_t first = 0, stop = 0; names && first < cells.rows; first = stop) {
        const int64_t shape = cells.key[first] >> BUCKET_BITS;
        if (!first || shape >> NAME_SHIFT != cells.key[first - 1] >> (BUCKET_BITS + NAME_SHIFT)) {
            PyObject *name = PySequence_GetItem(texts, shape >> NAME_SHIFT);
            if (!name || PyList_Append(names, name)) Py_CLEAR(names);
            Py_XDECREF(name);
        }
        int64_t calls = 0, total_ns = 0;
        for (; stop < cells.rows && cells.key[stop] >> BUCKET_BITS == shape; stop++)
            calls += cells.count[stop], total_ns += cells.total_ns[stop];
        for (Py_ssize_t row = first; names && row < stop; row++) {
            const double count = cells.count[row], between = cells.total_ns[row] / count - (double)total_ns / calls;
            const double unit_ns = ldexp(1, (max64((cells.key[row] & BUCKET_MASK) - 1, 0) >> 5) - 5 - FINE_BITS);
            const double within = (fine_squares[row] - (double)fine[row] * fine[row] / count) * (unit_ns * unit_ns);
            add_bucket(&groups, PyList_Size(names) - 1, &cells, row, fmax(within, 0) + count * (between * between));
        }
    }
    return with_table(&buffers, names, groups);
}

/* The name's place among those met so far, or -1 on an exception. */
static int64_t place_of(PyObject *places, PyObject *name, PyObject *keep, PyObject *other) {
    const int kept = !name ? -1 : keep == Py_None ? 1 : PySet_Contains(keep, name);
    if (kept < 0) return -1;
    PyObject *place = PyDict_GetItemWithError(places, name = kept ? name : other);
    if (place || PyErr_Occurred()) return place ? PyLong_AsLongLong(place) : -1;
    const int failed = !(place = PyLong_FromSsize_t(PyDict_Size(places))) || PyDict_SetItem(places, name, place);
    Py_XDECREF(place);
    return failed ? -1 : PyDict_Size(places) - 1;
}

static bool add_part(Groups *groups, Py_ssize_t *room, PyObject *part, PyObject *places, PyObject *keep, PyObject *other) {
    Buffers buffers = {.count = 0};
    Buckets buckets = read_buckets(&buffers, part);
    const double *squares = read_field(&buffers, part, "squares", "f8", &buckets.rows);
    if (!buffers.failed && (*room -= buckets.rows) < 0) fail(&buffers, "the parts have more rows than was said");
    PyObject *names = buffers.failed ? NULL : attribute(part, "names");
    for (Py_ssize_t name = 0, row = 0; names && name < PyList_Size(names); name++) {
        const int64_t place = place_of(places, PyList_GetItem(names, name), keep, other);
        if (place < 0) break;
        for (; row < buckets.rows && buckets.key[row] >> BUCKET_BITS <= name; row++)
            add_bucket(groups, place, &buckets, row, squares[row]);
    }
    Py_XDECREF(names);
    release_buffers(&buffers, NULL);
    return !PyErr_Occurred();
}

PyObject *merge_buckets(PyObject *module, PyObject *arguments) {
    PyObject *parts, *keep, *other;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(arguments, "O!nOU", &PyList_Type, &parts, &rows, &keep, &other)) return NULL;
    Buffers buffers = {.count = 0};
    Groups groups = new_groups(&buffers, rows, WIDTH);
    PyObject *places = buffers.failed ? NULL : PyDict_New();
    for (Py_ssize_t at = 0; places && at < PyList_Size(parts); at++)
        if (!add_part(&groups, &rows, PyList_GetItem(parts, at), places, keep, other)) Py_CLEAR(places);
    PyObject *names = places ? PyDict_Keys(places) : NULL;
    Py_XDECREF(places);
    return with_table(&buffers, names, groups);
}

static PyObject *wide_integer(__int128 value) {
    char digits[40];
    if (value == (long long)value) return PyLong_FromLongLong(value);
    snprintf(digits, sizeof digits, "%llx%016llx", (unsigned long long)(value >> 64), (unsigned long long)value);
    return PyLong_FromString(digits, NULL, 16);
}

static long long percentile_ns(const Buckets *buckets, Py_ssize_t row, Py_ssize_t last, int64_t calls, int percent) {
    for (int64_t left = (calls * percent + 99) / 100; row < last && (left -= buckets->count[row]) > 0;) row++;
    return (buckets->min_ns[row] + buckets->max_ns[row]) >> 1;
}

PyObject *name_stats(PyObject *module, PyObject *arguments) {
    PyObject *object;
    if (!PyArg_ParseTuple(arguments, "O", &object)) return NULL;
    Buffers buffers = {.count = 0};
    Buckets buckets = read_buckets(&buffers, object);
    const double *squares = read_field(&buffers, object, "squares", "f8", &buckets.rows);
    PyObject *found = buffers.failed ? NULL : PyList_New(0);
    for (Py_ssize_t first = 0, stop = 0; found && first < buckets.rows; first = stop) {
        long long calls = 0;
        __int128 total_ns = 0;
        double own = 0;
        for (; stop < buckets.rows && buckets.key[stop] >> BUCKET_BITS == buckets.key[first] >> BUCKET_BITS; stop++)
            calls += buckets.count[stop], total_ns += buckets.total_ns[stop], own += squares[stop];
        PyObject *stats = Py_BuildValue(
            "LNLLLLd", calls, wide_integer(total_ns), (long long)buckets.min_ns[first],
            percentile_ns(&buckets, first, stop - 1, calls, 50), percentile_ns(&buckets, first, stop - 1, calls, 99),
            (long long)buckets.max_ns[stop - 1], sqrt(own * calls) / (total_ns > 1 ? (double)total_ns : 1));
        if (!stats || PyList_Append(found, stats)) Py_CLEAR(found);
        Py_XDECREF(stats);
    }
    return release_buffers(&buffers, found);
}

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
