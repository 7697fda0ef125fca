/* Stands in for libcupti, as NVIDIA's headers describe it, and aborts a client that breaks its rules.
 *
 * A record is written at the launch, with no times. NVIDIA does not say how it looks until its work ends, so
 * DOUBLE_UNFINISHED chooses other forms: no-kind, all-ones for its times, launch-time for both, or absent. Nor does it
 * say when the times are written: as the buffer comes back, or with DOUBLE_TIMED at-end of the work, or at-start too.
 * A buffer comes back once all its work has ended: from a worker thread if it is full, else by a flush. From CUDA 13
 * on each thread fills its own. With REAL_CUPTI set, NVIDIA's library walks the buffers. */
#include "double.h"

#include <dlfcn.h>
#include <signal.h>
#include <time.h>

struct buffer {
    struct buffer *next;
    uint8_t *data;
    size_t size, used, count;
    uint64_t last_end;
    pthread_t thread;
    bool full;
    uint8_t *aside; /* where the records are until it comes back, if they are absent */
    struct {
        CUpti_ActivityKind *kind, its_kind;
        uint64_t *start, *end, start_ns, end_ns;
    } times[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, delivering = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *buffers;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static _Atomic CUpti_CallbackFunc subscriber;
static _Atomic size_t pool_limit = 250;
static atomic_bool finalized;
static atomic_bool kinds[CUPTI_ACTIVITY_KIND_COUNT], calls[CUPTI_DRIVER_TRACE_CBID_SIZE];
static enum { NO_TIMES, NO_KIND, ALL_ONES, LAUNCH_TIME, ABSENT } unfinished_form;
static enum { ON_RETURN, AT_END, AT_START } timed;
static __typeof__(cuptiActivityGetNextRecord) *real_next;
static pid_t pid;

static uint64_t cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

#define CALL_BACK(call)                             \
    do {                                            \
        double_in_buffer_callback = true;           \
        uint64_t before_ns = cpu_ns();              \
        call;                                       \
        double_callback_ns += cpu_ns() - before_ns; \
        double_in_buffer_callback = false;          \
    } while (0)

static size_t size_of(CUpti_ActivityKind kind) {
    switch (kind) {
        case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
            return sizeof(Kernel);
        case CUPTI_ACTIVITY_KIND_MEMCPY:
            return sizeof(CUpti_ActivityMemcpy6);
        case CUPTI_ACTIVITY_KIND_MEMCPY2:
            return sizeof(CUpti_ActivityMemcpyPtoP4);
        case CUPTI_ACTIVITY_KIND_MEMSET:
            return sizeof(CUpti_ActivityMemset4);
        case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
            return sizeof(CUpti_ActivityGraphTrace2);
        default:
            return 0;
    }
}

static struct buffer *with_room(size_t bytes) {
    for (struct buffer *buffer = buffers; buffer; buffer = buffer->next) {
        if (CUPTI_API_VERSION >= 130000 && !pthread_equal(buffer->thread, pthread_self())) continue;
        if (!(buffer->full |= buffer->used + bytes > buffer->size)) return buffer;
        break;
    }
    uint8_t *data;
    size_t size, most;
    CALL_BACK(request(&data, &size, &most));
    RULE(data && size >= 1024 && (uintptr_t)data % 8 == 0, "a request must get an aligned buffer");
    memset(data, 0, size);
    struct buffer *new = malloc(sizeof *new + size / sizeof(CUpti_ActivityGraphTrace2) * sizeof *new->times);
    *new = (struct buffer){.next = buffers, .data = data, .size = size, .thread = pthread_self()};
    if (unfinished_form == ABSENT) new->aside = calloc(1, size);
    return buffers = new;
}

#define RECORD(Type, ...)                                                                     \
    do {                                                                                      \
        Type *record = (Type *)((filling->aside ?: filling->data) + filling->used);           \
        *record = (Type){.kind = unfinished_form == NO_KIND ? 0 : work->kind,                 \
                         .start = early_ns,                                                   \
                         .end = early_ns,                                                     \
                         .deviceId = work->device,                                            \
                         .streamId = work->stream,                                            \
                         .contextId = 1,                                                      \
                         .correlationId = work->correlation,                                  \
                         __VA_ARGS__};                                                        \
        filling->times[filling->count++] = (__typeof__(*filling->times)){                     \
            &record->kind, work->kind, &record->start, &record->end, work->start, work->end}; \
    } while (0)

static void on_work(const struct work *work) {
    if (!kinds[work->kind] || getpid() != pid) return;
    const uint64_t *d = work->detail;
    uint64_t early_ns = unfinished_form == ALL_ONES      ? UINT64_MAX
                        : unfinished_form == LAUNCH_TIME ? double_now()
                                                         : 0;
    pthread_mutex_lock(&lock);
    struct buffer *filling = with_room(size_of(work->kind));
    if (work->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        RECORD(Kernel, .name = work->name, .gridX = d[0], .gridY = d[1], .gridZ = d[2], .blockX = d[3],
               .blockY = d[4], .blockZ = d[5]);
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        RECORD(CUpti_ActivityMemcpy6, .bytes = d[0], .copyKind = d[1], .srcKind = d[2], .dstKind = d[3]);
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        RECORD(CUpti_ActivityMemcpyPtoP4, .bytes = d[0], .copyKind = d[1], .srcKind = d[2], .dstKind = d[3]);
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        RECORD(CUpti_ActivityMemset4, .bytes = d[0], .memoryKind = d[1], .value = 0xffffffff);
    else RECORD(CUpti_ActivityGraphTrace2, .graphId = d[0], .endDeviceId = d[1]);
    filling->used += size_of(work->kind);
    if (work->start <= work->end && work->end > filling->last_end) filling->last_end = work->end;
    pthread_mutex_unlock(&lock);
}

static void write_times(struct buffer *buffer, uint64_t now_ns) {
    for (__typeof__(*buffer->times) *time = buffer->times; time < buffer->times + buffer->count; time++)
        if (time->end_ns <= now_ns || time->end_ns < time->start_ns)
            *time->kind = time->its_kind, *time->start = time->start_ns, *time->end = time->end_ns;
        else if (timed == AT_START && time->start_ns <= now_ns) *time->start = time->start_ns;
}

/* Newest first, so that rows reach the ring out of order. */
static void deliver(bool partly_full, bool unfinished) {
    pthread_mutex_lock(&delivering);
    pthread_mutex_lock(&lock);
    uint64_t now_ns = double_now();
    struct buffer *done = NULL, **end = &done;
    for (struct buffer **link = &buffers, *buffer; (buffer = *link);) {
        if ((!buffer->full && !partly_full) || (buffer->last_end > now_ns && !unfinished)) {
            if (timed) write_times(buffer, now_ns);
            link = &buffer->next;
            continue;
        }
        *link = buffer->next;
        *end = buffer;
        *(end = &buffer->next) = NULL;
    }
    CUpti_BuffersCallbackCompleteFunc client = complete;
    pthread_mutex_unlock(&lock);
    for (struct buffer *buffer; (buffer = done); done = buffer->next, free(buffer)) {
        write_times(buffer, now_ns);
        if (buffer->aside) memcpy(buffer->data, buffer->aside, buffer->used), free(buffer->aside);
        CALL_BACK(client(NULL, 0, buffer->data, buffer->size, buffer->used));
    }
    pthread_mutex_unlock(&delivering);
}

static void *worker(void *unused) {
    for (;; usleep(5000)) deliver(false, false);
}

static void on_call(CUpti_CallbackId id, CUpti_CallbackData *data) {
    CUpti_CallbackFunc callback = subscriber;
    if (calls[id] && callback) callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, data);
}

static void attach(void) {
    static const struct tool tool = {on_call, on_work};
    finalized = false;
    if (pid) return;
    if (getenv("REAL_CUPTI")) {
        void *real = dlopen(getenv("REAL_CUPTI"), RTLD_NOW | RTLD_LOCAL);
        RULE(real && (real_next = dlsym(real, "cuptiActivityGetNextRecord")), "NVIDIA's library must load");
    }
    static const char *const forms[] = {"", "no-kind", "all-ones", "launch-time", "absent"};
    for (int form = NO_KIND; form <= ABSENT; form++)
        if (!strcmp(getenv("DOUBLE_UNFINISHED") ?: "", forms[form])) unfinished_form = form;
    if (getenv("DOUBLE_TIMED")) timed = strcmp(getenv("DOUBLE_TIMED"), "at-start") ? AT_END : AT_START;
    pid = getpid();
    double_tool = &tool;
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, NULL, worker, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_detach(thread);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user) {
    if (getenv("DOUBLE_OLD_DRIVER")) return CUPTI_ERROR_NOT_INITIALIZED;
    if (subscriber || getenv("DOUBLE_UNDER_NSIGHT")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    *handle = (CUpti_SubscriberHandle)&subscriber;
    attach();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    for (int id = 0; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++) calls[id] = false;
    return subscriber = NULL, CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
    deliver(true, true);
    for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++) kinds[kind] = false;
    return subscriber = NULL, finalized = true, CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version) { return *version = CUPTI_API_VERSION, CUPTI_SUCCESS; }

CUptiResult cuptiGetTimestamp(uint64_t *ns) {
    RULE(!finalized, "a call would attach CUPTI again after its client has finalized it");
    return *ns = double_now(), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
    RULE(!kinds[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL],
         "the clock must be set before any activity is enabled");
    return double_timestamp = callback, CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    return *text = result == CUPTI_ERROR_NOT_INITIALIZED ? "CUPTI_ERROR_NOT_INITIALIZED" : "CUPTI_ERROR",
           CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    RULE(handle == (CUpti_SubscriberHandle)&subscriber && domain == CUPTI_CB_DOMAIN_DRIVER_API &&
             id < CUPTI_DRIVER_TRACE_CBID_SIZE,
         "a callback must be a subscriber's, for a call that exists");
    return calls[id] = on, CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
#define NAMED(call) [CUPTI_DRIVER_TRACE_CBID_##call] = #call
    static const char *const names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
        NAMED(cuDeviceGet),     NAMED(cuDeviceGetCount), NAMED(cuLaunchKernel), NAMED(cuGraphLaunch),
        NAMED(cuMemsetD8Async), NAMED(cuMemcpyAsync),    NAMED(cuMemAlloc_v2),  NAMED(cuLaunchKernelEx)};
    *name = id < CUPTI_DRIVER_TRACE_CBID_SIZE ? names[id] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value) {
    RULE(attribute == CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT && *size == sizeof(size_t), "not doubled");
    return *(size_t *)value = pool_limit, CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value) {
    RULE(attribute == CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT && *size == sizeof(size_t), "not doubled");
    return pool_limit = *(size_t *)value, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_complete) {
    attach();
    pthread_mutex_lock(&lock);
    request = on_request;
    complete = on_complete;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    RULE(request, "a client must register its callbacks before it enables anything");
    RULE(kind != CUPTI_ACTIVITY_KIND_KERNEL, "this kind would run the job's kernels one at a time");
    if (getenv("DOUBLE_UNPRIVILEGED")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    return kinds[kind] = true, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return kinds[kind] = false, CUPTI_SUCCESS; }

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    RULE(!finalized, "a call would attach CUPTI again after its client has finalized it");
    RULE(!double_in_buffer_callback, "a callback must not flush");
    RULE(getpid() == pid, "a forked child must not flush");
    while (double_flush_blocks) usleep(10000);
    deliver(true, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
    return *dropped = atomic_exchange(&double_dropped, 0), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid, CUpti_Activity **record) {
    if (real_next) return real_next(buffer, valid, record);
    uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : buffer;
    if (next >= buffer + valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return size_of((*record)->kind) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}
