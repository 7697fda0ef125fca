/* The little of CUPTI's, NVTX's and NCCL's binary interfaces that we use, so that the library builds with no CUDA
 * toolkit. tests/collectors/cupti/double/abi.c pins CUPTI's and NVTX's to NVIDIA's headers for CUDA 12 and 13.
 * A record here is only the front of NVIDIA's: never take its size. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { JS_OK = 0, JS_END_OF_BUFFER = 12, JS_INCOMPLETE_RECORD = 21, JS_OTHER_SUBSCRIBER = 39 };
enum { JS_OLDEST_CUPTI = 19 /* CUDA 12.0 */, JS_FUTURE_CUPTI = 140000 };
enum { JS_MEMCPY = 1, JS_MEMSET = 2, JS_KERNEL = 10, JS_PEER_COPY = 22, JS_GRAPH = 51 };
enum { JS_POOL_LIMIT = 2, JS_FLUSH_FORCED = 1, JS_ON_HOST = INT32_MAX };
enum { JS_DRIVER_DOMAIN = 1, JS_CALL_ENTER = 0, JS_DEVICE_GET_COUNT = 4 };

struct js_kernel {
    uint32_t kind, unused[3];
    uint64_t start, end, completed;
    uint32_t device, context, stream, grid[3], block[3], memory[4], correlation;
    int64_t grid_id;
    const char *name;
};

/* Copies, peer copies and sets begin alike. A set keeps its value in the place of the three kinds. */
struct js_copy {
    uint32_t kind;
    uint8_t direction, from, to, flags;
    uint64_t bytes, start, end;
    uint32_t device, context, stream, correlation;
    uint16_t set_flags, set_memory;
    uint32_t peer[2], peer_correlation;
};

struct js_graph {
    uint32_t kind, correlation;
    uint64_t start, end;
    uint32_t device /* of its first node */, graph, context, stream;
    const void *unused;
    uint32_t last_device; /* older records lack it, and never say JS_ON_HOST */
};

struct js_call {
    uint32_t site;
    const char *function;
    const void *unused[4];
    uint32_t context;
    uint64_t *data;
    uint32_t correlation;
};

typedef void js_on_call(void *user, uint32_t domain, uint32_t id, const void *call);
typedef void js_on_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void js_on_return(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid);

/* Each member is the function of that name after "cupti". */
struct js_cupti {
    int (*GetVersion)(uint32_t *version);
    int (*GetResultString)(int result, const char **text);
    int (*GetTimestamp)(uint64_t *ns);
    int (*Subscribe)(void **subscriber, js_on_call *callback, void *user);
    int (*Unsubscribe)(void *subscriber);
    int (*EnableCallback)(uint32_t on, void *subscriber, uint32_t domain, uint32_t id);
    int (*GetCallbackName)(uint32_t domain, uint32_t id, const char **name);
    int (*ActivityRegisterCallbacks)(js_on_request *request, js_on_return *give_back);
    int (*ActivityRegisterTimestampCallback)(uint64_t (*now_ns)(void));
    int (*ActivityGetAttribute)(uint32_t attribute, size_t *size, void *value);
    int (*ActivitySetAttribute)(uint32_t attribute, size_t *size, void *value);
    int (*ActivityEnable)(uint32_t kind);
    int (*ActivityDisable)(uint32_t kind);
    int (*ActivityFlushAll)(uint32_t flags);
    int (*ActivityGetNextRecord)(uint8_t *buffer, size_t valid, void **record);
    int (*ActivityGetNumDroppedRecords)(void *context, uint32_t stream, size_t *dropped);
};

enum { JS_NVTX_CALLBACKS = 1, JS_NVTX_CORE = 1, JS_NVTX_CORE2 = 5 };
enum { JS_START_EX = 4, JS_START_A = 5, JS_START_W = 6, JS_END = 7 };
enum { JS_PUSH_EX = 8, JS_PUSH_A = 9, JS_PUSH_W = 10, JS_POP = 11 };
enum { JS_DOMAIN_START = 2, JS_DOMAIN_END = 3, JS_DOMAIN_PUSH = 4, JS_DOMAIN_POP = 5 };
enum { JS_REGISTER_A = 10, JS_REGISTER_W = 11, JS_DOMAIN_CREATE_A = 12, JS_DOMAIN_CREATE_W = 13 };
enum { JS_TEXT_ASCII = 1, JS_TEXT_WIDE = 2, JS_TEXT_REGISTERED = 3 };

enum { JS_PAYLOAD_MODULE = 2, JS_PAYLOAD_MAJOR = 1 };
enum { JS_PUSH_PAYLOAD = 3, JS_POP_PAYLOAD = 4, JS_END_PAYLOAD = 6 };

typedef void (*js_function)(void);

struct js_nvtx_callbacks {
    size_t size;
    int (*module)(uint32_t module, js_function ***slots, unsigned *count);
};

struct js_nvtx_segment {
    size_t id, count;
    intptr_t *slots;
};

struct js_nvtx_extension {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct js_nvtx_segment *segments;
};

struct js_nvtx_event {
    uint16_t version, size;
    uint32_t unused[7], text_type;
    const void *text;
};

/* Version 5 of NCCL's profiler plugin, which NCCL takes from 2.28 on. */
enum { JS_NCCL_GROUP = 1 << 0, JS_NCCL_COLL = 1 << 1, JS_NCCL_P2P = 1 << 2, JS_NCCL_GROUP_API = 1 << 8 };
enum { JS_NCCL_COLL_API = 1 << 9, JS_NCCL_P2P_API = 1 << 10, JS_NCCL_KERNEL_LAUNCH = 1 << 11 };

struct js_nccl_event {
    uint64_t type;
    void *parent;
    int rank;
    union {
        struct {
            bool captured;
        } group_api;
        struct {
            uint64_t unused_number;
            const char *function;
            const void *unused_buffers[2];
            size_t count;
            int unused_root;
            const char *type;
            const void *unused[3];
            void *group;
        } coll;
        struct {
            const char *function;
            const void *unused_buffer;
            const char *type;
            size_t count;
            int peer;
            void *group;
        } p2p;
    };
};

struct js_nccl_plugin {
    const char *name;
    int (*init)(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size, int rank,
                void *log);
    int (*start)(void *context, void **handle, const struct js_nccl_event *event);
    int (*stop)(void *handle);
    int (*state)(void *handle, int state, void *details);
    int (*finalize)(void *context);
};
