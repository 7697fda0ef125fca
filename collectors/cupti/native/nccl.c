/* An NCCL profiler plugin, which labels NCCL's kernels and lists the operations that have not finished.
 *
 * NCCL reports an API event for the user's outermost call or group, a KernelLaunch event around each cuLaunchKernelEx,
 * and a Group event for each kernel, which holds its Coll and P2p events. CUPTI's callback inside the KernelLaunch
 * event gives the kernel's correlation number. The Group event usually follows on the same thread. If it comes from a
 * CUDA host callback instead, it is joined by the API event, and only if that event launched one kernel.
 *
 * Launches that are captured into a CUDA graph are left out. KernelCh events stay off, as they slow NCCL. */
#include "collector.h"

enum { LAUNCHES = 1 << 14, GROUPS = 1 << 14, OPERATIONS = 1 << 16, NO_PEER = -1, SEVERAL_PEERS = -2 };
/* A handle is a number, so that no event needs memory. An API event's has its id above these two bits. */
enum { API_HANDLE = 1, CAPTURED = 2, LAUNCH_HANDLE = 4 };

struct communicator {
    uint64_t hash, serial, collectives;
    int rank, size;
    _Atomic int device;
    uint64_t transfers[]; /* the sends and receives so far, by peer */
};

struct operation {
    uint64_t group, number;
    int peer;
    uint16_t name;
};

struct group {
    uint64_t id, hash, first_operation, end_operation, sent_bytes, received_bytes;
    int rank, size, peer, sends;
    bool collective;
};

struct launch {
    uint64_t call, group, time_ns;
    uint32_t correlation;
    int device;
    bool finished, delivered;
};

/* What one API event has led to on one communicator. */
struct call {
    uint64_t key, last_group;
    uint32_t launches, groups;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct launch launches[LAUNCHES]; /* those from oldest_launch to end_launch, in order of correlation */
    struct call calls[LAUNCHES];
    struct group groups[GROUPS];
    struct operation operations[OPERATIONS];
} *tables;
static uint64_t oldest_launch, end_launch, end_operation;
static _Atomic uint64_t last_id;
static atomic_bool in_use;

static _Thread_local struct {
    struct launch launch;
    bool inside, awaits_group;
} this_thread;

#define LAUNCH(index) (&tables->launches[(index) % LAUNCHES])

bool nccl_prepare(void) { return nccl_plugin_chosen() && (tables = calloc(1, sizeof *tables)); }

static bool before(uint32_t correlation, uint32_t other) { return (int32_t)(correlation - other) < 0; }

/* This and the next four need the lock. */
static struct launch *launch_numbered(uint32_t correlation) {
    uint64_t low = oldest_launch, high = end_launch;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (before(LAUNCH(middle)->correlation, correlation)) low = middle + 1;
        else high = middle;
    }
    return low < end_launch && LAUNCH(low)->correlation == correlation ? LAUNCH(low) : NULL;
}

static struct call *call_slot(uint64_t key) { return &tables->calls[((key >> 20) + 97 * key) % LAUNCHES]; }

static struct call *call_for(uint64_t key) {
    struct call *call = call_slot(key);
    if (call->key != key) *call = (struct call){.key = key};
    return call;
}

static const struct group *group_of(const struct launch *launch) {
    const struct call *call = call_slot(launch->call);
    bool only_one = call->key == launch->call && call->launches == 1 && call->groups == 1;
    uint64_t id = launch->group ? launch->group : only_one ? call->last_group : 0;
    return id && tables->groups[id % GROUPS].id == id ? &tables->groups[id % GROUPS] : NULL;
}

static struct group *group_for(uint64_t id, uint64_t key, const struct communicator *communicator) {
    struct group *group = &tables->groups[id % GROUPS];
    if (group->id == id) return group;
    *group = (struct group){.id = id,
                            .hash = communicator->hash,
                            .first_operation = end_operation,
                            .rank = communicator->rank,
                            .size = communicator->size,
                            .peer = NO_PEER};
    struct call *call = call_for(key);
    call->groups++;
    call->last_group = id;
    if (this_thread.awaits_group && this_thread.launch.call == key) {
        struct launch *launch = launch_numbered(this_thread.launch.correlation);
        if (launch) launch->group = id;
    }
    this_thread.awaits_group = false;
    return group;
}

/* Names an API event together with a communicator. 0 if there is no such event, or it is being captured. */
static uint64_t call_key(const void *api_handle, const struct communicator *communicator) {
    uintptr_t handle = (uintptr_t)api_handle;
    return (handle & (API_HANDLE | CAPTURED)) == API_HANDLE
               ? handle >> 2 << 20 | communicator->serial % (1 << 20)
               : 0;
}

/* From CUPTI's callback at the start of cuLaunchKernelEx. */
void nccl_launching(uint32_t correlation) {
    if (!this_thread.inside) return;
    this_thread.inside = false;
    this_thread.awaits_group = true;
    this_thread.launch.correlation = correlation;
    this_thread.launch.time_ns = clock_now();
    pthread_mutex_lock(&lock);
    if (end_launch - oldest_launch == LAUNCHES) oldest_launch++;
    uint64_t at = end_launch++;
    for (; at > oldest_launch && before(correlation, LAUNCH(at - 1)->correlation); at--)
        *LAUNCH(at) = *LAUNCH(at - 1);
    *LAUNCH(at) = this_thread.launch;
    call_for(this_thread.launch.call)->launches++;
    pthread_mutex_unlock(&lock);
}

/* A type's name has its bits, as in ncclBfloat16 and ncclFloat8e4m3. */
static uint64_t bytes_of(size_t count, const char *type) {
    type = type ? type + strcspn(type, "0123456789") : "";
    int64_t bits = read_count(&type);
    return bits > 0 ? count * (uint64_t)bits / 8 : 0;
}

static void add_operation(struct communicator *communicator, const struct js_nccl_event *event) {
    bool collective = event->type == JS_NCCL_COLL;
    uint64_t key = call_key(event->parent, communicator);
    uint64_t id = (uintptr_t)(collective ? event->coll.group : event->p2p.group) >> 3;
    const char *function = collective ? event->coll.function : event->p2p.function;
    int peer = collective ? NO_PEER : event->p2p.peer;
    if (!key || !id || !function || (!collective && (peer < 0 || peer >= communicator->size))) return;
    uint64_t bytes = collective ? bytes_of(event->coll.count, event->coll.type)
                                : bytes_of(event->p2p.count, event->p2p.type);
    /* Bytes are the input's, as in PyTorch's traces. This one function counts its output. */
    if (!strcmp(function, "ReduceScatter")) bytes *= (uint64_t)communicator->size;
    uint16_t name = name_of(function);
    bool receives = !strcmp(function, "Recv");
    pthread_mutex_lock(&lock);
    struct group *group = group_for(id, key, communicator);
    *(receives ? &group->received_bytes : &group->sent_bytes) += bytes;
    group->collective |= collective;
    group->sends += !collective && !receives;
    if (peer != communicator->rank) {
        if (!collective) group->peer = group->peer == NO_PEER || group->peer == peer ? peer : SEVERAL_PEERS;
        uint64_t number = collective ? communicator->collectives++ : communicator->transfers[peer]++;
        tables->operations[end_operation++ % OPERATIONS] = (struct operation){id, number, peer, name};
        group->end_operation = end_operation;
    }
    pthread_mutex_unlock(&lock);
}

static int on_init(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size, int rank,
                   void *log) {
    (void)name, (void)nodes, (void)log;
    struct communicator *communicator =
        active && tables && size > 0 ? calloc(1, sizeof *communicator + (size_t)size * sizeof(uint64_t))
                                     : NULL;
    /* An error would make NCCL warn. With no context it calls on, and we do nothing. */
    if (!(*context = communicator)) return 0;
    *communicator =
        (struct communicator){.hash = hash, .serial = ++last_id, .rank = rank, .size = size, .device = -1};
    in_use = true;
    int events = JS_NCCL_GROUP | JS_NCCL_COLL | JS_NCCL_P2P | JS_NCCL_GROUP_API | JS_NCCL_COLL_API |
                 JS_NCCL_P2P_API | JS_NCCL_KERNEL_LAUNCH;
    __atomic_store_n(mask, events, __ATOMIC_RELAXED);
    return 0;
}

static int on_start(void *context, void **handle, const struct js_nccl_event *event) {
    struct communicator *communicator = context;
    *handle = NULL;
    if (!communicator || !active) return 0;
    switch (event->type) {
        case JS_NCCL_GROUP_API:
            *handle =
                (void *)(uintptr_t)(++last_id << 2 | API_HANDLE | (event->group_api.captured ? CAPTURED : 0));
            break;
        case JS_NCCL_COLL_API:
        case JS_NCCL_P2P_API:
            *handle = event->parent;
            break;
        case JS_NCCL_KERNEL_LAUNCH:
            /* NCCL has made the communicator's GPU the current one. */
            if (communicator->device < 0) communicator->device = driver_current_device();
            this_thread.launch = (struct launch){.call = call_key(event->parent, communicator),
                                                 .device = communicator->device};
            this_thread.inside = this_thread.launch.call;
            this_thread.awaits_group = false;
            *handle = (void *)LAUNCH_HANDLE;
            break;
        case JS_NCCL_GROUP:
            *handle = (void *)(uintptr_t)(++last_id << 3);
            break;
        case JS_NCCL_COLL:
        case JS_NCCL_P2P:
            add_operation(communicator, event);
    }
    return 0;
}

static int on_stop(void *handle) {
    if (handle == (void *)LAUNCH_HANDLE) this_thread.inside = false;
    return 0;
}

static int on_state(void *handle, int state, void *details) {
    return (void)handle, (void)state, (void)details, 0;
}
static int on_finalize(void *context) { return free(context), 0; }

EXPORTED const struct js_nccl_plugin ncclProfiler_v5 = {"jitterscope", on_init,  on_start,
                                                        on_stop,       on_state, on_finalize};

/* NCCL gives only a communicator's own ranks, so a send or receive gets a name for its pair, the same at both ends. */
static uint16_t name_for(uint64_t hash, int rank, int peer) {
    char text[48];
    int length = snprintf(text, sizeof text, "%016llx", (unsigned long long)hash);
    if (peer != NO_PEER)
        snprintf(text + length, sizeof text - (size_t)length, ":%d-%d", rank < peer ? rank : peer,
                 rank < peer ? peer : rank);
    return name_of_communicator(text);
}

void nccl_label(uint32_t correlation, struct row *row) {
    if (!in_use) return;
    pthread_mutex_lock(&lock);
    struct launch *launch = launch_numbered(correlation);
    const struct group *found = launch ? group_of(launch) : NULL;
    struct group group = found ? *found : (struct group){0};
    if (launch) launch->finished = launch->delivered = true;
    pthread_mutex_unlock(&lock);
    if (!found) return;
    row->bytes = group.sent_bytes > group.received_bytes ? group.sent_bytes : group.received_bytes;
    bool all_to_all = group.peer == SEVERAL_PEERS && group.sends >= group.size;
    if (group.collective || all_to_all) row->communicator = name_for(group.hash, group.rank, NO_PEER);
    else if (group.peer >= 0) row->communicator = name_for(group.hash, group.rank, group.peer);
}

/* For a kernel that has its times, in a buffer that CUPTI still holds. */
void nccl_finished(uint32_t correlation) {
    if (!in_use) return;
    pthread_mutex_lock(&lock);
    struct launch *launch = launch_numbered(correlation);
    if (launch) launch->finished = true;
    pthread_mutex_unlock(&lock);
}

struct listed {
    uint64_t launch, index, hash;
    int rank;
    struct operation operation;
};

static int by_age(const void *one, const void *other) {
    const struct listed *a = one, *b = other;
    if (a->launch != b->launch) return a->launch < b->launch ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Adds a GPU's unfinished operations to the list while it has room: the newest of each communicator and pair, or
 * else all that it lacks from the oldest on. Needs the lock. */
static size_t list_operations(struct listed *list, size_t count, int device, bool newest) {
    for (uint64_t step = 0; step < end_launch - oldest_launch && count < MOST_UNFINISHED; step++) {
        uint64_t at = newest ? end_launch - 1 - step : oldest_launch + step;
        const struct group *group =
            LAUNCH(at)->finished || LAUNCH(at)->device != device ? NULL : group_of(LAUNCH(at));
        if (!group) continue;
        for (uint64_t i = 0; group->first_operation + i < group->end_operation && count < MOST_UNFINISHED;
             i++) {
            uint64_t index = newest ? group->end_operation - 1 - i : group->first_operation + i;
            struct listed entry = {at, index, group->hash, group->rank,
                                   tables->operations[index % OPERATIONS]};
            bool wanted = entry.operation.group == group->id;
            for (size_t other = 0; wanted && other < count; other++)
                wanted = newest ? list[other].hash != entry.hash ||
                                      list[other].operation.peer != entry.operation.peer
                                : list[other].index != index;
            if (wanted) list[count++] = entry;
        }
    }
    return count;
}

/* Writes each ring's list. A launch from before the watermark has no record to come. Needs rings_lock. */
void nccl_publish(uint64_t watermark_ns) {
    if (!in_use) return;
    pthread_mutex_lock(&lock);
    while (oldest_launch < end_launch &&
           (LAUNCH(oldest_launch)->delivered || LAUNCH(oldest_launch)->time_ns < watermark_ns))
        oldest_launch++;
    pthread_mutex_unlock(&lock);
    for (int device = 0; device < MOST_DEVICES; device++) {
        if (!(rings_devices() >> device & 1)) continue;
        struct listed list[MOST_UNFINISHED];
        pthread_mutex_lock(&lock);
        size_t count = list_operations(list, list_operations(list, 0, device, true), device, false);
        pthread_mutex_unlock(&lock);
        qsort(list, count, sizeof *list, by_age);
        struct ring_operation operations[MOST_UNFINISHED];
        for (size_t i = 0; i < count; i++)
            operations[i] = (struct ring_operation){
                list[i].operation.number, name_for(list[i].hash, list[i].rank, list[i].operation.peer),
                list[i].operation.name};
        ring_put_unfinished((uint32_t)device, operations, count);
    }
}
