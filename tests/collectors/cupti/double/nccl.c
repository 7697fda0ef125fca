/* Stands in for NCCL 2.28 and later: it loads a profiler plugin as src/plugin/profiler.cc does, and reports events in
 * the order of src/enqueue.cc. No package has NCCL's profiler headers, so the layout is declared here a second time,
 * by offset, from src/include/plugin/profiler/profiler_v5.h.
 *
 * `create SLOT HASH SIZE RANK DEVICE` and `destroy SLOT` manage a communicator.
 * `group SLOT HOW START END OPERATION...` is one ncclGroupEnd. An operation is FUNCTION,COUNT,TYPE,PEER, and `|` begins
 * another kernel. HOW is `inline`; `early` or `late` if a host callback reports the tasks before or after the launch;
 * `captured` into a graph; or `failed` if the launch gives no kernel.
 * `race COUNT` has two threads launch on communicators 0 and 1 at once. */
#include "double.h"

#include <dlfcn.h>

enum {
    GROUP = 1,
    COLL = 2,
    P2P = 4,
    PROXY_OP = 8,
    KERNEL_CH = 64,
    GROUP_API = 256,
    COLL_API = 512,
    P2P_API = 1024
};
enum { KERNEL_LAUNCH = 2048, MOST = 256 };

struct event {
    _Alignas(8) uint8_t bytes[112];
};
#define SET(event, offset, Type, value) memcpy((event).bytes + offset, &(Type){value}, sizeof(Type))

static const struct {
    const char *name;
    int (*init)(void **, uint64_t, int *, const char *, int, int, int, void *);
    int (*start)(void *, void **, struct event *);
    int (*stop)(void *);
    int (*state)(void *, int, void *);
    int (*finalize)(void *);
} *plugin;
static int mask;
static struct communicator {
    void *context;
    int rank, device;
} communicators[MOST];

struct task {
    char *function, *type;
    size_t count;
    int peer;
    void *api_handle, *handle;
};

struct plan {
    struct communicator *communicator;
    struct task *first, *end;
};

static bool is_p2p(const struct task *task) {
    return !strcmp(task->function, "Send") || !strcmp(task->function, "Recv");
}

static void *start(const struct communicator *communicator, int type, void *parent, struct event event) {
    void *handle = NULL;
    SET(event, 0, uint64_t, type), SET(event, 8, void *, parent), SET(event, 16, int, communicator->rank);
    if (mask & type) RULE(!plugin->start(communicator->context, &handle, &event), "an event must not fail");
    return handle;
}

static void stop(void *handle) {
    if (handle) RULE(!plugin->stop(handle), "an event must not fail");
}

void create(char *text) {
    uint64_t n[5];
    for (int i = 0; i < 5; i++) n[i] = strtoull(text, &text, 0);
    void *library = dlopen(getenv("NCCL_PROFILER_PLUGIN") ?: "libnccl-profiler.so", RTLD_NOW | RTLD_LOCAL);
    if (!plugin && library && (plugin = dlsym(library, "ncclProfiler_v5")))
        fprintf(stderr, "plugin %s\n", plugin->name);
    communicators[n[0]] = (struct communicator){.rank = n[3], .device = n[4]};
    if (plugin)
        RULE(!plugin->init(&communicators[n[0]].context, n[1], &mask, NULL, 1, n[2], n[3], NULL),
             "init failed");
    RULE(!(mask & (KERNEL_CH | PROXY_OP)), "these events slow NCCL");
}

void destroy(char *text) {
    if (plugin && communicators[atoi(text)].context) plugin->finalize(communicators[atoi(text)].context);
}

static void *report_tasks(void *data) {
    const struct plan *plan = data;
    void *group = start(plan->communicator, GROUP, NULL, (struct event){0});
    for (struct task *task = plan->first; task < plan->end; task++) {
        struct event event = {0};
        if (is_p2p(task)) {
            SET(event, 24, char *, task->function), SET(event, 40, char *, task->type);
            SET(event, 48, size_t, task->count), SET(event, 56, int, task->peer),
                SET(event, 64, void *, group);
        } else {
            SET(event, 32, char *, task->function), SET(event, 56, size_t, task->count);
            SET(event, 72, char *, task->type), SET(event, 104, void *, group);
        }
        task->handle = start(plan->communicator, is_p2p(task) ? P2P : COLL, task->api_handle, event);
    }
    for (struct task *task = plan->first; task < plan->end; task++) stop(task->handle);
    stop(group);
    return NULL;
}

static void *host_callback(void *plan) {
    double_in_buffer_callback = true; /* it must not call CUDA either */
    return report_tasks(plan);
}

static void in_host_callbacks(struct plan *plans, size_t count) {
    for (size_t i = 0; i < count; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, host_callback, &plans[i]);
        pthread_join(thread, NULL);
    }
}

void group(char *text) {
    struct communicator *communicator = &communicators[atoi(strsep(&text, " "))];
    const char *how = strsep(&text, " ");
    uint64_t start_ns = strtoull(strsep(&text, " "), NULL, 10),
             end_ns = strtoull(strsep(&text, " "), NULL, 10);
#define HOW(word) !strcmp(how, word)
    struct event captured = {0};
    SET(captured, 24, bool, HOW("captured"));
    void *api = start(communicator, GROUP_API, NULL, captured);
    if (api) plugin->state(api, 23, NULL);
    struct task tasks[MOST], *task = tasks;
    struct plan plans[MOST] = {{communicator, tasks, tasks}};
    size_t count = 1;
    for (char *word; (word = strsep(&text, " "));) {
        if (*word == '|') {
            plans[count++] = (struct plan){communicator, task, task};
            continue;
        }
        task->function = strsep(&word, ",");
        task->count = atol(strsep(&word, ","));
        task->type = strsep(&word, ",");
        task->peer = word ? atoi(word) : 0;
        stop(task->api_handle =
                 start(communicator, is_p2p(task) ? P2P_API : COLL_API, api, (struct event){0}));
        plans[count - 1].end = ++task;
    }
    double_current_device = communicator->device;
    if (HOW("early")) in_host_callbacks(plans, count);
    for (size_t i = 0; i < count; i++) {
        void *launch = start(communicator, KERNEL_LAUNCH, api, (struct event){0});
        const char *name = is_p2p(plans[i].first) ? "ncclDevKernel_SendRecv" : "ncclDevKernel_Generic";
        struct work work = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                            communicator->device,
                            20,
                            0,
                            start_ns + i,
                            end_ns,
                            {2, 1, 1, 512, 1, 1},
                            name};
        double_launch_ex(HOW("captured") || HOW("failed") ? NULL : &work);
        stop(launch);
        if (HOW("inline") || HOW("failed")) report_tasks(&plans[i]);
    }
    stop(api);
    if (HOW("late") || HOW("captured")) in_host_callbacks(plans, count);
}

static _Atomic long race_count;

static void *racer(void *slot) {
    for (long i = 0; i < race_count; i++) {
        char text[128];
        uint64_t now_ns = double_now();
        snprintf(text, sizeof text, "%ld inline %lu %lu AllReduce,%ld,ncclInt8", (long)slot, now_ns, now_ns,
                 i + 1);
        group(text);
        double_launch_ex(&(struct work){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                        communicators[(long)slot].device,
                                        7,
                                        0,
                                        now_ns,
                                        now_ns,
                                        {1, 1, 1, 32, 1, 1},
                                        "gemm"});
    }
    return NULL;
}

void race(char *text) {
    pthread_t threads[2];
    race_count = atol(text);
    for (long slot = 0; slot < 2; slot++) pthread_create(&threads[slot], NULL, racer, (void *)slot);
    for (long slot = 0; slot < 2; slot++) pthread_join(threads[slot], NULL);
}

#ifdef OTHER_PLUGIN
/* Built this way it is someone else's plugin, which asks for no events. */
static int other_init(void **context, uint64_t hash, int *events, const char *name, int a, int b, int c,
                      void *log) {
    return 0;
}
const __typeof__(*plugin) ncclProfiler_v5 = {"other", other_init};
#endif
