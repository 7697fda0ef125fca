/* Each name is kept once, and rows refer to it by number. The table only grows, up to a limit. */
#include "collector.h"

#include <ctype.h>

enum { MOST_NAMES = UINT16_MAX, SLOTS = 1 << 17, LONGEST = 16384, LONGEST_RANGE = 128 };
#define MIXER UINT64_C(0x9E3779B97F4A7C15)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *text;
static size_t capacity, limited_bytes;
static _Atomic size_t used;
static uint32_t count, offsets[MOST_NAMES];
static uint16_t slots[SLOTS];

bool names_open(size_t bytes) {
    static const char other[] = "(too many names)";
    if (!(text = malloc(capacity = bytes))) return false;
    memcpy(text, other, used = sizeof other);
    count = 1;
    return true;
}

const char *names_text(size_t *bytes) {
    *bytes = used;
    return text;
}

static uint32_t hash_of(const char *name, size_t length) {
    uint64_t hash = 0, word;
    for (; length >= sizeof word; name += sizeof word, length -= sizeof word) {
        memcpy(&word, name, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * MIXER;
    }
    while (length--) hash = (hash ^ hash >> 32 ^ (uint8_t)*name++) * MIXER;
    return (uint32_t)(hash >> 32);
}

static uint16_t intern(const char *name, bool limited) {
    size_t length = strnlen(name, LONGEST);
    uint32_t hash = hash_of(name, length);
    pthread_mutex_lock(&lock);
    uint16_t *slot;
    while (*(slot = &slots[hash++ % SLOTS]) && strncmp(text + offsets[*slot], name, LONGEST)) {
    }
    /* A job can make ranges and communicators without end, and they must leave room for its kernels. */
    bool allowed =
        !limited || (limited_bytes < capacity / 4 && limited_bytes < MOST_NAMES / 4 * LONGEST_RANGE);
    if (!*slot && allowed && count < MOST_NAMES && used + length < capacity) {
        memcpy(text + used, name, length);
        text[used + length] = 0;
        offsets[count] = (uint32_t)used;
        *slot = (uint16_t)count++;
        used += length + 1;
        limited_bytes += limited ? LONGEST_RANGE : 0;
    }
    uint16_t number = *slot;
    pthread_mutex_unlock(&lock);
    return number;
}

uint16_t name_of(const char *name) { return intern(name, false); }

uint16_t name_of_communicator(const char *name) { return intern(name, true); }

/* Leaves out what makes every range's name new: PyTorch's ", seq = 7, op_id = 9", and long numbers. */
uint16_t name_of_range(const char *name) {
    char plain[LONGEST_RANGE];
    size_t length = 0;
    while (*name && length < sizeof plain - 2 && !(name[0] == ',' && name[1] == ' ')) {
        size_t digits = 0;
        while (isdigit((uint8_t)name[digits])) digits++;
        plain[length++] = digits > 2 ? '#' : *name;
        name += digits > 2 ? digits : 1;
    }
    plain[length] = 0;
    return intern(plain, true);
}

/* CUPTI shares one string among a kernel's records, so its address spares us the hash. The text is still
 * compared once in each buffer, as an unloaded module's address may be used again. Needs rings_lock. */
uint16_t name_of_kernel(const char *name, uint32_t buffer) {
    static struct {
        const char *address;
        uint32_t buffer;
        uint16_t number;
    } recent[1 << 13];
    __typeof__(*recent) *guess = &recent[(uintptr_t)name * MIXER >> 51];
    if (guess->address == name && guess->buffer == buffer) return guess->number;
    if (!guess->number || strncmp(text + offsets[guess->number], name, LONGEST))
        guess->number = name_of(name);
    guess->address = name;
    guess->buffer = buffer;
    return guess->number;
}
