/* Names this library as NCCL's profiler plugin, if JITTERSCOPE_NCCL asks for it and NCCL would load no other.
 *
 * NCCL takes one plugin: the one in NCCL_PROFILER_PLUGIN, which may be set in a configuration file; else
 * libnccl-profiler.so; else one inside its network plugin. Files are only read, as loading one would run its code. */
#include "collector.h"

#include <dlfcn.h>
#include <limits.h>

static const char VARIABLE[] = "NCCL_PROFILER_PLUGIN";

/* Calls `found` on each part of a file that ends in `separator`, until that returns true. */
static bool any_part(const char *path, int separator, bool (*found)(const char *, void *), void *data) {
    FILE *file = fopen(path, "re");
    char *part = NULL;
    size_t room = 0;
    bool result = false;
    while (file && !result && getdelim(&part, &room, separator, file) > 0) result = found(part, data);
    free(part);
    if (file) fclose(file);
    return result;
}

struct setting {
    const char *name;
    char value[PATH_MAX];
};

static bool sets(const char *line, void *data) {
    struct setting *setting = data;
    if (!skip(&line, setting->name) || !skip(&line, "=")) return false;
    snprintf(setting->value, sizeof setting->value, "%.*s", (int)strcspn(line, "\n"), line);
    return true;
}

/* In the order in which NCCL looks. */
static bool find_setting(struct setting *setting) {
    const char *value = getenv(setting->name), *named = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    if (value) return snprintf(setting->value, sizeof setting->value, "%s", value), true;
    char own[PATH_MAX];
    snprintf(own, sizeof own, "%s/.nccl.conf", home ? home : "");
    return any_part(named && *named ? named : own, '\n', sets, setting) ||
           any_part("/etc/nccl.conf", '\n', sets, setting);
}

static bool names_a_profiler(const char *text, void *unused) {
    return (void)unused, strstr(text, "ncclProfiler_v");
}
static bool has_profiler(const char *path) { return any_part(path, 0, names_a_profiler, NULL); }

static bool cached_with_profiler(const char *path, void *name) {
    return *path == '/' && !strcmp(basename(path), name) && has_profiler(path);
}

/* Whether any file that dlopen might find under this name, when NCCL calls it, has a profiler plugin. */
static bool finds_profiler(const char *name) {
    if (strchr(name, '/')) return has_profiler(name);
    char path[PATH_MAX];
    void *caller =
        find_loaded("libnccl", path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size, *folders = NULL;
    if (caller && !dlinfo(caller, RTLD_DI_SERINFOSIZE, &size) &&
        (folders = malloc(size.dls_size + sizeof size)))
        *folders = size;
    bool found = false, listed = folders && !dlinfo(caller, RTLD_DI_SERINFO, folders);
    const Dl_serpath *folder = listed ? folders->dls_serpath : NULL;
    for (unsigned i = 0; listed && !found && i < folders->dls_cnt; i++) {
        snprintf(path, sizeof path, "%s/%s", folder[i].dls_name, name);
        found = has_profiler(path);
    }
    free(folders);
    if (caller) dlclose(caller);
    return found || any_part("/etc/ld.so.cache", 0, cached_with_profiler, (void *)name);
}

static const char *other_plugin(struct setting *chosen) {
    if (find_setting(chosen)) return chosen->value;
    if (finds_profiler("libnccl-profiler.so")) return "libnccl-profiler.so";
    struct setting network = {.name = "NCCL_NET_PLUGIN"};
    if (!find_setting(&network) || !*network.value) strcpy(network.value, "libnccl-net.so");
    char *list = network.value, expanded[PATH_MAX + 32];
    for (const char *name; (name = strsep(&list, ","));) {
        snprintf(expanded, sizeof expanded, "libnccl-net-%s.so", name);
        if (finds_profiler(name) || finds_profiler(expanded)) return "the one in its network plugin";
    }
    return NULL;
}

/* setenv may free the list while one of the job's threads reads it, so the old list is left in place. */
static bool add_to_environment(const char *name, const char *value) {
    size_t count = 0;
    char **old = environ;
    while (old && old[count]) count++;
    char **list = calloc(count + 2, sizeof *list);
    if (!list || asprintf(&list[count], "%s=%s", name, value) < 0) return free(list), false;
    if (count) memcpy(list, old, count * sizeof *list);
    __atomic_store_n(&environ, list, __ATOMIC_RELEASE);
    return true;
}

bool nccl_plugin_chosen(void) {
    Dl_info self;
    if (!dladdr(VARIABLE, &self)) return false;
    const char *named = getenv(VARIABLE); /* by the user, or by the collector in a parent process */
    if (named && !strcmp(basename(named), basename(self.dli_fname))) return true;
    if (!switched_on("JITTERSCOPE_NCCL")) return false;
    struct setting chosen = {.name = VARIABLE};
    const char *other = other_plugin(&chosen);
    if (other)
        say("not labelling NCCL's kernels: NCCL takes one profiler plugin, and is set to use %.300s", other);
    return !other && add_to_environment(VARIABLE, self.dli_fname);
}
