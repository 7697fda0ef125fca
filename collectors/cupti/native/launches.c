/* Launch and allocation calls, traced only if JITTERSCOPE_LAUNCHES is set. The CUDA runtime makes them all
 * through the driver, under the same correlation number, so the driver's are enough. The NCCL plugin needs only the
 * one call with which NCCL launches. */
#include "collector.h"

enum { MOST_CALLS = 2048, LAUNCHES = 1 << 19 };
enum role { IGNORED, LAUNCH, ALLOCATION };

static uint8_t roles[MOST_CALLS];
static struct launch {
    _Atomic uint64_t key, time_ns; /* the key is the correlation number, then the operator */
} *launches;

static enum role role_of(const char *name) {
    static const char *const launching[] = {"cuLaunchKernel", "cuLaunchCooperativeKernel", "cuGraphLaunch",
                                            "cuMemcpy", "cuMemset"};
    static const char *const allocating[] = {"cuMemAlloc",  "cuMemFree", "cuMemHostAlloc",
                                             "cuMemCreate", "cuMemMap",  "cuMemUnmap"};
    for (size_t i = 0; i < COUNT(launching); i++)
        if (skip(&name, launching[i])) return LAUNCH;
    for (size_t i = 0; i < COUNT(allocating); i++)
        if (skip(&name, allocating[i])) return ALLOCATION;
    return IGNORED;
}

/* Calls are chosen by name, so that the variants that a later CUDA adds are traced too. */
void launches_enable(void *subscriber) {
    if (switched_on("JITTERSCOPE_LAUNCHES")) launches = calloc(LAUNCHES, sizeof *launches);
    bool for_nccl = nccl_prepare();
    for (uint32_t id = 1; (launches || for_nccl) && id < MOST_CALLS; id++) {
        const char *name = NULL;
        if (cupti.GetCallbackName(JS_DRIVER_DOMAIN, id, &name) != JS_OK || !name) continue;
        if (launches || skip(&(const char *){name}, "cuLaunchKernelEx")) roles[id] = role_of(name);
        if (roles[id]) cupti.EnableCallback(1, subscriber, JS_DRIVER_DOMAIN, id);
    }
    cupti.EnableCallback(1, subscriber, JS_DRIVER_DOMAIN, JS_DEVICE_GET_COUNT);
}

void on_driver_call(void *user, uint32_t domain, uint32_t id, const void *data) {
    (void)user;
    if (!active || domain != JS_DRIVER_DOMAIN || id >= MOST_CALLS) return;
    const struct js_call *call = data;
    bool entering = call->site == JS_CALL_ENTER;
    if (id == JS_DEVICE_GET_COUNT) {
        step_probed(call->correlation);
    } else if (roles[id] == ALLOCATION) {
        if (entering) range_push(roles, call->function, true);
        else range_pop(roles);
    } else if (roles[id] == LAUNCH && entering) {
        nccl_launching(call->correlation);
        if (!launches) return;
        struct launch *launch = &launches[call->correlation % LAUNCHES];
        atomic_store_explicit(&launch->key, 0, memory_order_relaxed);
        atomic_store_explicit(&launch->time_ns, clock_now(), memory_order_release);
        atomic_store_explicit(&launch->key, (uint64_t)call->correlation << 32 | range_innermost(),
                              memory_order_release);
    }
}

/* A launch that a much later one has replaced is unknown, never wrong. */
void launch_lookup(uint32_t correlation, struct row *row) {
    if (!launches) return;
    struct launch *launch = &launches[correlation % LAUNCHES];
    uint64_t key = launch->key, time_ns = launch->time_ns;
    if (!key || key >> 32 != correlation || key != launch->key) return;
    row->launch_ns = time_ns;
    row->operator = (uint16_t)key;
}
