/* Starts tracing, and stops it for good when the job's own profiler wants CUPTI, or when times stay bad. */
#include "collector.h"

/* Of CUPTI's buffers in GPU memory, each 3.2 MB for 100,000 records. Its default is 250. */
enum { POOL_LIMIT = 32 };

static const uint32_t KINDS[] = {JS_KERNEL, JS_MEMCPY, JS_MEMSET, JS_PEER_COPY, JS_GRAPH};

static pthread_mutex_t lock =
    PTHREAD_MUTEX_INITIALIZER; /* held across a flush, and while starting or stopping */
static _Thread_local bool holds_lock;
static _Atomic enum stop stopped;
static atomic_bool stopping;
static bool enabled[COUNT(KINDS)];
static size_t usual_pool_limit;
static void *subscriber;

enum stop tracing_stopped(void) { return stopped; }

static void set_pool_limit(size_t limit) {
    cupti.ActivitySetAttribute(JS_POOL_LIMIT, &(size_t){sizeof limit}, &limit);
}

/* Leaves CUPTI as we found it. The flush brings back every buffer of ours, so that no later client gets one. */
static void release_cupti(bool flush) {
    active = false;
    for (size_t i = 0; i < COUNT(KINDS); i++)
        if (enabled[i]) cupti.ActivityDisable(KINDS[i]);
    if (flush) cupti.ActivityFlushAll(JS_FLUSH_FORCED);
    if (usual_pool_limit > POOL_LIMIT) set_pool_limit(usual_pool_limit);
    cupti.Unsubscribe(subscriber);
    clock_detach();
}

static void stop_for_other_profiler(void) {
    stopped = STOPPED_OTHER_PROFILER;
    say("stopped tracing: the job has started a profiler of its own, such as torch.profiler; "
        "this process is no longer watched");
}

/* Runs on the job's thread, just before its profiler's call into CUPTI. */
static void before_other_client(void) {
    if (stopped || holds_lock || in_forked_child) return;
    bool locked; /* a flush may be blocked behind a stuck GPU */
    uint64_t deadline_ns = read_clock(CLOCK_MONOTONIC) + PATIENCE_NS;
    while (!(locked = !pthread_mutex_trylock(&lock)) && read_clock(CLOCK_MONOTONIC) < deadline_ns)
        sleep_ns(SECOND / 1000);
    holds_lock = true;
    if (!atomic_exchange(&stopping, true)) {
        release_cupti(locked);
        stop_for_other_profiler();
    }
    holds_lock = false;
    if (locked) pthread_mutex_unlock(&lock);
}

/* For a profiler whose calls were not intercepted. CUPTI is now set up as that one wants, so nothing is undone. */
void tracing_check_clock(void) {
    if (stopping || !clock_replaced() || atomic_exchange(&stopping, true)) return;
    active = false;
    clock_detach();
    stop_for_other_profiler();
}

void tracing_flush(uint32_t flags) {
    pthread_mutex_lock(&lock);
    holds_lock = true;
    if (!stopping) cupti.ActivityFlushAll(flags);
    if (!stopping && activity_times_stay_bad(clock_now()) && !atomic_exchange(&stopping, true)) {
        release_cupti(true);
        stopped = STOPPED_BAD_TIMES;
        say("stopped tracing: CUPTI no longer gives kernels valid times, as has happened after millions of "
            "kernels in CUDA graphs; try JITTERSCOPE_WHOLE_GRAPHS=1, or a later CUPTI");
    }
    holds_lock = false;
    pthread_mutex_unlock(&lock);
}

static int enable_activities(void) {
    clock_attach();
    if (cupti.ActivityGetAttribute(JS_POOL_LIMIT, &(size_t){sizeof usual_pool_limit}, &usual_pool_limit) ==
            JS_OK &&
        usual_pool_limit > POOL_LIMIT)
        set_pool_limit(POOL_LIMIT);
    buffers_watch(clock_now());
    int result = cupti.ActivityRegisterCallbacks(buffer_request, buffer_return);
    for (size_t i = 0; result == JS_OK && i < COUNT(KINDS); i++) {
        if (KINDS[i] == JS_GRAPH && !switched_on("JITTERSCOPE_WHOLE_GRAPHS")) continue;
        int answer = cupti.ActivityEnable(KINDS[i]);
        enabled[i] = answer == JS_OK;
        if (KINDS[i] == JS_KERNEL) result = answer;
        else if (!enabled[i])
            say("CUPTI does not trace activities of kind %u: %s", KINDS[i], cupti_error(answer));
    }
    return result;
}

/* nvidia-resiliency-ext never subscribes, so CUPTI would let us replace buffer callbacks that it has set already.
 * JAX with profile-guided scheduling profiles its first steps. */
static const char *expected_profiler(void) {
    if (find_loaded("nvrx_cupti_module", NULL)) return "nvidia-resiliency-ext";
    return switched_on("JAX_ENABLE_PGLE") ? "JAX_ENABLE_PGLE" : NULL;
}

static enum stop start(void) {
    const char *other = expected_profiler();
    if (other) return say("not collecting: the job needs CUPTI for %s", other), STOPPED_OTHER_PROFILER;
    enum stop refusal = cupti_subscribe(&subscriber, on_driver_call);
    if (refusal) return refusal;
    int result = enable_activities();
    if (result != JS_OK) {
        say("not collecting: CUPTI refused to trace kernels: %s", cupti_error(result));
        release_cupti(false);
        return STOPPED_REFUSED;
    }
    launches_enable(subscriber);
    active = true;
    if (!intercept_cupti(cupti_library, before_other_client))
        say("cannot watch for other profilers on this system; set JITTERSCOPE_DISABLE=1 for a job that uses "
            "one");
    return TRACING;
}

void tracing_start(void) {
    pthread_mutex_lock(&lock);
    holds_lock = true;
    stopping = (stopped = start());
    holds_lock = false;
    pthread_mutex_unlock(&lock);
}
