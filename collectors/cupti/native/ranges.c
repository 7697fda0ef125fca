/* Host ranges. The job's threads leave them in a queue, which the heartbeat thread moves to the rings. */
#include "collector.h"

enum { MOST_OPEN = 1024, MOST_QUEUED = 1 << 15, DEEPEST = 64 };
#define STEP_HANDLE UINT64_MAX
/* A longer range goes out in pieces: whole, it would start behind the watermark. */
#define LONGEST_NS (SECOND / 2)

struct range {
    uint64_t start_ns, end_ns, bytes;
    int32_t step;
    uint16_t name;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct range open_ranges[MOST_OPEN], queues[2][MOST_QUEUED], *queue = queues[0];
static uint64_t handles[MOST_OPEN], last_handle; /* 0 where the slot is free */
static size_t queued, open_count;
static pthread_key_t thread_exit;

static _Thread_local struct {
    int depth;
    struct {
        const void *domain;
        uint64_t handle;
        uint16_t name;
    } entries[DEEPEST];
} stack;

static void enqueue(struct range range, uint64_t end_ns) {
    range.end_ns = end_ns;
    if (queued < MOST_QUEUED) queue[queued++] = range;
    else rings_lose(LOST_RANGE, 1);
}

static uint64_t start(const char *text, bool recorded, uint16_t *name) {
    enum mark mark = step_begin_if_named(text);
    if (mark || !recorded) return mark == STEP_BEGUN ? STEP_HANDLE : 0;
    *name = name_of_range(text);
    uint64_t handle = 0, now_ns = clock_now();
    pthread_mutex_lock(&lock);
    if (open_count < MOST_OPEN) {
        while (handles[(handle = ++last_handle) % MOST_OPEN]) {
        }
        handles[handle % MOST_OPEN] = handle;
        open_ranges[handle % MOST_OPEN] =
            (struct range){.start_ns = now_ns, .step = step_now(), .name = *name};
        open_count++;
    } else {
        rings_lose(LOST_RANGE, 1);
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

uint64_t range_start(const char *text, bool recorded) {
    return active ? start(text, recorded, &(uint16_t){0}) : 0;
}

void range_end(uint64_t handle) {
    if (!active || !handle) return;
    if (handle == STEP_HANDLE) return step_end();
    uint64_t now_ns = clock_now();
    pthread_mutex_lock(&lock);
    if (handles[handle % MOST_OPEN] == handle) {
        struct range range = open_ranges[handle % MOST_OPEN];
        if (now_ns >= range.start_ns) enqueue(range, now_ns); /* else its last piece has just gone out */
        handles[handle % MOST_OPEN] = 0;
        open_count--;
    }
    pthread_mutex_unlock(&lock);
}

/* For the routing hook. A reading is stored as a range of no length, with one more than its value as bytes. */
EXPORTED void jitterscope_sample(const char *gauge, uint32_t value) {
    if (!active || !gauge) return;
    struct range range = {.start_ns = clock_now(),
                          .bytes = (uint64_t)value + 1,
                          .step = step_now(),
                          .name = name_of_range(gauge)};
    pthread_mutex_lock(&lock);
    enqueue(range, range.start_ns);
    pthread_mutex_unlock(&lock);
}

int range_push(const void *domain, const char *text, bool recorded) {
    if (!active) return 0;
    if (!stack.depth) pthread_setspecific(thread_exit, &stack);
    if (stack.depth < DEEPEST) {
        uint16_t name = 0;
        uint64_t handle = start(text, recorded, &name);
        stack.entries[stack.depth] = (__typeof__(*stack.entries)){domain, handle, name};
    } else {
        rings_lose(LOST_RANGE, 1);
    }
    return stack.depth++;
}

/* Each domain nests on its own. A pop with no push is of a range from before CUDA started. */
int range_pop(const void *domain) {
    if (stack.depth > DEEPEST) return --stack.depth;
    for (int i = stack.depth - 1; i >= 0; i--) {
        if (stack.entries[i].domain != domain) continue;
        range_end(stack.entries[i].handle);
        memmove(&stack.entries[i], &stack.entries[i + 1],
                (size_t)(--stack.depth - i) * sizeof *stack.entries);
        return i;
    }
    return 0;
}

uint16_t range_innermost(void) {
    for (int i = stack.depth <= DEEPEST ? stack.depth - 1 : -1; i >= 0; i--)
        if (stack.entries[i].handle) return stack.entries[i].name;
    return 0;
}

static void pop_all(void *unused) {
    (void)unused;
    while (stack.depth) range_pop(stack.depth > DEEPEST ? NULL : stack.entries[stack.depth - 1].domain);
}

bool ranges_prepare(void) { return !pthread_key_create(&thread_exit, pop_all); }

/* Needs rings_lock. */
void ranges_drain(uint64_t now_ns) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; open_count && i < MOST_OPEN; i++) {
        if (!handles[i] || open_ranges[i].start_ns + LONGEST_NS > now_ns) continue;
        enqueue(open_ranges[i], now_ns);
        open_ranges[i].start_ns = now_ns;
    }
    struct range *ranges = queue;
    /* Ranges wait for the first GPU work to bring a ring, but not without end. */
    size_t count = rings_devices() || queued > MOST_QUEUED / 2 ? queued : 0;
    if (count) {
        queue = queues[queue == queues[0]];
        queued = 0;
    }
    pthread_mutex_unlock(&lock);
    now_ns = clock_now(); /* another profiler's clock may have timed the last ones */
    for (struct range *range = ranges; range < ranges + count; range++)
        rings_put(&(struct row){
            .type = ROW_RANGE,
            .start_ns = times_plausible(range->start_ns, range->end_ns, now_ns) ? range->start_ns : 0,
            .end_ns = range->end_ns,
            .bytes = range->bytes,
            .name = range->name,
            .step = range->step,
            .stream = UINT32_MAX});
}
