/* A ring's file: this header, `capacity` records, then the names, each ended by a zero byte.
 * There is one ring for each process and GPU. collectors/cupti/ring.py is the reader. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define RING_MAGIC "JSCPRING"
enum { RING_VERSION = 2, RING_HEADER_BYTES = 8192, RING_IDENTITY_BYTES = 3584 };
enum { MOST_DEVICES = 64, MOST_UNFINISHED = 64 };
enum { RING_OPENING, RING_LIVE, RING_CLOSED };
enum { ROW_KERNEL = 1, ROW_COPY, ROW_GRAPH, ROW_RANGE, ROW_HEARTBEAT };

/* Every way in which the collector can lose a record. */
enum loss {
    LOST_RING_FULL,  /* the agent is behind or away */
    LOST_IN_CUPTI,   /* CUPTI says that it dropped it */
    LOST_UNTIMED,    /* CUPTI gave it no valid times, or it had not finished at exit */
    LOST_UNREADABLE, /* CUPTI could not walk the rest of a buffer: one for each such buffer */
    LOST_RANGE,      /* too many host ranges at once */
    LOSSES
};

/* Why a process is not being traced. All but STOPPED_BUFFERS_HELD are final. */
enum stop {
    TRACING,
    STOPPED_OTHER_PROFILER,
    STOPPED_BAD_TIMES,
    STOPPED_BUFFERS_HELD,
    STOPPED_NO_CUPTI,
    STOPPED_REFUSED,
};

/* In a heartbeat, start_ns is the watermark, end_ns the time, launch_ns the stall, bytes all losses, and grid_x
 * the `enum stop`. */
struct row {
    uint64_t start_ns, end_ns, launch_ns /* 0 if unknown */, bytes;
    uint32_t grid_x;
    uint16_t grid_y, grid_z, block[3], type, name, operator/* 0 if unknown */;
    uint32_t stream;
    int32_t step;
    /* The step's declared work. Each is one more than its value, and 0 if unknown. */
    uint32_t tokens, prefill, context_low;
    uint16_t context_high, communicator /* a name; 0 if unknown */;
    uint32_t check; /* makes the row's 32-bit words add up to RING_CHECK * (position + 1) */
};
#define RING_CHECK 0x9E3779B1u

/* An NCCL operation that was launched, and is not known to have finished. */
struct ring_operation {
    uint64_t number;
    uint32_t communicator, name;
};

/* Where the GPU stands. Each is 0 if unknown. */
struct ring_position {
    uint16_t running, last_kernel; /* names */
    uint32_t step;                 /* one more than its value */
};

struct ring_header {
    char magic[8];
    uint32_t version, pid;
    uint8_t capture[16];
    uint64_t capacity, names_capacity;
    uint32_t device, visible_gpus;
    uint64_t created_ns; /* on the monotonic clock */
    /* The collector stores `head` before a watermark or a state that speaks of the rows below it. */
    _Alignas(64) _Atomic uint64_t state;
    _Atomic uint64_t head, names_bytes, time_ns, watermark_ns, outstanding_ns, lost[LOSSES], stopped;
    /* The agent's. `tail` counts only if `not_tail` is its complement, as a write may be seen half done. */
    _Alignas(64) _Atomic uint64_t tail;
    _Atomic uint64_t not_tail, garbled, apart;
    _Alignas(64) char gpu[64];
    char model[192];
    char identity[RING_IDENTITY_BYTES]; /* NAME=value, each ended by a zero byte */
    /* `revision` is 0 if launches are not counted, and odd while the list is being written. */
    _Alignas(4096) _Atomic uint64_t revision;
    uint64_t unfinished_count;
    struct ring_operation unfinished[MOST_UNFINISHED];
    _Atomic uint64_t position; /* a struct ring_position */
};

_Static_assert(sizeof(struct row) == 80, "the reader knows this size");
_Static_assert(sizeof(struct ring_header) == RING_HEADER_BYTES, "the reader knows this size");
