/* The buffers that CUPTI fills, and the watermark and stall that follow from those it still holds.
 *
 * CUPTI writes a record at the launch, and keeps a buffer until all of its work has finished. So the oldest
 * held buffer bounds the watermark. Its age alone is no sign of a hang: a healthy job that always has a long
 * kernel queued keeps one buffer for minutes. Work is outstanding only while nothing comes back and nothing
 * is added. */
#include "collector.h"

#include <errno.h>
#include <sys/uio.h>

enum { SMALLEST = 16 << 10, LARGEST = 512 << 10, LONGEST_RECORD = 1024, MOST_INSPECTED = 256 };
/* If nvidia-resiliency-ext starts unnoticed and gets a buffer of ours, it offers it again as 1,000,000 bytes. */
enum { ALLOCATED = 1 << 20 };
#define LONGEST_BEAT_NS (2 * SECOND) /* more is a suspended process, and no stall */
#define UNEXPLAINED_AFTER_NS (10 * SECOND)
#define OVERDUE_NS (60 * SECOND)

struct buffer {
    struct buffer *next;
    uint8_t *data;
    size_t size;
    uint64_t since_ns;
    bool overdue;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *held, *spare;
static _Atomic uint64_t last_beat_ns, delivered;

/* A busy job's buffer comes back only when it is full: small ones for few kernels, large for many. */
static size_t next_size(void) {
    static size_t size = SMALLEST;
    static uint64_t last_ns;
    uint64_t now_ns = read_clock(CLOCK_MONOTONIC), gap_ns = now_ns - last_ns;
    last_ns = now_ns;
    if (gap_ns < SECOND / 20 && size < LARGEST) size *= 2;
    for (; gap_ns > SECOND / 2 && size > SMALLEST; gap_ns /= 2) size /= 2;
    return size;
}

void buffer_request(uint8_t **data, size_t *size, size_t *most_records) {
    *data = NULL;
    *size = *most_records = 0;
    if (in_forked_child) return;
    pthread_mutex_lock(&lock);
    struct buffer *buffer = spare;
    if (buffer) spare = buffer->next;
    pthread_mutex_unlock(&lock);
    if (!buffer && (buffer = calloc(1, sizeof *buffer))) buffer->data = calloc(1, ALLOCATED);
    if (!buffer || !buffer->data) return free(buffer); /* CUPTI counts what it then drops */
    pthread_mutex_lock(&lock);
    *buffer =
        (struct buffer){.next = held, .data = buffer->data, .size = next_size(), .since_ns = last_beat_ns};
    held = buffer;
    *data = buffer->data;
    *size = buffer->size;
    pthread_mutex_unlock(&lock);
}

void buffer_return(void *context, uint32_t stream, uint8_t *data, size_t size, size_t valid) {
    (void)context, (void)stream;
    if (in_forked_child || !data) return;
    delivered += activity_take(data, valid);
    /* For `inspect`. CUPTI is not told that it need not clear buffers itself: that would hold for those of a
     * later profiler too. */
    memset(data, 0, size);
    /* Only now that its rows are in the ring may the watermark pass it. */
    pthread_mutex_lock(&lock);
    struct buffer **link = &held;
    while (*link && (*link)->data != data) link = &(*link)->next;
    struct buffer *buffer = *link;
    if (buffer) {
        *link = buffer->next;
        buffer->next = spare;
        spare = buffer;
    }
    pthread_mutex_unlock(&lock);
}

/* Through the kernel where it allows, which cannot fault if another profiler got the buffer and freed it. */
static bool snapshot(void *copy, struct iovec buffer) {
    ssize_t copied = copy_checked(copy, buffer.iov_base, buffer.iov_len);
    if (copied >= 0 || errno == EFAULT) return copied == (ssize_t)buffer.iov_len;
    memcpy(copy, buffer.iov_base, buffer.iov_len);
    return true;
}

/* Returns a sum of the buffers' contents, 0 if they are empty. CUPTI may be writing, so it is only a hint. */
static uint64_t inspect(const struct iovec *buffers, size_t count, uint64_t now_ns, bool *unfinished) {
    static uint64_t copy[(LARGEST + LONGEST_RECORD) / 8];
    uint64_t sum = 0;
    if (count == MOST_INSPECTED) position_unknown();
    for (size_t i = count; i--;) {
        if (!snapshot(copy, buffers[i])) return position_unknown(), 1;
        for (size_t word = 0; word < buffers[i].iov_len / 8; word++) sum += copy[word];
        *unfinished |= activity_unfinished((uint8_t *)copy, buffers[i].iov_len, now_ns);
    }
    return sum;
}

struct held buffers_watch(uint64_t now_ns) {
    static uint64_t last_delivered, last_sum, stalled_ns;
    uint64_t before_ns = atomic_exchange(&last_beat_ns, now_ns), now_delivered = delivered;
    bool flowing = now_delivered != last_delivered, unfinished = false;
    last_delivered = now_delivered;
    struct iovec newest[MOST_INSPECTED];
    size_t count = 0;
    uint64_t since_ns = now_ns;
    pthread_mutex_lock(&lock);
    for (struct buffer *buffer = held; buffer; buffer = buffer->next) {
        /* A kernel that runs for the whole job must not hold back all others. Its buffer will come late. */
        if (flowing && buffer->since_ns + OVERDUE_NS < now_ns && buffer != held) buffer->overdue = true;
        if (buffer->overdue) continue;
        if (buffer->since_ns < since_ns) since_ns = buffer->since_ns;
        if (count < MOST_INSPECTED) newest[count++] = (struct iovec){buffer->data, buffer->size};
    }
    pthread_mutex_unlock(&lock);
    position_reset();
    uint64_t sum = flowing ? 0 : inspect(newest, count, now_ns, &unfinished);
    uint64_t beat_ns = now_ns < before_ns ? 0 : now_ns - before_ns;
    if (!sum || sum != last_sum) stalled_ns = 0;
    else stalled_ns += beat_ns < LONGEST_BEAT_NS ? beat_ns : LONGEST_BEAT_NS;
    last_sum = sum;
    /* Never 0 with work unfinished: in a hang, that would mark the rank to blame. */
    return (struct held){since_ns, unfinished ? (stalled_ns ? stalled_ns : 1) : 0,
                         !unfinished && stalled_ns > UNEXPLAINED_AFTER_NS, !flowing && (!count || stalled_ns)};
}
