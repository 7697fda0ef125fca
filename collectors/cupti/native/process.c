/* The process's state, its environment, memory and stderr, and reading text. */
#include "collector.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <strings.h>
#include <sys/syscall.h>
#include <sys/uio.h>

atomic_bool active, in_forked_child;

bool switched_on(const char *variable) {
    const char *value = getenv(variable);
    static const char *const no[] = {"", "0", "false", "no", "off"};
    for (size_t i = 0; value && i < COUNT(no); i++)
        if (!strcasecmp(value, no[i])) return false;
    return value != NULL;
}

void say(const char *format, ...) {
    char text[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* Nobody may be reading stderr, and that must not kill the job. */
    sigset_t pipe, before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    if (dprintf(STDERR_FILENO, "jitterscope: %s\n", text) < 0 && errno == EPIPE)
        sigtimedwait(&pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void sleep_ns(uint64_t ns) {
    nanosleep(&(struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)}, NULL);
}

/* Copies through the kernel, which cannot fault on memory that is not ours. Returns the bytes copied, or -1. */
ssize_t copy_checked(void *to, const void *from, size_t size) {
    struct iovec target = {to, size}, source = {(void *)from, size};
    return syscall(SYS_process_vm_readv, getpid(), &target, 1UL, &source, 1UL, 0UL);
}

/* Moves past the prefix, if the text has it. */
bool skip(const char **text, const char *prefix) {
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length)) return false;
    *text += length;
    return true;
}

/* Moves past any digits, and returns their value: -1 if there are none, or more than 18. */
int64_t read_count(const char **text) {
    size_t digits = strspn(*text, "0123456789");
    int64_t value = digits && digits <= 18 ? 0 : -1;
    for (size_t i = 0; value >= 0 && i < digits; i++) value = value * 10 + ((*text)[i] - '0');
    *text += digits;
    return value;
}
