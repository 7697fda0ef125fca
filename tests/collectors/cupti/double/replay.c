/* A CUDA program that knows nothing of the collector. It does what a script says, a command a line. */
#include "double.h"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <sys/wait.h>
#include <time.h>

enum { MOST = 1 << 17, KERNEL = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL };
static char *names[MOST];
static nvtxRangeId_t ranges[MOST];
static size_t name_count;

/* The node's wall clock, which a script can set. */
static _Atomic int64_t wall_offset_s;
int clock_gettime(clockid_t clock, struct timespec *now) {
    static int (*_Atomic real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec += wall_offset_s;
    return result;
}

/* Kernels that have ended by the time they are launched, under all the names in turn. */
static void burst(uint64_t count, bool in_ranges) {
    for (uint64_t i = 0; i < count; i++) {
        if (in_ranges) nvtxRangePushA(i % 2 ? "step" : "work");
        uint64_t now_ns = double_now();
        double_launch(&(struct work){KERNEL,
                                     0,
                                     7,
                                     0,
                                     now_ns - 1000 - i * 7919 % 5000,
                                     now_ns,
                                     {1 + i % 97, 1, 1, 128, 1, 1},
                                     names[i % name_count]});
        if (in_ranges) nvtxRangePop();
    }
}

static void *busy_thread(void *count) {
    nvtxRangePushA("left open");
    burst(*(uint64_t *)count, true);
    return NULL;
}

static void every_kind_of_range(void) {
    nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    nvtxRangePushW(L"wide");
    nvtxDomainRangePushEx(domain, &event);
    double_clock_ns += 10;
    nvtxRangePop();
    event.messageType = NVTX_MESSAGE_TYPE_ASCII;
    event.message.ascii = "started";
    nvtxRangeId_t id = nvtxDomainRangeStartEx(domain, &event);
    double_clock_ns += 10;
    nvtxDomainRangePop(domain);
    double_clock_ns += 10;
    nvtxDomainRangeEnd(domain, id);
    nvtxDomainRangeEnd(domain, id);
    nvtxMarkA("ignored");
    nvtxRangePop();
}

static void push_in(nvtxDomainHandle_t domain, const char *name) {
    nvtxDomainRangePushEx(
        domain, &(nvtxEventAttributes_t){.version = NVTX_VERSION,
                                         .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                         .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                         .message.registered = nvtxDomainRegisterStringA(domain, name)});
}

/* The calls that NCCL 2.25 and later make around ncclCommInitRank, in its src/include/nvtx.h. */
static void make_communicator(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    uint64_t hash = 1, schema = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START;
    push_in(domain, "ncclCommInitRank");
    nvtxPayloadSchemaRegister(domain, &(nvtxPayloadSchemaAttr_t){.schemaId = schema});
    nvtxRangePushPayload(domain, &(nvtxPayloadData_t){schema, sizeof hash, &hash}, 1);
    nvtxRangePopPayload(domain, &(nvtxPayloadData_t){schema, sizeof hash, &hash}, 1);
    double_clock_ns += 10;
    nvtxRangePopPayload(domain, &(nvtxPayloadData_t){schema, sizeof hash, &hash}, 1);
}

/* As XLA does, it annotates only if it is given a handle. */
static void range_in_domain(char *text) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA(strsep(&text, " "));
    if (!domain) return (void)fprintf(stderr, "no annotation built\n");
    push_in(domain, text);
    nvtxDomainRangePop(domain);
}

/* Loads one of the other doubles, and calls a function of it with the rest of the line. */
static void call_library(char *text) {
    void *library = dlopen(strsep(&text, " "), RTLD_LAZY);
    RULE(library, dlerror());
    if (!text) return;
    void (*function)(char *) = dlsym(library, strsep(&text, " "));
    RULE(function, dlerror());
    function(text);
}

static void fork_child(bool stays) {
    pid_t child = fork();
    if (!child) {
        nvtxRangePushA("in the child");
        nvtxRangePop();
        if (stays) _exit(getchar() == EOF ? 0 : 1);
        exit(0);
    }
    int status = 0;
    RULE(stays || (waitpid(child, &status, 0) == child && !status), "a child must exit cleanly");
}

static void other_request(uint8_t **data, size_t *size, size_t *most) {
    *data = calloc(1, *size = 4096), *most = 0;
}

/* Given a buffer of ours, an older kineto frees it and a newer one leaves it alone. */
static atomic_bool other_keeps;
static void other_complete(CUcontext context, uint32_t stream, uint8_t *data, size_t size, size_t valid) {
    if (!other_keeps) free(data);
}

/* With an address that was looked up before CUDA started, which no later redirection changes. */
static __typeof__(cuptiActivityRegisterCallbacks) *register_callbacks;
static void look_up(void) {
    register_callbacks =
        dlsym(dlopen(getenv("JITTERSCOPE_CUPTI"), RTLD_NOW), "cuptiActivityRegisterCallbacks");
}

static void take_over(bool keeps) {
    other_keeps = keeps;
    register_callbacks(other_request, other_complete);
}

static void obey(const char *command, char *text) {
    uint64_t n[12];
    char *rest = text;
    for (int i = 0; i < 12; i++) n[i] = strtoull(rest, &rest, 10);
#define IS(word) !strcmp(command, word)
    if (IS("work"))
        double_launch(&(struct work){
            n[0], n[1], n[2], 0, n[3], n[4], {n[6], n[7], n[8], n[9], n[10], n[11]}, names[n[5]]});
    else if (IS("at")) double_clock_ns = n[0];
    else if (IS("init")) cuInit(0);
    else if (IS("name")) names[name_count++] = strdup(text);
    else if (IS("unreadable")) names[name_count++] = (char *)8;
    else if (IS("rename")) {
        if (double_callback_ns /* after the callbacks so far */) strcpy(names[0], text);
    } else if (IS("push")) nvtxRangePushA(text);
    else if (IS("pop")) nvtxRangePop();
    else if (IS("start")) ranges[n[0] % MOST] = nvtxRangeStartA(names[n[1]]);
    else if (IS("end")) nvtxRangeEnd(ranges[n[0] % MOST]);
    else if (IS("ranges")) every_kind_of_range();
    else if (IS("allocate")) double_allocate(n[0]);
    else if (IS("burst")) burst(n[0], false);
    else if (IS("threads")) {
        pthread_t threads[4];
        nvtxMarkA("NVTX's own first call is not free of races");
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, busy_thread, n);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    } else if (IS("sleep")) usleep(n[0] * 1000);
    else if (IS("correlation")) double_correlation = n[0];
    else if (IS("drop")) double_dropped += n[0];
    else if (IS("block")) double_flush_blocks = n[0];
    else if (IS("wall")) wall_offset_s = (int64_t)n[0];
    else if (IS("communicator")) make_communicator();
    else if (IS("domain")) range_in_domain(text);
    else if (IS("call")) call_library(text);
    else if (IS("lookup")) look_up();
    else if (IS("takeover")) take_over(n[0]);
    else if (IS("fork")) fork_child(n[0]);
    else if (IS("exit")) exit(n[0]);
    else if (IS("die")) _exit(n[0]);
    else if (IS("report")) printf("%lu\n", double_callback_ns), fflush(stdout);
    else RULE(false, command);
}

int main(void) {
    static char line[1 << 17];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = 0;
        char *text = line, *command = strsep(&text, " ");
        obey(command, text ? text : "");
    }
    return 0;
}
