/* `sweep` of processors/measure/sweep.py. */
#include "loops.h"

#define LAUNCH_GAP_NS 2000000

enum { OF_COMPUTE, OF_COMM, BUSY, COMPUTING, RUNNING, WORKING, UNIONS };

/* Returns -1 on an exception. */
static int is_to_device(PyObject *copies_in, int32_t name) {
    PyObject *answer = PyObject_CallFunction(copies_in, "i", (int)name);
    int to_device = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return to_device;
}

PyObject *sweep(PyObject *module, PyObject *arguments) {
    PyObject *events_object, *frontiers_object, *loader_object, *previous_object, *copies_in, *swept_object;
    long long step;
    if (!PyArg_ParseTuple(arguments, "OOLOOO", &events_object, &frontiers_object, &step, &loader_object,
                          &previous_object, &copies_in))
        return NULL;
    Buffers buffers = {.count = 0};
    Py_ssize_t unions = UNIONS, loader_size = -1, previous_size = -1;
    const Events events = read_events(&buffers, events_object);
    const int64_t *carried_ns = read_array(&buffers, frontiers_object, "i8", &unions);
    const int64_t *loader = read_array(&buffers, loader_object, "i8", &loader_size);
    const int64_t *last = read_array(&buffers, previous_object, "i8", &previous_size);
    Union loading = new_union(&buffers, loader_size / 2);
    int64_t *swept_ns = new_array(&buffers, 2, UNIONS, "i8", &swept_object);
    if (buffers.failed) return release_buffers(&buffers, NULL);

    for (Py_ssize_t at = 0; at < loader_size / 2; at++) add_interval(&loading, loader[at], loader[loader_size / 2 + at]);
    int64_t frontier_ns[UNIONS], added_ns[UNIONS] = {0};
    for (int each = 0; each < UNIONS; each++) frontier_ns[each] = carried_ns[each];
    bool computed = previous_size == 3;
    Kernel previous = computed ? (Kernel){last[0], last[1], last[2]} : (Kernel){0, 0, -1};
    long long input_ns = 0, launch_ns = 0, idle_ns = 0, overrun = 0;

    for (Py_ssize_t row = 0; row < events.rows; row++) {
        const int kind = events.kind[row];
        if (kind > GRAPH) continue;
        const int64_t start_ns = events.start_ns[row], end_ns = start_ns + events.duration_ns[row];
        const int64_t idle_from_ns = frontier_ns[WORKING] == NO_TIME ? start_ns : frontier_ns[WORKING];
#define JOIN(which) added_ns[which] += advance(&frontier_ns[which], start_ns, end_ns)
        if (kind == COMPUTE) JOIN(OF_COMPUTE);
        if (kind == COLLECTIVE || kind == P2P) JOIN(OF_COMM);
        if (kind <= P2P) JOIN(BUSY);
        if (kind == COMPUTE || kind == GRAPH) JOIN(COMPUTING);
        if (kind != COPY) JOIN(RUNNING);
        JOIN(WORKING);
        if (kind == COMPUTE) {
            const Kernel kernel = {start_ns, end_ns, events.stream[row]};
            overrun += overruns(previous, kernel);
            previous = kernel, computed = true;
        }

        const int64_t gap_ns = max64(start_ns - idle_from_ns, 0), launched_ns = events.launch_ns[row];
        int input_gap = events.step[row] > step;
        step = max64(step, events.step[row]);
        if (gap_ns >= LAUNCH_GAP_NS && step < 0 && kind == COPY &&
            (input_gap = is_to_device(copies_in, events.name[row])) < 0)
            return release_buffers(&buffers, NULL);
        const int64_t waited_ns = input_gap ? gap_ns : covered(&loading, idle_from_ns, idle_from_ns + gap_ns);
        const bool host_late = (gap_ns < LAUNCH_GAP_NS) & ((launched_ns >= idle_from_ns) | (launched_ns == NO_TIME));
        input_ns += waited_ns;
        launch_ns += (gap_ns - waited_ns) * host_late;
        idle_ns += (gap_ns - waited_ns) * !host_late;
    }

    for (int each = 0; each < UNIONS; each++) swept_ns[each] = frontier_ns[each], swept_ns[UNIONS + each] = added_ns[each];
    int64_t *kept = new_array(&buffers, 3, computed, "i8", &previous_object);
    if (!kept) return release_buffers(&buffers, NULL);
    if (computed) kept[0] = previous.start_ns, kept[1] = previous.end_ns, kept[2] = previous.stream;
    return release_buffers(&buffers, Py_BuildValue("O(LLL)LOL", swept_object, input_ns, launch_ns, idle_ns, step,
                                       previous_object, overrun));
}
