/* The entry point that the CUDA driver calls in cuInit, the library's two threads, and its exit handler. */
#include "collector.h"

#include <errno.h>
#include <signal.h>

#define PERIOD_NS (SECOND / 10)
/* GPU times are fitted to the host's clock, so a kernel may seem to start a little before its launch. */
#define WATERMARK_SLACK_NS SECOND

static atomic_bool started, exiting, closed, buffers_unexplained;
static uint64_t stopped_ns; /* the time of the first heartbeat after tracing stopped */
static pid_t owner;

/* Sleeps in slices, so that the job's exit does not wait for a whole period. Returns false at exit. */
static bool wait_a_period(void) {
    for (int slice = 0; (slice < 4 || !started) && !exiting; slice++) sleep_ns(PERIOD_NS / 4);
    return !exiting;
}

static struct heartbeat tracing_heartbeat(uint64_t now_ns, bool *settled) {
    static bool said;
    struct held held = buffers_watch(now_ns);
    *settled = held.settled;
    if ((buffers_unexplained = held.unexplained) && !said) {
        say("CUPTI holds records that look finished, and does not return them; "
            "this process is not judged until it does");
        said = true;
    }
    return (struct heartbeat){
        .now_ns = now_ns,
        .watermark_ns = held.since_ns > WATERMARK_SLACK_NS ? held.since_ns - WATERMARK_SLACK_NS : 0,
        .outstanding_ns = held.outstanding_ns,
        .stopped = held.unexplained ? STOPPED_BUFFERS_HELD : TRACING};
}

/* A thread of its own, because a flush may block behind a stuck GPU just when heartbeats matter most. */
static void *send_heartbeats(void *unused) {
    while (wait_a_period()) {
        uint64_t now_ns = clock_now();
        tracing_check_clock();
        enum stop stopped = tracing_stopped();
        if (stopped) now_ns = clock_now();
        bool was_tracing = !stopped_ns, settled = false;
        if (stopped && was_tracing) stopped_ns = now_ns;
        /* The watermark stays where tracing stopped: the time after that is unknown, and not idle. */
        struct heartbeat beat =
            stopped ? (struct heartbeat){now_ns, stopped_ns, 0, stopped} : tracing_heartbeat(now_ns, &settled);
        rings_lock();
        if (was_tracing) ranges_drain(now_ns);
        if (!stopped) nccl_publish(beat.watermark_ns);
        position_publish(settled);
        rings_beat(beat);
        rings_unlock();
    }
    return unused;
}

/* With no records to say which GPUs the process uses, the driver is asked. Returns whether all seem known. */
static bool open_rings_without_records(void) {
    uint64_t in_use = driver_devices_in_use();
    rings_lock();
    uint64_t before = rings_devices();
    for (uint32_t device = 0; device < MOST_DEVICES; device++)
        if (in_use >> device & 1) ring_open(device);
    bool settled = before && before == rings_devices();
    rings_unlock();
    return settled;
}

static void *flush_periodically(void *heartbeat_thread) {
    bool settled = false;
    for (unsigned period = 0; wait_a_period(); period++) {
        tracing_flush(0);
        if (tracing_stopped() && !settled && period % 10 == 0) settled = open_rings_without_records();
        rings_describe();
    }
    pthread_join(*(pthread_t *)heartbeat_thread, NULL);
    tracing_check_clock();
    /* If a profiler that we did not notice has replaced the buffer callbacks, they may already be gone. */
    if (!buffers_unexplained) tracing_flush(JS_FLUSH_FORCED);
    enum stop stopped = tracing_stopped();
    if (stopped && !settled) open_rings_without_records();
    rings_describe();
    uint64_t now_ns = clock_now();
    rings_lock();
    if (!stopped_ns) ranges_drain(now_ns);
    if (stopped) rings_beat((struct heartbeat){.now_ns = now_ns, .stopped = stopped});
    rings_close();
    rings_unlock();
    closed = true;
    return NULL;
}

static void at_exit(void) {
    if (getpid() != owner) return;
    active = false;
    exiting = true;
    uint64_t deadline_ns = read_clock(CLOCK_MONOTONIC) + PATIENCE_NS;
    while (!closed && read_clock(CLOCK_MONOTONIC) < deadline_ns) sleep_ns(SECOND / 1000);
}

/* A child has none of our threads, no rings, and locks in any state. CUDA cannot be used in it. */
static void in_child(void) {
    active = false;
    in_forked_child = true;
}

static bool start_threads(void) {
    static pthread_t heartbeat_thread, flush_thread;
    sigset_t all, before; /* the job's signals are for the job's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool running = !pthread_create(&heartbeat_thread, NULL, send_heartbeats, NULL) &&
                   !pthread_create(&flush_thread, NULL, flush_periodically, &heartbeat_thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (running) pthread_detach(flush_thread);
    exiting = !running;
    return running;
}

static void start(void) {
    if (switched_on("JITTERSCOPE_DISABLE") || !rings_prepare() || !ranges_prepare()) return;
    if (!start_threads()) return say("not collecting: the process may start no more threads");
    owner = getpid();
    pthread_atfork(NULL, NULL, in_child);
    driver_bind();
    clock_prepare();
    tracing_start();
    started = true;
    atexit(at_exit); /* last, so that it runs before CUPTI's own handlers */
}

/* Always reports success: a job must run whether or not it can be watched. */
EXPORTED int InitializeInjection(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved = errno;
    pthread_once(&once, start);
    errno = saved;
    return 1;
}
