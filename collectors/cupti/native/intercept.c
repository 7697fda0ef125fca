/* Tells us just before any other code in the process begins to use CUPTI.
 *
 * CUPTI has one subscriber and one pair of buffer callbacks, and tells neither of a second client. So the functions
 * with which a client begins are redirected, in this process's memory only: in libcupti's symbol table, which
 * serves dlsym and all later linking, and in the import tables of the libraries that are linked already. Each
 * replacement calls `before_call`, and then the real function with the same arguments. No code is rewritten. */
#include "collector.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sys/mman.h>

#define FUNCTIONS(X)                          \
    X(cuptiSubscribe)                         \
    X(cuptiSubscribe_v2)                      \
    X(cuptiActivityRegisterCallbacks)         \
    X(cuptiActivityRegisterCallbacks_v2)      \
    X(cuptiActivityRegisterTimestampCallback) \
    X(cuptiActivitySetAttribute)              \
    X(cuptiActivityEnable)                    \
    X(cuptiActivityDisable)                   \
    X(cuptiFinalize)

/* All take at most six integers or pointers, which every 64-bit Linux passes in registers. */
typedef int any_function(void *, void *, void *, void *, void *, void *);

static void (*notify)(void);

#define REPLACEMENT(name)                                                                \
    static any_function *_Atomic real_##name;                                            \
    static int instead_of_##name(void *a, void *b, void *c, void *d, void *e, void *f) { \
        any_function *real = real_##name;                                                \
        notify();                                                                        \
        return real(a, b, c, d, e, f);                                                   \
    }
FUNCTIONS(REPLACEMENT)

#define ENTRY(name) {#name, &real_##name, instead_of_##name},
static const struct {
    const char *name;
    any_function *_Atomic *real, *replacement;
} REDIRECTED[] = {FUNCTIONS(ENTRY)};

struct patching {
    ElfW(Addr) cupti_base;
    bool failed;
};

/* Writes a word of a loaded object, and leaves its page protected as it was. */
static bool write_word(const struct dl_phdr_info *object, ElfW(Addr) * word, ElfW(Addr) value) {
    uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE), at = (uintptr_t)word, page = at & -page_bytes;
    int protection = 0;
    bool relocated_read_only = false;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        uintptr_t begin = object->dlpi_addr + segment->p_vaddr, end = begin + segment->p_memsz;
        if (segment->p_type == PT_LOAD && begin <= at && at < end)
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
        if (segment->p_type == PT_GNU_RELRO && begin <= at && at < (end & -page_bytes))
            relocated_read_only = true;
    }
    if (relocated_read_only) protection = PROT_READ;
    bool writable = protection & PROT_WRITE;
    if (!protection || (!writable && mprotect((void *)page, page_bytes, protection | PROT_WRITE)))
        return false;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (!writable) mprotect((void *)page, page_bytes, protection);
    return true;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + segment->p_vaddr); entry->d_tag; entry++)
            if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

/* The loader has made these addresses absolute, unless the dynamic section is read-only. */
static void *dynamic_table(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    uintptr_t address = dynamic_value(object, tag);
    return (void *)(address && address < object->dlpi_addr ? address + object->dlpi_addr : address);
}

/* The GNU hash table leads to a name's entry, as the symbol table does not state its length. */
static ElfW(Sym) * symbol_named(const struct dl_phdr_info *object, const char *name) {
    const uint32_t *table = dynamic_table(object, DT_GNU_HASH);
    ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *strings = dynamic_table(object, DT_STRTAB);
    if (!table || !table[0]) return NULL;
    uint32_t hash = 5381, bucket_count = table[0], first = table[1];
    for (const char *letter = name; *letter; letter++) hash = hash * 33 + (uint8_t)*letter;
    const uint32_t *buckets = table + 4 + 2 * table[2], *chain = buckets + bucket_count;
    for (uint32_t index = buckets[hash % bucket_count]; index && index >= first; index++) {
        if (!strcmp(strings + symbols[index].st_name, name)) return &symbols[index];
        if (chain[index - first] & 1) break;
    }
    return NULL;
}

static int redirect_exports(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct patching *patching = data;
    if (object->dlpi_addr != patching->cupti_base) return 0;
    for (size_t i = 0; i < COUNT(REDIRECTED); i++) {
        if (!*REDIRECTED[i].real) continue;
        ElfW(Sym) *symbol = symbol_named(object, REDIRECTED[i].name);
        ElfW(Addr) offset = (ElfW(Addr))REDIRECTED[i].replacement - object->dlpi_addr;
        if (!symbol || !write_word(object, &symbol->st_value, offset)) patching->failed = true;
    }
    return 1;
}

static void redirect_relocations(struct dl_phdr_info *object, ElfW(Sxword) table, ElfW(Sxword) bytes,
                                 bool *failed) {
    const ElfW(Rela) *relocations = dynamic_table(object, table);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *strings = dynamic_table(object, DT_STRTAB);
    size_t count = relocations && symbols && strings ? dynamic_value(object, bytes) / sizeof *relocations : 0;
    /* Most need no symbol, and the linker puts those first. */
    for (size_t at = table == DT_RELA ? dynamic_value(object, DT_RELACOUNT) : 0; at < count; at++) {
        if (strncmp(strings + symbols[ELF64_R_SYM(relocations[at].r_info)].st_name, "cupti", 5)) continue;
        ElfW(Addr) *slot = (void *)(object->dlpi_addr + relocations[at].r_offset);
        for (size_t i = 0; i < COUNT(REDIRECTED); i++)
            if (*slot && *slot == (ElfW(Addr)) * REDIRECTED[i].real)
                *failed |= !write_word(object, slot, (ElfW(Addr))REDIRECTED[i].replacement);
    }
}

static int redirect_imports(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct patching *patching = data;
    if (object->dlpi_addr == patching->cupti_base) return 0;
    redirect_relocations(object, DT_RELA, DT_RELASZ, &patching->failed);
    redirect_relocations(object, DT_JMPREL, DT_PLTRELSZ, &patching->failed);
    return 0;
}

/* Returns whether all of it could be done. Pointers that dlsym gave earlier, ours too, still lead straight in. */
bool intercept_cupti(void *library, void (*before_call)(void)) {
    struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map)) return false;
    notify = before_call;
    for (size_t i = 0; i < COUNT(REDIRECTED); i++)
        *REDIRECTED[i].real = (any_function *)dlsym(library, REDIRECTED[i].name);
    struct patching patching = {.cupti_base = map->l_addr};
    dl_iterate_phdr(redirect_exports, &patching);
    /* dlopen waits for a library that another thread is still linking, whose pages we must not protect. */
    void *program = dlopen(NULL, RTLD_LAZY);
    if (program) dlclose(program);
    dl_iterate_phdr(redirect_imports, &patching);
    return !patching.failed;
}

struct search {
    const char *prefix;
    char *path;
};

static int copy_path_if_named(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    const struct search *search = data;
    const char *name = basename(object->dlpi_name);
    /* A wheel may have renamed it, as in libcupti-1a2b3c4d.so.12. */
    if (!skip(&name, search->prefix) || (*name != '.' && *name != '-')) return 0;
    if (search->path) snprintf(search->path, PATH_MAX, "%s", object->dlpi_name);
    return 1;
}

/* Whether the process has loaded a library of this name. `path` is NULL, or has room for PATH_MAX. */
bool find_loaded(const char *prefix, char *path) {
    return dl_iterate_phdr(copy_path_if_named, &(struct search){prefix, path});
}
