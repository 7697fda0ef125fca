/* Compiles only if our own declarations agree with NVIDIA's headers. */
#include <cupti.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include "abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " is not " #theirs)
#define FIELD(Ours, ours, Theirs, theirs)                        \
    SAME(offsetof(struct Ours, ours), offsetof(Theirs, theirs)); \
    SAME(sizeof((struct Ours *)0)->ours, sizeof((Theirs *)0)->theirs)
#define TIMED(Ours, Theirs)                \
    FIELD(Ours, kind, Theirs, kind);       \
    FIELD(Ours, start, Theirs, start);     \
    FIELD(Ours, end, Theirs, end);         \
    FIELD(Ours, device, Theirs, deviceId); \
    FIELD(Ours, stream, Theirs, streamId)
#define KERNEL(Theirs)                                    \
    TIMED(js_kernel, Theirs);                             \
    FIELD(js_kernel, grid[0], Theirs, gridX);             \
    FIELD(js_kernel, grid[1], Theirs, gridY);             \
    FIELD(js_kernel, grid[2], Theirs, gridZ);             \
    FIELD(js_kernel, block[0], Theirs, blockX);           \
    FIELD(js_kernel, block[1], Theirs, blockY);           \
    FIELD(js_kernel, block[2], Theirs, blockZ);           \
    FIELD(js_kernel, correlation, Theirs, correlationId); \
    FIELD(js_kernel, name, Theirs, name)
#define COPY(Theirs, its_correlation)            \
    TIMED(js_copy, Theirs);                      \
    FIELD(js_copy, bytes, Theirs, bytes);        \
    FIELD(js_copy, direction, Theirs, copyKind); \
    FIELD(js_copy, from, Theirs, srcKind);       \
    FIELD(js_copy, to, Theirs, dstKind);         \
    FIELD(js_copy, its_correlation, Theirs, correlationId)
#define GRAPH(Theirs)                                    \
    TIMED(js_graph, Theirs);                             \
    FIELD(js_graph, correlation, Theirs, correlationId); \
    FIELD(js_graph, graph, Theirs, graphId)

/* Each header also holds the older records, back to those of CUDA 12.0. */
KERNEL(CUpti_ActivityKernel9);
#if CUPTI_API_VERSION >= 130000
KERNEL(CUpti_ActivityKernel10);
#endif
COPY(CUpti_ActivityMemcpy5, correlation);
COPY(CUpti_ActivityMemcpy6, correlation);
COPY(CUpti_ActivityMemcpyPtoP4, peer_correlation);
GRAPH(CUpti_ActivityGraphTrace);
GRAPH(CUpti_ActivityGraphTrace2);
FIELD(js_graph, last_device, CUpti_ActivityGraphTrace2, endDeviceId);
TIMED(js_copy, CUpti_ActivityMemset4);
FIELD(js_copy, bytes, CUpti_ActivityMemset4, bytes);
FIELD(js_copy, correlation, CUpti_ActivityMemset4, correlationId);
FIELD(js_copy, set_memory, CUpti_ActivityMemset4, memoryKind);
FIELD(js_call, site, CUpti_CallbackData, callbackSite);
FIELD(js_call, function, CUpti_CallbackData, functionName);
FIELD(js_call, correlation, CUpti_CallbackData, correlationId);

SAME(JS_OK, CUPTI_SUCCESS);
SAME(JS_END_OF_BUFFER, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME(JS_INCOMPLETE_RECORD, CUPTI_ERROR_INVALID_KIND);
SAME(JS_OTHER_SUBSCRIBER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME(JS_OLDEST_CUPTI <= CUPTI_API_VERSION && CUPTI_API_VERSION < JS_FUTURE_CUPTI, 1);
SAME(JS_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME(JS_MEMSET, CUPTI_ACTIVITY_KIND_MEMSET);
SAME(JS_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME(JS_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME(JS_GRAPH, CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
SAME(JS_FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME(JS_POOL_LIMIT, CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT);
SAME(JS_DRIVER_DOMAIN, CUPTI_CB_DOMAIN_DRIVER_API);
SAME(JS_CALL_ENTER, CUPTI_API_ENTER);
SAME(JS_DEVICE_GET_COUNT, CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount);

/* The tables of names in activity.c are in this order. */
#define WAY(index, name) SAME(index, CUPTI_ACTIVITY_MEMCPY_KIND_##name)
#define MEMORY(index, name) SAME(index, CUPTI_ACTIVITY_MEMORY_KIND_##name)
WAY(1, HTOD); WAY(2, DTOH); WAY(3, HTOA); WAY(4, ATOH); WAY(5, ATOA);
WAY(6, ATOD); WAY(7, DTOA); WAY(8, DTOD); WAY(9, HTOH); WAY(10, PTOP);
MEMORY(1, PAGEABLE); MEMORY(2, PINNED); MEMORY(3, DEVICE); MEMORY(4, ARRAY);
MEMORY(5, MANAGED); MEMORY(6, DEVICE_STATIC); MEMORY(7, MANAGED_STATIC);

FIELD(js_nvtx_event, size, nvtxEventAttributes_t, size);
FIELD(js_nvtx_event, text_type, nvtxEventAttributes_t, messageType);
FIELD(js_nvtx_event, text, nvtxEventAttributes_t, message);
FIELD(js_nvtx_callbacks, size, NvtxExportTableCallbacks, struct_size);
FIELD(js_nvtx_callbacks, module, NvtxExportTableCallbacks, GetModuleFunctionTable);
SAME(JS_NVTX_CALLBACKS, NVTX_ETID_CALLBACKS);
SAME(JS_NVTX_CORE, NVTX_CB_MODULE_CORE);
SAME(JS_NVTX_CORE2, NVTX_CB_MODULE_CORE2);
SAME(JS_TEXT_ASCII, NVTX_MESSAGE_TYPE_ASCII);
SAME(JS_TEXT_WIDE, NVTX_MESSAGE_TYPE_UNICODE);
SAME(JS_TEXT_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);
FIELD(js_nvtx_extension, module, nvtxExtModuleInfo_t, moduleId);
FIELD(js_nvtx_extension, compatibility, nvtxExtModuleInfo_t, compatId);
FIELD(js_nvtx_extension, segment_count, nvtxExtModuleInfo_t, segmentsCount);
FIELD(js_nvtx_extension, segments, nvtxExtModuleInfo_t, segments);
FIELD(js_nvtx_segment, count, nvtxExtModuleSegment_t, slotCount);
FIELD(js_nvtx_segment, slots, nvtxExtModuleSegment_t, functionSlots);
SAME(JS_PAYLOAD_MODULE, NVTX_EXT_PAYLOAD_MODULEID);
SAME(JS_PAYLOAD_MAJOR, NVTX_EXT_PAYLOAD_COMPATID >> 8);
SAME(JS_PUSH_PAYLOAD, NVTX3EXT_CBID_nvtxRangePushPayload);
SAME(JS_POP_PAYLOAD, NVTX3EXT_CBID_nvtxRangePopPayload);
SAME(JS_END_PAYLOAD, NVTX3EXT_CBID_nvtxRangeEndPayload);
#define CORE(ours, theirs) SAME(JS_##ours, NVTX_CBID_CORE_##theirs)
#define CORE2(ours, theirs) SAME(JS_##ours, NVTX_CBID_CORE2_Domain##theirs)
CORE(START_EX, RangeStartEx); CORE(START_A, RangeStartA); CORE(START_W, RangeStartW); CORE(END, RangeEnd);
CORE(PUSH_EX, RangePushEx); CORE(PUSH_A, RangePushA); CORE(PUSH_W, RangePushW); CORE(POP, RangePop);
CORE2(DOMAIN_START, RangeStartEx); CORE2(DOMAIN_END, RangeEnd);
CORE2(DOMAIN_PUSH, RangePushEx); CORE2(DOMAIN_POP, RangePop);
CORE2(REGISTER_A, RegisterStringA); CORE2(REGISTER_W, RegisterStringW);
CORE2(DOMAIN_CREATE_A, CreateA); CORE2(DOMAIN_CREATE_W, CreateW);
