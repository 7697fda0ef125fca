/* What the loops share. They are built with -fwrapv, so that integers overflow as numpy's do. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

enum { COMPUTE, COLLECTIVE, P2P, COPY, GRAPH, LOADER, ALLOCATOR }; /* events/kinds.py */
enum { BUCKET_BITS = 11 };                                          /* measure/stats/cells.py */
#define NO_TIME (-((int64_t)1 << 62))

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

/* arrays.c: numpy's arrays as C's.
 *
 * A call's arrays stay valid until it ends with `repay`. After one failure all that follow return NULL
 * and leave the exception as it is, so a loop takes all it needs and then looks at `failed` once. */

typedef struct {
    Py_buffer views[64];
    int count;
    bool failed;
} Loans;

typedef struct {
    Py_ssize_t rows;
    const int64_t *start_ns, *duration_ns, *grid, *block, *step, *launch_ns;
    const int32_t *name, *stream, *operator;
    const uint8_t *kind;
} Events;

bool find_numpy(void);
/* If *size is negative it is set, and otherwise the array must have so many values. */
const void *borrow(Loans *loans, PyObject *array, const char *dtype, Py_ssize_t *size);
Events borrow_events(Loans *loans, PyObject *events);
/* The steps between the cuts, which must rise from row 0 to `last_row`. */
const int64_t *borrow_cuts(Loans *loans, PyObject *cuts, Py_ssize_t last_row, Py_ssize_t *steps);
/* A new array that is not filled, and a vector if `height` is 0. `array` may be NULL. */
void *make(Loans *loans, Py_ssize_t height, Py_ssize_t width, const char *dtype, PyObject **array);
void refuse(Loans *loans, const char *why);
PyObject *repay(Loans *loans, PyObject *result);

/* intervals.py */

/* A union of intervals, which are added in order of start and then asked about in order. */
typedef struct {
    int64_t *start_ns, *end_ns;
    Py_ssize_t count, passed;
} Cover;

static inline Cover new_cover(Loans *loans, Py_ssize_t capacity) {
    int64_t *room = make(loans, 2, capacity, "i8", NULL);
    return (Cover){room, room ? room + capacity : NULL, 0, 0};
}

static inline void add_interval(Cover *cover, int64_t start_ns, int64_t end_ns) {
    if (cover->count && start_ns <= cover->end_ns[cover->count - 1]) {
        cover->end_ns[cover->count - 1] = most(cover->end_ns[cover->count - 1], end_ns);
    } else {
        cover->start_ns[cover->count] = start_ns;
        cover->end_ns[cover->count++] = end_ns;
    }
}

static inline int64_t covered(Cover *cover, int64_t begin_ns, int64_t until_ns) {
    int64_t total_ns = 0;
    while (cover->passed < cover->count && cover->end_ns[cover->passed] <= begin_ns) cover->passed++;
    for (Py_ssize_t at = cover->passed; at < cover->count && cover->start_ns[at] < until_ns; at++)
        total_ns += least(cover->end_ns[at], until_ns) - most(cover->start_ns[at], begin_ns);
    return total_ns;
}

/* Moves the frontier past an interval, and returns the time that this adds to the union. */
static inline int64_t advance(int64_t *frontier_ns, int64_t start_ns, int64_t end_ns) {
    int64_t added_ns = most(end_ns - most(*frontier_ns, start_ns), 0);
    *frontier_ns = most(*frontier_ns, end_ns);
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

/* The loops, under the names of their twins. */

PyObject *sweep(PyObject *module, PyObject *arguments);
PyObject *split_time(PyObject *module, PyObject *arguments);
PyObject *kernel_rows(PyObject *module, PyObject *arguments);
PyObject *sum_cells(PyObject *module, PyObject *arguments);
PyObject *sum_shapes(PyObject *module, PyObject *arguments);
PyObject *sum_names(PyObject *module, PyObject *arguments);
