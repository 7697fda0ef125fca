/* Where each GPU stands: the kernel that it runs, the last that it finished, and their step.
 *
 * In a hang both lie in a buffer that CUPTI keeps. NVIDIA does not say when a record there gets its times, so one
 * without them may have finished. It is taken for unfinished only if it is the only one, or once CUPTI has been seen
 * to time part of a buffer that it keeps. Any record of a form that is not expected makes everything unknown. */
#include "collector.h"

#include <ctype.h>

enum { SMALLEST_PAGE = 4096, LONGEST_NAME = 16384 };

/* The last kernel that came back, for each GPU; under rings_lock. */
static struct {
    uint64_t end_ns;
    int32_t step;
    uint16_t name;
} delivered[MOST_DEVICES];

/* The rest is the heartbeat thread's. A correlation of 0 means that there is no such work. */
static struct {
    struct {
        struct held_work first_unfinished, first_begun, last_finished;
    } devices[MOST_DEVICES];
    size_t unfinished;
    bool unexpected, partly_timed, buffer_has_timed, buffer_has_untimed;
} seen;
static bool times_kept_buffers;

void position_delivered(uint32_t device, const struct row *row) {
    if (device < MOST_DEVICES && row->start_ns && row->end_ns >= delivered[device].end_ns)
        delivered[device] = (__typeof__(*delivered)){row->end_ns, row->step, row->name};
}

void position_reset(void) { memset(&seen, 0, sizeof seen); }
void position_unknown(void) { seen.unexpected = true; }

void position_end_buffer(void) {
    seen.partly_timed |= seen.buffer_has_timed && seen.buffer_has_untimed;
    seen.unexpected |= !seen.buffer_has_timed && !seen.buffer_has_untimed;
    seen.buffer_has_timed = seen.buffer_has_untimed = false;
}

static bool unset(uint64_t time_ns) { return !time_ns || time_ns == UINT64_MAX; }
static bool before(uint32_t correlation, uint32_t other) { return (int32_t)(correlation - other) < 0; }

/* Oldest first, as the kernels of one graph have the same correlation number. */
void position_see(struct held_work work, uint64_t now_ns) {
    if (work.device >= MOST_DEVICES || !work.correlation) return position_unknown();
    __typeof__(*seen.devices) *gpu = &seen.devices[work.device];
    struct held_work *first = &gpu->first_unfinished;
    if (work.start_ns < work.end_ns && times_plausible(work.start_ns, work.end_ns, now_ns)) {
        seen.buffer_has_timed = true;
        if (work.is_kernel && work.end_ns >= gpu->last_finished.end_ns) gpu->last_finished = work;
        /* A stream runs in order, so that one has finished too, and CUPTI has lost its times. */
        if (first->correlation && first->stream == work.stream && before(first->correlation, work.correlation))
            position_unknown();
        return;
    }
    bool begun = times_plausible(work.start_ns, work.start_ns, now_ns);
    if (!unset(work.end_ns) || !(begun || unset(work.start_ns))) return position_unknown();
    seen.unfinished++;
    seen.buffer_has_untimed = true;
    seen.buffer_has_timed |= begun;
    if (!first->correlation || before(work.correlation, first->correlation)) *first = work;
    if (begun && (!gpu->first_begun.correlation || work.start_ns < gpu->first_begun.start_ns))
        gpu->first_begun = work;
}

/* The address is from a buffer that we do not own, so only the kernel may follow it. Returns 0 if it is no name. */
static uint16_t name_at(const char *address) {
    static char text[LONGEST_NAME + 1];
    size_t length = 0;
    while (length < LONGEST_NAME) {
        size_t size = SMALLEST_PAGE - ((uintptr_t)address + length) % SMALLEST_PAGE;
        if (size > LONGEST_NAME - length) size = LONGEST_NAME - length;
        if (copy_checked(text + length, (void *)((uintptr_t)address + length), size) != (ssize_t)size) return 0;
        for (size_t end = length + size; length < end; length++) {
            if (!text[length]) return length ? name_of(text) : 0;
            if (!isascii(text[length]) || iscntrl(text[length])) return 0;
        }
    }
    return name_of(text);
}

static int32_t step_of(uint32_t correlation) {
    struct row row;
    step_lookup(correlation, &row);
    return row.step;
}

static struct ring_position position_of(uint32_t device) {
    const __typeof__(*seen.devices) *gpu = &seen.devices[device];
    uint16_t last = delivered[device].name;
    int32_t step = delivered[device].step;
    if (gpu->last_finished.end_ns > delivered[device].end_ns) {
        last = name_at(gpu->last_finished.name);
        step = step_of(gpu->last_finished.correlation);
    }
    /* Behind a copy that has not finished, a kernel may not have begun. */
    const struct held_work *work = gpu->first_begun.correlation ? &gpu->first_begun : &gpu->first_unfinished;
    uint16_t running = work->is_kernel ? name_at(work->name) : 0;
    if (running) step = step_of(work->correlation);
    return (struct ring_position){running, last, running || last ? (uint32_t)step + 1 : 0};
}

/* `settled` says that what was seen is no torn copy, and is still so. Needs rings_lock. */
void position_publish(bool settled) {
    settled &= !seen.unexpected;
    times_kept_buffers |= settled && seen.partly_timed;
    bool known = settled && (seen.unfinished <= 1 || times_kept_buffers);
    for (uint32_t device = 0; device < MOST_DEVICES; device++)
        if (rings_devices() >> device & 1)
            ring_put_position(device, known ? position_of(device) : (struct ring_position){0});
}
