/* Stands in for libcuda.so.1: it loads the injected library, numbers its calls, and has eight GPUs. */
#include "double.h"

#include <dlfcn.h>
#include <time.h>

_Atomic(const struct tool *) double_tool;
_Atomic uint64_t double_clock_ns, double_dropped, double_callback_ns;
_Atomic uint32_t double_correlation;
atomic_bool double_flush_blocks;
bool double_work_follows_launch; /* for a program on the real clock, which may be held up before a launch */
_Thread_local int double_current_device;
_Thread_local bool double_in_buffer_callback;
_Atomic CUpti_TimestampCallbackFunc double_timestamp;
static atomic_bool ready, has_context[8];

uint64_t double_now(void) {
    uint64_t set_ns = double_clock_ns;
    if (set_ns) return set_ns;
    CUpti_TimestampCallbackFunc registered = double_timestamp;
    if (registered) return registered();
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void call(CUpti_CallbackId id, const char *name, struct work *work, uint64_t until_ns) {
    RULE(!double_in_buffer_callback, "a buffer callback must not call the driver");
    const struct tool *tool = double_tool;
    CUpti_CallbackData data = {.callbackSite = CUPTI_API_ENTER, .functionName = name};
    while (!(data.correlationId = ++double_correlation)) {
    }
    if (tool) tool->call(id, &data);
    if (work) work->correlation = data.correlationId;
    uint64_t now_ns = work && double_work_follows_launch ? double_now() : 0;
    if (work && work->start < now_ns) work->end += now_ns - work->start, work->start = now_ns;
    if (work && tool) tool->work(work);
    if (until_ns) double_clock_ns = until_ns;
    data.callbackSite = CUPTI_API_EXIT;
    if (tool) tool->call(id, &data);
}

#define CALL(name, work, until_ns) call(CUPTI_DRIVER_TRACE_CBID_##name, #name, work, until_ns)

void double_launch(struct work *work) {
    if (work->device < 8 && !has_context[work->device]) has_context[work->device] = true;
    if (work->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) CALL(cuLaunchKernel, work, 0);
    else if (work->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) CALL(cuGraphLaunch, work, 0);
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET) CALL(cuMemsetD8Async, work, 0);
    else CALL(cuMemcpyAsync, work, 0);
}

void double_launch_ex(struct work *work) { CALL(cuLaunchKernelEx, work, 0); }

void double_allocate(uint64_t until_ns) { CALL(cuMemAlloc_v2, NULL, until_ns); }

/* For Python programs. */
void double_kernel(const char *name) {
    uint64_t now_ns = double_now();
    double_launch(&(struct work){
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 0, 7, 0, now_ns, now_ns, {1, 1, 1, 32, 1, 1}, name});
}

CUresult cuInit(unsigned flags) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = library ? (int (*)(void))dlsym(library, "InitializeInjection") : NULL;
    RULE(!path || (initialize && initialize() == 1), "the injected library must load and report success");
    ready = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) {
    CALL(cuDeviceGetCount, NULL, 0);
    return *count = 8, CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    CALL(cuDeviceGet, NULL, 0);
    return *device = ordinal, !ready        ? CUDA_ERROR_NOT_INITIALIZED
                              : ordinal < 8 ? CUDA_SUCCESS
                                            : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    return *flags = 0, *active = has_context[device], CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    CALL(cuCtxGetDevice, NULL, 0);
    return *device = double_current_device, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    return snprintf(name, size, "Double H100"), CUDA_SUCCESS;
}

/* GPU n's UUID is n, sixteen times. GPU 7 is a MIG instance, whose own begins with ff. */
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    return memset(uuid, device, sizeof *uuid), CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    memset(uuid, device, sizeof *uuid);
    if (device == 7) uuid->bytes[0] = (char)0xff;
    return CUDA_SUCCESS;
}
