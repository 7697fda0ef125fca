/* The functions that the library's files share. A file calls only those that are listed above it.
 *
 * The job's own threads take only locks that are held for a few instructions, and never wait for a file or for
 * the agent. They wait for a flush only at exit and when they start another profiler, for at most PATIENCE_NS. */
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "abi.h"
#include "glibc.h"
#include "ring.h"

#define EXPORTED __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SECOND UINT64_C(1000000000)
#define PATIENCE_NS (5 * SECOND)
#pragma GCC visibility push(hidden)

/* process.c */
extern atomic_bool active; /* true only while tracing, and never in a forked child */
extern atomic_bool in_forked_child;
bool switched_on(const char *variable);
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
uint64_t read_clock(clockid_t clock);
void sleep_ns(uint64_t ns);
ssize_t copy_checked(void *to, const void *from, size_t size);
bool skip(const char **text, const char *prefix);
int64_t read_count(const char **text);

/* intercept.c */
bool intercept_cupti(void *library, void (*before_call)(void));
bool find_loaded(const char *prefix, char *path);

/* nvidia.c */
extern struct js_cupti cupti;
extern void *cupti_library;
void driver_bind(void);
enum stop cupti_subscribe(void **subscriber, js_on_call *callback);
const char *cupti_error(int result);
uint32_t driver_device_count(void);
int driver_current_device(void);
uint64_t driver_devices_in_use(void);
void driver_describe(uint32_t device, char *gpu, size_t gpu_size, char *model, size_t model_size);

/* clock.c */
void clock_prepare(void);
void clock_attach(void);
void clock_detach(void);
uint64_t clock_now(void);
bool clock_replaced(void);
bool times_plausible(uint64_t start_ns, uint64_t end_ns, uint64_t now_ns);

/* identity.c */
void identity_write(char *text, size_t size);
void random_bytes(uint8_t bytes[16]);

/* names.c: name 0 stands for any that found no room. */
bool names_open(size_t capacity);
uint16_t name_of(const char *text);
uint16_t name_of_range(const char *text);
uint16_t name_of_communicator(const char *text);
uint16_t name_of_kernel(const char *text, uint32_t buffer);
const char *names_text(size_t *bytes);

/* ring.c: those after rings_lock need it, and rings_unlock shows the rows to the agent. */
struct heartbeat {
    uint64_t now_ns, watermark_ns, outstanding_ns;
    enum stop stopped;
};
bool rings_prepare(void);
void rings_describe(void);
void rings_lose(enum loss why, uint64_t records);
void rings_lock(void);
void rings_unlock(void);
uint64_t rings_devices(void);
void ring_open(uint32_t device);
void ring_put(uint32_t device, struct row *row);
void ring_put_unfinished(uint32_t device, const struct ring_operation *operations, size_t count);
void ring_put_position(uint32_t device, struct ring_position position);
void rings_put(struct row *row);
void rings_beat(struct heartbeat beat);
void rings_close(void);

/* engine_marks.c */
struct declared_work {
    int64_t tokens, context, prefill; /* each -1 if unknown */
};
#define UNDECLARED ((struct declared_work){-1, -1, -1})
bool engine_mark(const char *range, struct declared_work *work);

/* steps.c */
enum mark { NO_MARK, STEP_BEGUN, MARK_IGNORED };
void step_probed(uint32_t correlation);
enum mark step_begin_if_named(const char *range);
void step_end(void);
int32_t step_now(void);
void step_lookup(uint32_t correlation, struct row *row);

/* ranges.c: a range's handle is 0 if it is not kept. One that is not `recorded` can only mark a step. */
bool ranges_prepare(void);
uint64_t range_start(const char *text, bool recorded);
void range_end(uint64_t handle);
int range_push(const void *domain, const char *text, bool recorded);
int range_pop(const void *domain);
uint16_t range_innermost(void);
void ranges_drain(uint64_t now_ns);

/* nccl_choice.c */
bool nccl_plugin_chosen(void);

/* nccl.c */
bool nccl_prepare(void);
void nccl_launching(uint32_t correlation);
void nccl_label(uint32_t correlation, struct row *row);
void nccl_finished(uint32_t correlation);
void nccl_publish(uint64_t watermark_ns);

/* launches.c */
js_on_call on_driver_call;
void launches_enable(void *subscriber);
void launch_lookup(uint32_t correlation, struct row *row);

/* position.c */
struct held_work {
    uint64_t start_ns, end_ns;
    uint32_t device, stream, correlation;
    bool is_kernel;
    const char *name; /* not safe to follow */
};
void position_delivered(uint32_t device, const struct row *row);
void position_reset(void);
void position_see(struct held_work work, uint64_t now_ns);
void position_end_buffer(void);
void position_unknown(void);
void position_publish(bool settled);

/* activity.c */
size_t activity_take(uint8_t *buffer, size_t valid);
bool activity_unfinished(uint8_t *buffer, size_t size, uint64_t now_ns);
bool activity_times_stay_bad(uint64_t now_ns);

/* buffers.c */
struct held {
    uint64_t since_ns;       /* every record yet to come was launched after this */
    uint64_t outstanding_ns; /* for how long there has been unfinished work and no progress */
    bool unexplained;        /* a buffer has long not come back, though its records look finished */
    bool settled;            /* nothing came back or changed since the last look */
};
js_on_request buffer_request;
js_on_return buffer_return;
struct held buffers_watch(uint64_t now_ns);

/* tracing.c */
void tracing_start(void);
void tracing_flush(uint32_t flags);
void tracing_check_clock(void);
enum stop tracing_stopped(void);

/* nvtx.c and inject.c have only functions that NVTX and the driver call. */

#pragma GCC visibility pop
