/* Declarations that all the loops use. They are built with -fwrapv, so that integers overflow as numpy's do. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

enum { COMPUTE, COLLECTIVE, P2P, COPY, GRAPH, LOADER, ALLOCATOR, RANGE, SAMPLE }; /* events/kinds.py */
enum { NAME_SHIFT = 22 };                  /* processors/measure/shapes.py */
enum { BUCKET_BITS = 11, FINE_BITS = 10 }; /* processors/measure/stats/cells.py */
#define NO_TIME (-((int64_t)1 << 62))

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }

/* arrays.c: access to numpy arrays as C pointers.
 *
 * The pointers stay valid until `release_buffers`. After one failure, later calls return NULL and keep
 * the first exception, so a loop gets all its arrays and then checks `failed` once. */

typedef struct {
    Py_buffer views[48];
    int count;
    bool failed;
} Buffers;

typedef struct {
    Py_ssize_t rows;
    const int64_t *start_ns, *duration_ns, *grid, *block, *step, *launch_ns;
    const int32_t *name, *stream, *operator;
    const uint8_t *kind;
} Events;

bool find_numpy(void);
/* If *size is negative it is set, and otherwise the array must have so many values. */
const void *read_array(Buffers *buffers, PyObject *array, const char *dtype, Py_ssize_t *size);
const void *read_field(Buffers *buffers, PyObject *object, const char *name, const char *dtype, Py_ssize_t *size);
/* A new reference. `name` must be a literal, as its Python string is kept by its address. */
PyObject *attribute(PyObject *object, const char *name);
Events read_events(Buffers *buffers, PyObject *events);
/* The cuts must rise from row 0 to `last_row`. Sets *steps to the number of steps between them. */
const int64_t *read_cuts(Buffers *buffers, PyObject *cuts, Py_ssize_t last_row, Py_ssize_t *steps);
/* A new array that is not filled, and a vector if `height` is 0. `array` may be NULL. */
void *new_array(Buffers *buffers, Py_ssize_t height, Py_ssize_t width, const char *dtype, PyObject **array);
void fail(Buffers *buffers, const char *why);
PyObject *release_buffers(Buffers *buffers, PyObject *result);

/* intervals.py */

/* A union of intervals. They must be added in order of start, and then queried in order of time. */
typedef struct {
    int64_t *start_ns, *end_ns;
    Py_ssize_t count, passed;
} Union;

static inline Union new_union(Buffers *buffers, Py_ssize_t capacity) {
    int64_t *memory = new_array(buffers, 2, capacity, "i8", NULL);
    return (Union){memory, memory ? memory + capacity : NULL, 0, 0};
}

static inline void add_interval(Union *set, int64_t start_ns, int64_t end_ns) {
    if (set->count && start_ns <= set->end_ns[set->count - 1]) {
        set->end_ns[set->count - 1] = max64(set->end_ns[set->count - 1], end_ns);
    } else {
        set->start_ns[set->count] = start_ns;
        set->end_ns[set->count++] = end_ns;
    }
}

static inline int64_t covered(Union *set, int64_t begin_ns, int64_t until_ns) {
    int64_t total_ns = 0;
    while (set->passed < set->count && set->end_ns[set->passed] <= begin_ns) set->passed++;
    for (Py_ssize_t at = set->passed; at < set->count && set->start_ns[at] < until_ns; at++)
        total_ns += min64(set->end_ns[at], until_ns) - max64(set->start_ns[at], begin_ns);
    return total_ns;
}

/* Moves the frontier past an interval, and returns the time that this adds to the union. */
static inline int64_t advance(int64_t *frontier_ns, int64_t start_ns, int64_t end_ns) {
    int64_t added_ns = max64(end_ns - max64(*frontier_ns, start_ns), 0);
    *frontier_ns = max64(*frontier_ns, end_ns);
    return added_ns;
}

typedef struct {
    int64_t start_ns, end_ns, stream;
} Kernel;

static inline bool overruns(Kernel kernel, Kernel next) {
    int64_t beyond_ns = kernel.end_ns - next.start_ns;
    return beyond_ns > 1000000 && kernel.stream == next.stream && next.stream >= 0 &&
           beyond_ns > (kernel.end_ns - kernel.start_ns) / 2 && kernel.end_ns > next.end_ns;
}

/* Each loop has the name of its numpy reference. */

PyObject *sweep(PyObject *module, PyObject *arguments);
PyObject *split_time(PyObject *module, PyObject *arguments);
PyObject *kernel_rows(PyObject *module, PyObject *arguments);
PyObject *sum_cells(PyObject *module, PyObject *arguments);
PyObject *sum_shapes(PyObject *module, PyObject *arguments);
PyObject *sum_names(PyObject *module, PyObject *arguments);
PyObject *sum_buckets(PyObject *module, PyObject *arguments);
PyObject *merge_buckets(PyObject *module, PyObject *arguments);
PyObject *name_stats(PyObject *module, PyObject *arguments);
PyObject *new_marks(PyObject *module, PyObject *arguments);
PyObject *gauge_means(PyObject *module, PyObject *arguments);
PyObject *quantile(PyObject *module, PyObject *arguments);
PyObject *spread(PyObject *module, PyObject *array);
PyObject *medians(PyObject *module, PyObject *arguments);
PyObject *unpack_columns(PyObject *module, PyObject *arguments);
PyObject *first_outside(PyObject *module, PyObject *arguments);
