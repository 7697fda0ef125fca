/* Turns CUPTI's activity records into rows. */
#include "collector.h"

static const char *const DIRECTIONS[] = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                         "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
static const char *const MEMORIES[] = {"Unknown", "Pageable", "Pinned",        "Device",
                                       "Array",   "Managed",  "Device Static", "Managed Static"};
#define KNOWN(table, index) ((index) < COUNT(table) ? (index) : 0)

#define BAD_TIMES_NS (10 * SECOND)
enum { FEWEST_BAD_RECORDS = 1000 };

static _Atomic uint64_t good_records, bad_records; /* by their times */
static uint64_t taken_ns;                          /* when the buffer in hand came back; under rings_lock */

/* Copies are named as PyTorch's profiler names them, so that a live job compares with a recorded one. */
static uint16_t name_of_copy(const struct js_copy *copy) {
    static uint16_t copies[COUNT(DIRECTIONS)][COUNT(MEMORIES)][COUNT(MEMORIES)], sets[COUNT(MEMORIES)];
    char text[64];
    if (copy->kind == JS_MEMSET) {
        size_t memory = KNOWN(MEMORIES, copy->set_memory);
        if (sets[memory]) return sets[memory];
        snprintf(text, sizeof text, "Memset (%s)", MEMORIES[memory]);
        return sets[memory] = name_of(text);
    }
    size_t way = KNOWN(DIRECTIONS, copy->direction), from = KNOWN(MEMORIES, copy->from),
           to = KNOWN(MEMORIES, copy->to);
    if (copies[way][from][to]) return copies[way][from][to];
    snprintf(text, sizeof text, "Memcpy %s (%s -> %s)", DIRECTIONS[way], MEMORIES[from], MEMORIES[to]);
    return copies[way][from][to] = name_of(text);
}

static void put(uint32_t device, uint32_t correlation, struct row *row) {
    bool good = times_plausible(row->start_ns, row->end_ns, taken_ns);
    _Atomic uint64_t *count = good ? &good_records : &bad_records;
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1, memory_order_relaxed);
    if (!good) row->start_ns = 0;
    step_lookup(correlation, row);
    launch_lookup(correlation, row);
    ring_put(device, row);
}

static void take_kernel(const struct js_kernel *kernel, uint32_t buffer) {
    struct row row = {
        .type = ROW_KERNEL,
        .start_ns = kernel->start,
        .end_ns = kernel->end,
        .stream = kernel->stream,
        .name = name_of_kernel(kernel->name ? kernel->name : "(unnamed)", buffer),
        .grid_x = kernel->grid[0],
        .grid_y = (uint16_t)kernel->grid[1],
        .grid_z = (uint16_t)kernel->grid[2],
        .block = {(uint16_t)kernel->block[0], (uint16_t)kernel->block[1], (uint16_t)kernel->block[2]},
    };
    nccl_label(kernel->correlation, &row);
    put(kernel->device, kernel->correlation, &row);
    position_delivered(kernel->device, &row);
}

static void take_copy(const struct js_copy *copy) {
    struct row row = {.type = ROW_COPY,
                      .start_ns = copy->start,
                      .end_ns = copy->end,
                      .stream = copy->stream,
                      .name = name_of_copy(copy),
                      .bytes = copy->bytes};
    put(copy->device, copy->kind == JS_PEER_COPY ? copy->peer_correlation : copy->correlation, &row);
}

static void take_graph(const struct js_graph *graph) {
    char text[32];
    snprintf(text, sizeof text, "CUDA graph %u", graph->graph);
    struct row row = {.type = ROW_GRAPH,
                      .start_ns = graph->start,
                      .end_ns = graph->end,
                      .stream = graph->stream,
                      .name = name_of(text)};
    put(graph->device == JS_ON_HOST ? graph->last_device : graph->device, graph->correlation, &row);
}

/* Returns how many records the buffer held. */
size_t activity_take(uint8_t *buffer, size_t valid) {
    size_t records = 0, dropped = 0;
    if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == JS_OK) rings_lose(LOST_IN_CUPTI, dropped);
    if (!valid) return 0;
    void *record = NULL;
    int result;
    uint64_t now_ns = clock_now();
    rings_lock();
    taken_ns = now_ns;
    static uint32_t buffers;
    buffers++;
    for (; (result = cupti.ActivityGetNextRecord(buffer, valid, &record)) == JS_OK; records++) {
        uint32_t kind = *(const uint32_t *)record;
        if (kind == JS_KERNEL) take_kernel(record, buffers);
        else if (kind == JS_MEMCPY || kind == JS_MEMSET || kind == JS_PEER_COPY) take_copy(record);
        else if (kind == JS_GRAPH) take_graph(record);
    }
    if (result != JS_END_OF_BUFFER) rings_lose(LOST_UNREADABLE, 1);
    rings_unlock();
    return records;
}

/* Whether most records have had bad times at every look for BAD_TIMES_NS. CUPTI recovers from a brief burst. */
bool activity_times_stay_bad(uint64_t now_ns) {
    static uint64_t last_good, last_bad, since_ns, bad_since;
    uint64_t good = good_records - last_good, bad = bad_records - last_bad;
    last_good += good;
    last_bad += bad;
    if (!good && !bad) return false;
    if (good >= bad) bad_since = 0;
    if (!bad_since) since_ns = now_ns;
    if (good < bad) bad_since += bad;
    return bad_since >= FEWEST_BAD_RECORDS && now_ns >= since_ns + BAD_TIMES_NS;
}

/* CUPTI's walk stops at a record that is incomplete, as it does at the zeros after the last one. */
static bool holds_incomplete_record(uint8_t *buffer, size_t size) {
    while (size && !buffer[size - 1]) size--;
    if (!size) return false;
    void *record = NULL;
    size_t records = 0;
    int result;
    while ((result = cupti.ActivityGetNextRecord(buffer, size, &record)) == JS_OK) records++;
    /* Freed memory begins with the allocator's pointers, which are neither a kind nor the lack of one. */
    return result == JS_INCOMPLETE_RECORD && (records || !*(const uint32_t *)buffer);
}

/* Returns whether the record is one of GPU work. */
static bool read_work(const void *record, struct held_work *work) {
    const struct js_kernel *kernel = record;
    const struct js_graph *graph = record;
    const struct js_copy *copy = record;
    uint32_t kind = *(const uint32_t *)record;
#define WORK(of, launch) (struct held_work){of->start, of->end, of->device, of->stream, of->launch, false, NULL}
    if (kind == JS_KERNEL) *work = WORK(kernel, correlation), work->is_kernel = true, work->name = kernel->name;
    else if (kind == JS_GRAPH) *work = WORK(graph, correlation);
    else if (kind == JS_MEMCPY || kind == JS_MEMSET) *work = WORK(copy, correlation);
    else if (kind == JS_PEER_COPY) *work = WORK(copy, peer_correlation);
    else return false;
    return true;
}

/* Whether a copy of a buffer that CUPTI is still filling holds GPU work that was launched and has no valid times.
 * The copy may be torn, or of memory that another profiler has freed: no pointer is followed, and zeros are no work. */
bool activity_unfinished(uint8_t *buffer, size_t size, uint64_t now_ns) {
    void *record = NULL;
    bool found = false;
    for (struct held_work work; cupti.ActivityGetNextRecord(buffer, size, &record) == JS_OK;) {
        if (!read_work(record, &work)) continue;
        bool timed = times_plausible(work.start_ns, work.end_ns, now_ns);
        found |= work.correlation && !timed;
        if (work.is_kernel && timed && work.start_ns < work.end_ns) nccl_finished(work.correlation);
        position_see(work, now_ns);
    }
    position_end_buffer();
    if (!holds_incomplete_record(buffer, size)) return found;
    position_unknown();
    return true;
}
