/* `kernel_rows` of shapes.py, `sum_cells` of stats/cells.py and `sum_shapes` of steps/measure.py, in processors/measure. */
#include "groups.h"

enum { COMM_FLAG = 1 << 21, SIZED_FLAG = 1 << 20, STEP_SHIFT = NAME_SHIFT + 16 };
enum { FIRST_BUCKET = (1023 << 5) - 1 };

static inline int64_t shape_of(const Events *events, Py_ssize_t row) {
    const int64_t grid = events->grid[row], kind = events->kind[row];
    const int64_t mixed = (grid * 0x2545F4914F6CDD1D + events->block[row]) * 0x5851F42D4C957F2D >> 44;
    return (int64_t)events->name[row] * (1 << NAME_SHIFT) | (mixed & (SIZED_FLAG - 1)) |
           (kind == COLLECTIVE || kind == P2P) * COMM_FLAG | (grid != 0) * SIZED_FLAG;
}

PyObject *kernel_rows(PyObject *module, PyObject *arguments) {
    PyObject *events_object, *table_object;
    if (!PyArg_ParseTuple(arguments, "O", &events_object)) return NULL;
    Buffers buffers = {.count = 0};
    const Events events = read_events(&buffers, events_object);
    Py_ssize_t kernels = 0;
    for (Py_ssize_t row = 0; !buffers.failed && row < events.rows; row++) kernels += events.kind[row] <= P2P;
    int64_t *table = new_array(&buffers, 3, kernels, "i8", &table_object);
    if (buffers.failed) return release_buffers(&buffers, NULL);
    for (Py_ssize_t row = 0, at = 0; row < events.rows && at < kernels; row++) {
        if (events.kind[row] > P2P) continue;
        table[at] = shape_of(&events, row);
        table[kernels + at] = events.duration_ns[row];
        table[2 * kernels + at++] = events.start_ns[row] + events.duration_ns[row];
    }
    return release_buffers(&buffers, Py_NewRef(table_object));
}

PyObject *sum_cells(PyObject *module, PyObject *arguments) {
    enum { KEY, COUNT, TOTAL, LEAST, MOST, FINE, FINE_SQUARES, WIDTH };
    PyObject *shapes_object, *durations_object;
    if (!PyArg_ParseTuple(arguments, "OO", &shapes_object, &durations_object)) return NULL;
    Buffers buffers = {.count = 0};
    Py_ssize_t rows = -1;
    const int64_t *shapes = read_array(&buffers, shapes_object, "i8", &rows);
    const int64_t *durations_ns = read_array(&buffers, durations_object, "i8", &rows);
    Groups groups = new_groups(&buffers, rows, WIDTH);
    if (buffers.failed) return release_buffers(&buffers, NULL);
    for (Py_ssize_t row = 0; row < rows; row++) {
        const int64_t duration_ns = durations_ns[row];
        const union { double value; int64_t bits; } real = {(double)duration_ns};
        const int64_t fine = real.bits >> (47 - FINE_BITS) & ((1 << FINE_BITS) - 1);
        int64_t *cell = group_of(&groups, shapes[row] * (1 << BUCKET_BITS) | max64((real.bits >> 47) - FIRST_BUCKET, 0));
        cell[LEAST] = cell[COUNT] ? min64(cell[LEAST], duration_ns) : duration_ns;
        cell[MOST] = max64(cell[MOST], duration_ns);
        cell[COUNT]++, cell[TOTAL] += duration_ns, cell[FINE] += fine, cell[FINE_SQUARES] += fine * fine;
    }
    return release_buffers(&buffers, sorted_table(&buffers, groups));
}

PyObject *sum_shapes(PyObject *module, PyObject *arguments) {
    enum { KEY, COUNT, TOTAL, WIDTH };
    PyObject *events_object, *cuts_object;
    if (!PyArg_ParseTuple(arguments, "OO", &events_object, &cuts_object)) return NULL;
    Buffers buffers = {.count = 0};
    Py_ssize_t steps;
    const Events events = read_events(&buffers, events_object);
    const int64_t *cuts = read_cuts(&buffers, cuts_object, events.rows, &steps);
    Groups groups = new_groups(&buffers, events.rows, WIDTH);
    if (buffers.failed) return release_buffers(&buffers, NULL);
    for (int64_t step = 0; step < steps; step++) {
        for (int64_t row = cuts[step]; row < cuts[step + 1]; row++) {
            if (events.kind[row] > P2P && events.kind[row] != GRAPH) continue;
            int64_t *sums = group_of(&groups, step << STEP_SHIFT | shape_of(&events, row));
            sums[COUNT]++, sums[TOTAL] += events.duration_ns[row];
        }
    }
    return release_buffers(&buffers, sorted_table(&buffers, groups));
}
