/* The C version of `split_time` in processors/measure/steps/gaps.py, whose comments explain the rules. */
#include <math.h>
#include <stdlib.h>

#include "loops.h"

#define SLACK_NS 10000
#define LONG_NS 1000000

enum { /* StepField of processors/summary.py */
    PERIOD, TIME, COMPUTING, COPYING, WAIT, ALLOCATOR_GAPS, LONG_GAPS, SHORT_GAPS, QUEUED_GAPS, LOADER_GAPS,
    TOP_GAP, TOP_GAP_PLACE, TOP_GAP_BEFORE, KERNELS, TOP_GAP_END = 25, QUEUED_LONG_GAPS, FIGURES = 37
};

/* A row that is the source's own work, or a cut. */
typedef struct {
    int64_t row, idle_from_ns, gap_ns, loading_ns;
} Item;

/* The communication and host ranges that may explain a gap. */
typedef struct {
    Union comm, allocating, loading;
    int64_t *ends_ns; /* of the communication, in order */
    Py_ssize_t ends, passed, passed_early;
} Context;

static inline bool computes(int kind) { return kind == COMPUTE || kind == GRAPH; }
static inline bool is_own(int kind) { return computes(kind) || kind == COPY; }

static int by_time(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static Context read_context(Buffers *buffers, PyObject *object) {
    const Events events = read_events(buffers, object);
    Context context = {.ends_ns = new_array(buffers, 0, events.rows, "i8", NULL)};
    context.comm = new_union(buffers, events.rows);
    context.allocating = new_union(buffers, events.rows);
    context.loading = new_union(buffers, events.rows);
    if (buffers->failed) return context;
    for (Py_ssize_t row = 0; row < events.rows; row++) {
        const int kind = events.kind[row];
        const int64_t start_ns = events.start_ns[row], end_ns = start_ns + events.duration_ns[row];
        if (kind <= P2P) add_interval(&context.comm, start_ns, context.ends_ns[context.ends++] = end_ns);
        if (kind == ALLOCATOR) add_interval(&context.allocating, start_ns, end_ns);
        if (kind == LOADER) add_interval(&context.loading, start_ns, end_ns);
    }
    qsort(context.ends_ns, context.ends, sizeof *context.ends_ns, by_time);
    return context;
}

/* Whether some communication ends after one time, and no later than another. */
static inline bool ends_within(const Context *context, Py_ssize_t *passed, int64_t after_ns, int64_t until_ns) {
    while (*passed < context->ends && context->ends_ns[*passed] <= after_ns) ++*passed;
    return *passed < context->ends && context->ends_ns[*passed] <= until_ns;
}

static int64_t last_end_by(const Context *context, int64_t time_ns) {
    Py_ssize_t low = 0, high = context->ends;
    while (low < high) {
        const Py_ssize_t middle = low + (high - low) / 2;
        if (context->ends_ns[middle] <= time_ns) low = middle + 1;
        else high = middle;
    }
    return low ? context->ends_ns[low - 1] : NO_TIME;
}

/* `same_stream` is never true of a cut, so `item[1]` exists whenever it is read. */
static inline int64_t comm_wait_ns(Context *context, const Item *item, bool same_stream) {
    const int64_t begin_ns = item->idle_from_ns, gap_ns = item->gap_ns;
    int64_t until_ns = begin_ns + gap_ns;
    if (same_stream) {
        const int64_t next_ns = item[1].idle_from_ns;
        if (gap_ns <= LONG_NS && !ends_within(context, &context->passed, begin_ns, next_ns) &&
            !ends_within(context, &context->passed_early, begin_ns + SLACK_NS, next_ns + SLACK_NS))
            return 0;
        const int64_t ended_ns = last_end_by(context, until_ns + SLACK_NS + (gap_ns > LONG_NS ? gap_ns / 20 : 0));
        until_ns = min64(max64(ended_ns, begin_ns), until_ns);
    }
    return covered(&context->comm, begin_ns, until_ns);
}

/* Lists the items, with each step's first in `first`. WAIT holds the working time until `split_gaps`. */
static void find_items(const Events *events, const int64_t *cuts, Py_ssize_t steps, int64_t frontier_ns,
                       Item *items, int64_t *first, double *figures, bool *corrupt) {
    int64_t count = 0, computed_until_ns = events->start_ns[0];
    Kernel previous = {0, 0, -1};
    for (Py_ssize_t step = 0; step <= steps; step++) {
        const int64_t begin = cuts[step], stop = step < steps ? cuts[step + 1] : begin + 1;
        const int64_t cut_ns = events->start_ns[step < steps ? stop : begin];
        int64_t kernels = 0, compute_ns = 0, working_ns = 0;
        first[step] = count;
        if (step < steps) corrupt[step] = false;
        for (int64_t row = begin; row < stop; row++) {
            const int kind = events->kind[row];
            if (!is_own(kind) && row > begin) continue;
            const int64_t start_ns = events->start_ns[row];
            const Kernel kernel = {start_ns, start_ns + events->duration_ns[row] * is_own(kind),
                                   kind == COMPUTE ? events->stream[row] : -1};
            if (overruns(previous, kernel)) corrupt[step - (row == begin)] = true;
            previous = kernel;
            const int64_t end_ns = min64(kernel.end_ns, cut_ns);
            items[count++] = (Item){row, frontier_ns, max64(start_ns - frontier_ns, 0), 0};
            working_ns += advance(&frontier_ns, start_ns, end_ns);
            compute_ns += advance(&computed_until_ns, start_ns, computes(kind) ? end_ns : start_ns);
            kernels += computes(kind);
        }
        if (step == steps) break;
        double *figure = figures + step * FIGURES;
        figure[KERNELS] = kernels, figure[COMPUTING] = compute_ns, figure[WAIT] = working_ns;
        figure[COPYING] = figure[WAIT] - figure[COMPUTING];
    }
}

/* Subtracts communication waits from the gaps of items 1 to `size`. The last is the next step's first. */
static void subtract_waits(const Events *events, Context *context, Item *items, int64_t size) {
    for (int64_t at = 1; at <= size; at++) {
        const int64_t row = items[at].row, before = items[at - 1].row;
        const bool same_stream = at < size && computes(events->kind[row]) && computes(events->kind[before]) &&
                             events->stream[row] == events->stream[before] && events->stream[row] >= 0;
        if (items[at].gap_ns > 0) items[at].gap_ns -= comm_wait_ns(context, items + at, same_stream);
    }
}

/* Returns the row after the longest gap. */
static int64_t split_gaps(const Events *events, Context *context, Item *items, int64_t size, double *figure) {
    int64_t all_ns = 0, allocator_ns = 0, loader_ns = 0;
    for (Item *item = items; item < items + size; item++) {
        const int64_t until_ns = events->start_ns[item->row], begin_ns = until_ns - item->gap_ns;
        const int64_t allocating_ns = covered(&context->allocating, begin_ns, until_ns);
        item->gap_ns -= allocating_ns;
        item->loading_ns = min64(covered(&context->loading, begin_ns, until_ns), item->gap_ns);
        all_ns += item->gap_ns, allocator_ns += allocating_ns, loader_ns += item->loading_ns;
    }
    const double least_long_ns = fmin(0.3 * (double)all_ns, fmax((double)(10 * all_ns) / (double)size, LONG_NS));
    int64_t long_ns = 0, queued_ns = 0, queued_long_ns = 0, top = 0;
    bool any_known = false;
    for (int64_t at = 0; at < size; at++) {
        const Item item = items[at];
        const int64_t launch_ns = events->launch_ns[item.row];
        const bool is_long = ((double)item.gap_ns > least_long_ns) | (2 * item.loading_ns > item.gap_ns);
        const bool known = launch_ns != NO_TIME, queued = known & (launch_ns < item.idle_from_ns - 3 * SLACK_NS);
        long_ns += item.gap_ns * is_long;
        queued_ns += (item.gap_ns - item.loading_ns) * queued;
        queued_long_ns += (item.gap_ns - item.loading_ns) * (queued & is_long);
        any_known |= known;
        if (item.gap_ns > items[top].gap_ns) top = at;
    }
    figure[WAIT] = figure[TIME] - figure[WAIT] - (double)(all_ns + allocator_ns);
    figure[ALLOCATOR_GAPS] = allocator_ns, figure[LOADER_GAPS] = loader_ns;
    figure[LONG_GAPS] = long_ns, figure[SHORT_GAPS] = (double)all_ns - (double)long_ns;
    figure[QUEUED_GAPS] = any_known ? (double)queued_ns : NAN, figure[QUEUED_LONG_GAPS] = queued_long_ns;
    figure[TOP_GAP] = items[top].gap_ns, figure[TOP_GAP_PLACE] = (double)top / (double)size;
    figure[TOP_GAP_END] = events->start_ns[items[top].row] - events->start_ns[items[0].row];
    return items[top].row;
}

PyObject *split_time(PyObject *module, PyObject *arguments) {
    PyObject *events_object, *cuts_object, *context_object, *ids_object, *results[3];
    long long frontier_ns;
    if (!PyArg_ParseTuple(arguments, "OOOLO", &events_object, &cuts_object, &context_object, &frontier_ns, &ids_object))
        return NULL;
    Buffers buffers = {.count = 0};
    Py_ssize_t steps, names = -1;
    const Events events = read_events(&buffers, events_object);
    const int64_t *cuts = read_cuts(&buffers, cuts_object, events.rows - 1, &steps);
    const int64_t *name_ids = read_array(&buffers, ids_object, "i8", &names);
    Item *items = new_array(&buffers, events.rows, sizeof(Item) / sizeof(int64_t), "i8", NULL);
    int64_t *first = new_array(&buffers, 0, steps + 1, "i8", NULL);
    double *figures = new_array(&buffers, steps, FIGURES, "f8", &results[0]);
    int64_t *end_ns = new_array(&buffers, 0, steps, "i8", &results[1]);
    bool *corrupt = new_array(&buffers, 0, steps, "b1", &results[2]);
    Context context = read_context(&buffers, context_object);
    if (buffers.failed) return release_buffers(&buffers, NULL);

    for (Py_ssize_t at = 0; at < steps * FIGURES; at++) figures[at] = NAN;
    find_items(&events, cuts, steps, frontier_ns == NO_TIME ? events.start_ns[0] : frontier_ns, items, first,
               figures, corrupt);
    if (frontier_ns == NO_TIME) {
        items[0].gap_ns = items[first[1]].gap_ns;
        items[0].idle_from_ns -= items[0].gap_ns;
    }
    items[0].gap_ns -= comm_wait_ns(&context, items, false);
    int64_t began_ns = events.start_ns[0] - items[0].gap_ns;
    for (Py_ssize_t step = 0; step < steps; step++) {
        double *figure = figures + step * FIGURES;
        const int64_t size = first[step + 1] - first[step], cut_ns = events.start_ns[cuts[step + 1]];
        subtract_waits(&events, &context, items + first[step], size);
        end_ns[step] = cut_ns - items[first[step + 1]].gap_ns;
        figure[PERIOD] = cut_ns - events.start_ns[cuts[step]], figure[TIME] = end_ns[step] - began_ns;
        began_ns = end_ns[step];
        const int64_t top = split_gaps(&events, &context, items + first[step], size, figure);
        const int32_t name = events.operator[top] < 0 ? events.name[top] : events.operator[top];
        if (name < 0 || name >= names)
            return fail(&buffers, "a name is not in the table"), release_buffers(&buffers, NULL);
        figure[TOP_GAP_BEFORE] = name_ids[name];
    }
    frontier_ns = items[first[steps]].idle_from_ns;
    return release_buffers(&buffers, Py_BuildValue("OOOL", results[0], results[1], results[2], frontier_ns));
}
