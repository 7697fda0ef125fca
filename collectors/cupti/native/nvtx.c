/* NVTX calls us directly, by NVTX_INJECTION64_PATH. Through CUPTI's markers we would learn of a range only
 * afterwards, too late to tell which launches it held. Functions that we leave unset do nothing. */
#include "collector.h"

#include <wchar.h>

enum { LONGEST = 513 };
/* The low bits of a domain's handle. The default domain's handle is NULL. */
enum { NAMED = 1, ONLY_STEPS = 2 };

static bool recorded(const void *domain) { return !((uintptr_t)domain & ONLY_STEPS); }

static const char *narrow(const wchar_t *wide, char text[LONGEST]) {
    size_t length = 0;
    for (; wide && wide[length] && length < LONGEST - 1; length++)
        text[length] = (uint32_t)wide[length] < 128 ? (char)wide[length] : '?';
    text[length] = 0;
    return text;
}

#define NARROW(wide) narrow(wide, (char[LONGEST]){0})
#define OR_EMPTY(text) ((text) ? (text) : "")

static const char *text_of(const struct js_nvtx_event *event, char scratch[LONGEST]) {
    if (!event || event->size < sizeof *event || !event->text) return "";
    if (event->text_type == JS_TEXT_WIDE) return narrow(event->text, scratch);
    return event->text_type == JS_TEXT_ASCII || event->text_type == JS_TEXT_REGISTERED ? event->text : "";
}

static int domain_push(const void *domain, const struct js_nvtx_event *event) {
    char scratch[LONGEST];
    return range_push(domain, text_of(event, scratch), recorded(domain));
}

static uint64_t domain_start(const void *domain, const struct js_nvtx_event *event) {
    char scratch[LONGEST];
    return range_start(text_of(event, scratch), recorded(domain));
}

static int push_ex(const struct js_nvtx_event *event) { return domain_push(NULL, event); }
static int push_a(const char *text) { return range_push(NULL, OR_EMPTY(text), true); }
static int push_w(const wchar_t *text) { return push_a(NARROW(text)); }
static int pop(void) { return range_pop(NULL); }
static uint64_t start_a(const char *text) { return range_start(OR_EMPTY(text), true); }
static uint64_t start_w(const wchar_t *text) { return start_a(NARROW(text)); }
static uint64_t start_ex(const struct js_nvtx_event *event) { return domain_start(NULL, event); }
static void domain_end(const void *domain, uint64_t handle) { (void)domain, range_end(handle); }

/* A registered string's handle is a copy of it. NVTX has no call to give one up. */
static const void *register_a(const void *domain, const char *text) {
    return (void)domain, strndup(OR_EMPTY(text), LONGEST);
}
static const void *register_w(const void *domain, const wchar_t *text) {
    return register_a(domain, NARROW(text));
}

static bool asked_for(const char *domain) {
    for (const char *list = getenv("JITTERSCOPE_NVTX_DOMAINS"); list && *list; skip(&list, ",")) {
        if (skip(&list, domain) && (!*list || *list == ',')) return true;
        list += strcspn(list, ",");
    }
    return false;
}

/* Of a library's own domain we need only step marks. XLA, whose domain is TSL, builds an annotation for every
 * operation unless its handle is NULL. A handle is only ever compared, so a hash of the name will do. */
static const void *domain_create_a(const char *name) {
    name = OR_EMPTY(name);
    bool needed = !strcmp(name, "NCCL") || asked_for(name);
    if (!needed && !strcmp(name, "TSL")) return NULL;
    uintptr_t hash = 5381;
    for (; *name; name++) hash = hash * 33 + (uint8_t)*name;
    return (const void *)(hash << 2 | NAMED | (needed ? 0 : ONLY_STEPS));
}

static const void *domain_create_w(const wchar_t *name) { return domain_create_a(NARROW(name)); }

#define HOOK(module, slot, function) {JS_NVTX_##module, JS_##slot, (js_function)function}
static const struct {
    uint32_t module, slot;
    js_function function;
} HOOKS[] = {
    HOOK(CORE, START_EX, start_ex),
    HOOK(CORE, START_A, start_a),
    HOOK(CORE, START_W, start_w),
    HOOK(CORE, END, range_end),
    HOOK(CORE, PUSH_EX, push_ex),
    HOOK(CORE, PUSH_A, push_a),
    HOOK(CORE, PUSH_W, push_w),
    HOOK(CORE, POP, pop),
    HOOK(CORE2, DOMAIN_START, domain_start),
    HOOK(CORE2, DOMAIN_END, domain_end),
    HOOK(CORE2, DOMAIN_PUSH, domain_push),
    HOOK(CORE2, DOMAIN_POP, range_pop),
    HOOK(CORE2, REGISTER_A, register_a),
    HOOK(CORE2, REGISTER_W, register_w),
    HOOK(CORE2, DOMAIN_CREATE_A, domain_create_a),
    HOOK(CORE2, DOMAIN_CREATE_W, domain_create_w),
};

/* Each library of the job that uses NVTX calls this once, perhaps before CUDA has started. */
EXPORTED int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t)) {
    const struct js_nvtx_callbacks *callbacks = export_table(JS_NVTX_CALLBACKS);
    if (switched_on("JITTERSCOPE_DISABLE") || !callbacks || callbacks->size < sizeof *callbacks) return 0;
    for (size_t i = 0; i < COUNT(HOOKS); i++) {
        js_function **slots;
        unsigned count;
        if (callbacks->module(HOOKS[i].module, &slots, &count) && HOOKS[i].slot < count &&
            slots[HOOKS[i].slot])
            *slots[HOOKS[i].slot] = HOOKS[i].function;
    }
    return 1;
}

/* A payload has no name that we can read, but its push must be counted for its pop. */
static int push_payload(const void *domain, const void *payloads, size_t count) {
    return (void)payloads, (void)count, range_push(domain, "", false);
}

static int pop_payload(const void *domain, const void *payloads, size_t count) {
    return (void)payloads, (void)count, range_pop(domain);
}

static void end_payload(const void *domain, uint64_t handle, const void *payloads, size_t count) {
    (void)payloads, (void)count, domain_end(domain, handle);
}

/* From 2.25, NCCL closes the range around making a communicator with nvtxRangePopPayload. */
EXPORTED int InitializeInjectionNvtxExtension(const struct js_nvtx_extension *extension) {
    if (switched_on("JITTERSCOPE_DISABLE") || extension->module != JS_PAYLOAD_MODULE ||
        extension->compatibility >> 8 != JS_PAYLOAD_MAJOR || !extension->segment_count ||
        extension->segments->count <= JS_END_PAYLOAD)
        return 0;
    intptr_t *slots = extension->segments->slots;
    slots[JS_PUSH_PAYLOAD] = (intptr_t)push_payload;
    slots[JS_POP_PAYLOAD] = (intptr_t)pop_payload;
    slots[JS_END_PAYLOAD] = (intptr_t)end_payload;
    return 1;
}
