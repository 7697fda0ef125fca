/* Finds libcupti and the driver at run time, so that the library links against neither. */
#include "collector.h"

#include <dlfcn.h>
#include <limits.h>

struct js_cupti cupti;
void *cupti_library;

static struct {
    int (*cuCtxGetDevice)(int *device);
    int (*cuDeviceGetCount)(int *count);
    int (*cuDeviceGet)(int *device, int ordinal);
    int (*cuDevicePrimaryCtxGetState)(int device, unsigned *flags, int *is_active);
    int (*cuDeviceGetName)(char *name, int size, int device);
    int (*cuDeviceGetUuid)(uint8_t *uuid, int device);    /* the whole GPU's */
    int (*cuDeviceGetUuid_v2)(uint8_t *uuid, int device); /* the instance's, under MIG */
} driver;

static const char USUAL_PLACES[] =
    "libcupti.so.13:libcupti.so.12:/usr/local/cuda/lib64/libcupti.so:"
    "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so";

#define BIND(table, prefix, name) (table.name = (__typeof__(table.name))dlsym(library, prefix #name))
#define CUPTI(name) BIND(cupti, "cupti", name)

static bool bind_cupti(void *library) {
    return CUPTI(GetVersion) && CUPTI(GetResultString) && CUPTI(GetTimestamp) && CUPTI(Subscribe) &&
           CUPTI(Unsubscribe) && CUPTI(EnableCallback) && CUPTI(GetCallbackName) &&
           CUPTI(ActivityRegisterCallbacks) && CUPTI(ActivityRegisterTimestampCallback) &&
           CUPTI(ActivityGetAttribute) && CUPTI(ActivitySetAttribute) && CUPTI(ActivityEnable) &&
           CUPTI(ActivityDisable) && CUPTI(ActivityFlushAll) && CUPTI(ActivityGetNextRecord) &&
           CUPTI(ActivityGetNumDroppedRecords);
}

void driver_bind(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return;
    BIND(driver, "", cuCtxGetDevice);
    BIND(driver, "", cuDeviceGetCount);
    BIND(driver, "", cuDeviceGet);
    BIND(driver, "", cuDevicePrimaryCtxGetState);
    BIND(driver, "", cuDeviceGetName);
    BIND(driver, "", cuDeviceGetUuid);
    BIND(driver, "", cuDeviceGetUuid_v2);
}

const char *cupti_error(int result) {
    const char *text = NULL;
    return cupti.GetResultString(result, &text) == JS_OK && text ? text : "an unknown error";
}

/* Returns TRACING, or says why not. */
enum stop cupti_subscribe(void **subscriber, js_on_call *callback) {
    char places[2 * PATH_MAX] = "", *rest = places;
    char why[512] = "found no libcupti for CUDA 12 or 13; set JITTERSCOPE_CUPTI to its path";
    enum stop failure = STOPPED_NO_CUPTI;
    /* Two copies of CUPTI in one process would both attach to the driver, so the job's own is the only choice. */
    if (!find_loaded("libcupti", places)) {
        const char *chosen = getenv("JITTERSCOPE_CUPTI");
        snprintf(places, sizeof places, "%s", chosen && *chosen ? chosen : USUAL_PLACES);
    }
    for (const char *path; (path = strsep(&rest, ":"));) {
        void *library = *path ? dlopen(path, RTLD_LAZY | RTLD_LOCAL) : NULL;
        if (!library) continue;
        uint32_t version = 0;
        int result = JS_OK;
        if (!bind_cupti(library) || (result = cupti.GetVersion(&version)) != JS_OK ||
            version < JS_OLDEST_CUPTI || version >= JS_FUTURE_CUPTI) {
            snprintf(why, sizeof why, "%.300s is no working CUPTI for CUDA 12 or 13", path);
        } else if ((result = cupti.Subscribe(subscriber, callback, NULL)) == JS_OK) {
            cupti_library = library;
            return TRACING;
        } else if (result == JS_OTHER_SUBSCRIBER) {
            snprintf(why, sizeof why, "another profiler, such as Nsight or torch.profiler, is using CUPTI");
            failure = STOPPED_OTHER_PROFILER;
            break;
        } else {
            failure = STOPPED_REFUSED;
            snprintf(why, sizeof why, "%.300s did not start (%.80s); it may be newer than the driver", path,
                     cupti_error(result));
        }
    }
    say("not collecting: %s", why);
    return failure;
}

/* A call that needs no context and is allowed during graph capture. */
uint32_t driver_device_count(void) {
    int count;
    return driver.cuDeviceGetCount && !driver.cuDeviceGetCount(&count) ? (uint32_t)count : 0;
}

int driver_current_device(void) {
    int device;
    return driver.cuCtxGetDevice && !driver.cuCtxGetDevice(&device) ? device : -1;
}

/* A bit for each GPU on which the process has the context that the CUDA runtime uses. */
uint64_t driver_devices_in_use(void) {
    uint64_t in_use = 0;
    if (!driver.cuDeviceGet || !driver.cuDevicePrimaryCtxGetState) return 0;
    for (int ordinal = 0, device; ordinal < MOST_DEVICES && !driver.cuDeviceGet(&device, ordinal);
         ordinal++) {
        int is_active = 0;
        if (!driver.cuDevicePrimaryCtxGetState(device, &(unsigned){0}, &is_active) && is_active)
            in_use |= UINT64_C(1) << ordinal;
    }
    return in_use;
}

void driver_describe(uint32_t ordinal, char *gpu, size_t gpu_size, char *model, size_t model_size) {
    int device;
    uint8_t own[16], whole[16];
    if (!driver.cuDeviceGet || driver.cuDeviceGet(&device, (int)ordinal)) return;
    if (driver.cuDeviceGetName) driver.cuDeviceGetName(model, (int)model_size - 1, device);
    if (!driver.cuDeviceGetUuid_v2 || driver.cuDeviceGetUuid_v2(own, device)) return;
    bool mig = driver.cuDeviceGetUuid && !driver.cuDeviceGetUuid(whole, device) && memcmp(own, whole, 16);
    size_t at = (size_t)snprintf(gpu, gpu_size, mig ? "MIG" : "GPU");
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        at += (size_t)snprintf(gpu + at, gpu_size - at, "%s%02x", dash ? "-" : "", own[i]);
    }
}
