/* Stands in for a job's own profiler, with the calls that its source makes, in their order. One of these is defined:
 *
 * KINETO     torch.profiler, after libkineto's init.cpp and CuptiActivityApi.cpp. It is linked to libcupti, traces
 *            only the CPU if it cannot subscribe, sets its own clock, and rejects a buffer that it did not give out.
 * XLA        JAX's profiler, after cupti_tracer.cc and cupti_stub.cc. It finds each function with dlsym, gives up if
 *            it cannot subscribe, keeps CUPTI's default clock, and frees any buffer that comes back.
 * RESILIENCY nvidia-resiliency-ext, after CuptiProfiler.cpp and BufferPool.cpp. It never subscribes, pools any buffer
 *            that comes back, offers each as 1,000,000 bytes, and finalizes CUPTI.
 *
 * `stop` prints what the profiler got, for a test to compare with a run that has no collector. */
#include "double.h"

#include <dlfcn.h>
#include <time.h>

#ifdef XLA
#define CUPTI(name) ((__typeof__(cupti##name) *)dlsym(libcupti(), "cupti" #name))
static void *libcupti(void) {
    static void *_Atomic library;
    return library ?: (library = dlopen(getenv("JITTERSCOPE_CUPTI"), RTLD_LAZY));
}
#else
#define CUPTI(name) cupti##name
#endif

enum { BUFFER_BYTES = 1000000, POOL = 64 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *given[POOL], *pool[POOL];
static size_t given_count, pooled, kernels, other_records, foreign_buffers, off_clock;
static CUpti_SubscriberHandle subscriber;
static bool tracing;

static uint64_t own_clock(void) {
    struct timespec now;
#ifdef KINETO
    clock_gettime(CLOCK_MONOTONIC, &now);
#else
    clock_gettime(CLOCK_REALTIME, &now);
#endif
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void on_request(uint8_t **data, size_t *size, size_t *most) {
    pthread_mutex_lock(&lock);
    *data = pooled ? pool[--pooled] : (given[given_count++ % POOL] = malloc(BUFFER_BYTES));
    *size = BUFFER_BYTES, *most = 0;
    pthread_mutex_unlock(&lock);
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *data, size_t size, size_t valid) {
    __typeof__(cuptiActivityGetNextRecord) *next = CUPTI(ActivityGetNextRecord);
    pthread_mutex_lock(&lock);
    bool known = false;
    for (size_t i = 0; i < POOL; i++) known |= given[i] == data;
    foreign_buffers += !known;
#ifdef KINETO
    if (!known) valid = 0;
#endif
    for (CUpti_Activity *record = NULL; next(data, valid, &record) == CUPTI_SUCCESS;) {
        bool is_kernel = record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
        kernels += is_kernel, other_records += !is_kernel;
        off_clock += is_kernel && own_clock() - ((Kernel *)record)->end > 600 * 1000000000ull;
    }
#ifdef XLA
    free(data);
#elif defined(RESILIENCY)
    pool[pooled++] = data;
#endif
    pthread_mutex_unlock(&lock);
}

static void on_call(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

void start(void) {
#ifndef RESILIENCY
    if (CUPTI(Subscribe)(&subscriber, on_call, NULL) != CUPTI_SUCCESS) return;
#endif
#ifdef KINETO
    CUPTI(ActivityRegisterTimestampCallback)(own_clock);
#endif
    CUPTI(ActivityRegisterCallbacks)(on_request, on_complete);
    CUPTI(ActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    tracing = true;
}

void flush(void) { CUPTI(ActivityFlushAll)(0); }

void print_pool_limit(void) {
    size_t limit;
    CUPTI(ActivityGetAttribute)(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &(size_t){sizeof limit},
                                &limit);
    fprintf(stderr, "pool limit %zu\n", limit);
}

void stop(void) {
    if (tracing) {
        CUPTI(ActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
        CUPTI(ActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    }
    print_pool_limit();
#ifdef XLA
    if (tracing) CUPTI(Unsubscribe)(subscriber);
#endif
#ifndef KINETO
    CUPTI(Finalize)();
#endif
    pthread_mutex_lock(&lock);
    fprintf(stderr, "%zu kernels, %zu other records, %zu foreign buffers, %zu off its clock\n", kernels,
            other_records, foreign_buffers, off_clock);
    while (pooled) free(pool[--pooled]);
    pthread_mutex_unlock(&lock);
}

/* As `start` does, but with the address that was looked up before CUDA started. */
static __typeof__(cuptiActivityRegisterCallbacks) *early_register;
void look_up(void) {
    early_register = dlsym(dlopen(getenv("JITTERSCOPE_CUPTI"), RTLD_LAZY), "cuptiActivityRegisterCallbacks");
}
void start_unnoticed(void) { early_register(on_request, on_complete); }
