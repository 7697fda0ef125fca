/* What the agent needs to name a process's job, run and rank. collectors/cupti/identity.py reads it. */
#include "collector.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/syscall.h>

/* An environment holds secrets, so nothing is copied but these. */
static const char *const VARIABLES[] = {
    "JITTERSCOPE_JOB",
    "JITTERSCOPE_RUN",
    "JITTERSCOPE_GROUP",
    "JITTERSCOPE_LABEL",
    "JITTERSCOPE_LAUNCH",
    "RANK",
    "WORLD_SIZE",
    "LOCAL_WORLD_SIZE",
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "PMIX_NAMESPACE",
    "PMI_RANK",
    "PMI_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_PROCID",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_RESTART_COUNT",
    "SLURM_JOB_USER",
    "SLURM_JOB_NAME",
    "PBS_JOBID",
    "LSB_JOBID",
    "POD_NAMESPACE",
    "POD_NAME",
    "JITTERSCOPE_WORKLOAD",
    "JITTERSCOPE_WORKLOAD_UID",
    "JITTERSCOPE_REPLICA",
    "JITTERSCOPE_KIND",
    "JITTERSCOPE_JOBSET",
    "JITTERSCOPE_JOBSET_UID",
    "JITTERSCOPE_JOBSET_JOBS",
    "JITTERSCOPE_JOBSET_RESTARTS",
    "LOCAL_SIZE",
    "MASTER_ADDR",
    "MASTER_PORT",
    "JOB_COMPLETION_INDEX",
    "LWS_LEADER_ADDRESS",
    "LWS_WORKER_INDEX",
    "RAY_CLUSTER_NAME",
    "KUBERNETES_SERVICE_HOST",
    "HOSTNAME",
    "CUDA_VISIBLE_DEVICES",
};

void random_bytes(uint8_t bytes[16]) {
    enum { DO_NOT_BLOCK = 1 };
    if (syscall(SYS_getrandom, bytes, 16, DO_NOT_BLOCK) == 16) return;
    uint64_t words[] = {read_clock(CLOCK_REALTIME), (uint64_t)getpid()};
    memcpy(bytes, words, 16);
}

/* Returns its length. Process 0 is this one, whose number in /proc may be another namespace's. */
static ssize_t read_process_file(int64_t pid, const char *name, char *text, size_t size) {
    char path[64];
    if (pid) snprintf(path, sizeof path, "/proc/%lld/%s", (long long)pid, name);
    else snprintf(path, sizeof path, "/proc/self/%s", name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0) close(file);
    text[length > 0 ? length : 0] = 0;
    return length;
}

/* The program's name, or for Python its script's or module's. Its other arguments may be secret too. */
static const char *program(int64_t pid, char *line, size_t size) {
    ssize_t length = read_process_file(pid, "cmdline", line, size);
    if (strncmp(basename(line), "python", 6)) return basename(line);
    bool is_value = false;
    for (char *word = line + strlen(line) + 1; word < line + length; word += strlen(word) + 1) {
        if (!is_value && *word != '-') return basename(word);
        bool short_options = *word == '-' && word[1] != '-' && word[1] != 'X' && word[1] != 'W';
        if (!strcmp(word, "-") || (short_options && strchr(word, 'c') && !strchr(word, 'm'))) break;
        if (!strncmp(word, "-c", 2)) break;
        if (!strncmp(word, "-m", 2) && word[2]) return word + 2;
        is_value = !strcmp(word, "-X") || !strcmp(word, "-W");
    }
    return basename(line);
}

/* The inference engine that a program's name belongs to, or NULL. Both engines give their workers titles. */
static const char *engine_named(const char *name) {
    static const char *const ENGINES[] = {"vllm", "sglang"};
    for (size_t i = 0; i < COUNT(ENGINES); i++) {
        size_t length = strlen(ENGINES[i]);
        if (!strncasecmp(name, ENGINES[i], length) && strchr(".:", name[length])) return ENGINES[i];
    }
    return skip(&name, "ray::RayWorkerWrapper") ? "vllm" : NULL;
}

/* Looks above this process too: a worker may not have its title yet, and the topmost is common to all workers. */
static const char *find_engine(int64_t *topmost) {
    enum { GENERATIONS = 5 };
    const char *engine = NULL;
    int64_t pid = 0;
    for (int generation = 0; generation < GENERATIONS; generation++) {
        char text[1024];
        const char *named = engine_named(program(pid, text, sizeof text));
        if (named) engine = named, *topmost = pid ? pid : getpid();
        read_process_file(pid, "status", text, sizeof text);
        const char *parent = strstr(text, "\nPPid:\t");
        if (!parent || !skip(&parent, "\nPPid:\t") || (pid = read_count(&parent)) <= 0) break;
    }
    return engine;
}

static size_t add(char *text, size_t room, const char *name, const char *value) {
    if (!value || !*value) return 0;
    size_t length = (size_t)snprintf(text, room, "%s=%.256s", name, value);
    if (length + 1 < room) return length + 1;
    memset(text, 0, room);
    return 0;
}

void identity_write(char *text, size_t size) {
    char line[1024];
    size_t at = add(text, size, "program", program(0, line, sizeof line));
    int64_t engine_pid = 0;
    const char *engine = find_engine(&engine_pid), *kind = getenv("JITTERSCOPE_KIND");
    snprintf(line, sizeof line, "%lld", (long long)engine_pid);
    at += add(text + at, size - at, "engine", engine);
    at += add(text + at, size - at, "engine_pid", engine ? line : NULL);
    if (kind && *kind && strcasecmp(kind, "training") && strcasecmp(kind, "server"))
        say("JITTERSCOPE_KIND is neither training nor server, so it is ignored");
    snprintf(line, sizeof line, "%d", (int)getppid());
    at += add(text + at, size - at, "parent", line);
    uint8_t token[16];
    random_bytes(token);
    snprintf(line, sizeof line, "%d-%02x%02x%02x", (int)getpid(), token[0], token[1], token[2]);
    at += add(text + at, size - at, "process", line);
    for (size_t i = 0; i < COUNT(VARIABLES); i++)
        at += add(text + at, size - at, VARIABLES[i], getenv(VARIABLES[i]));
}
