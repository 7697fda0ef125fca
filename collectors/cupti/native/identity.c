/* What the agent needs to name a process's job, run and rank. collectors/cupti/identity.py reads it. */
#include "collector.h"

#include <fcntl.h>
#include <sys/syscall.h>

/* An environment holds secrets, so nothing is copied but these. */
static const char *const VARIABLES[] = {
    "JITTERSCOPE_JOB",
    "JITTERSCOPE_RUN",
    "JITTERSCOPE_GROUP",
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
};

void random_bytes(uint8_t bytes[16]) {
    enum { DO_NOT_BLOCK = 1 };
    if (syscall(SYS_getrandom, bytes, 16, DO_NOT_BLOCK) == 16) return;
    uint64_t words[] = {read_clock(CLOCK_REALTIME), (uint64_t)getpid()};
    memcpy(bytes, words, 16);
}

/* The program's name, or for Python its script's or module's. Its other arguments may be secret too. */
static const char *program(char *line, size_t size) {
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, line, size - 1);
    if (file >= 0) close(file);
    if (length <= 0) return "";
    line[length] = 0;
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

static size_t add(char *text, size_t room, const char *name, const char *value) {
    if (!value || !*value) return 0;
    size_t length = (size_t)snprintf(text, room, "%s=%.256s", name, value);
    if (length + 1 < room) return length + 1;
    memset(text, 0, room);
    return 0;
}

void identity_write(char *text, size_t size) {
    char line[1024];
    size_t at = add(text, size, "program", program(line, sizeof line));
    snprintf(line, sizeof line, "%d", (int)getppid());
    at += add(text + at, size - at, "parent", line);
    uint8_t token[16];
    random_bytes(token);
    snprintf(line, sizeof line, "%d-%02x%02x%02x", (int)getpid(), token[0], token[1], token[2]);
    at += add(text + at, size - at, "process", line);
    for (size_t i = 0; i < COUNT(VARIABLES); i++)
        at += add(text + at, size - at, VARIABLES[i], getenv(VARIABLES[i]));
}
