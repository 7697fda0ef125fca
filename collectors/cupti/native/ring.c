/* Writes the rings. A full ring drops and counts; nothing here ever waits for the agent. */
#include "collector.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

enum { MIB = 1 << 20, USUAL_BYTES = 64 * MIB, LEAST_BYTES = MIB };

static struct ring {
    struct ring_header *header;
    struct row *rows;
    uint64_t head, slot, tail, last_beat, full, watermark_ns;
    size_t names_bytes;
    bool tried, described;
} rings[MOST_DEVICES], *opened[MOST_DEVICES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t count, file_bytes, capacity, names_capacity;
static uint64_t devices; /* a bit for each that has a ring */
static bool closed;
static mode_t file_mode;
static char folder[PATH_MAX], identity[RING_IDENTITY_BYTES];
static _Atomic uint64_t lost[LOSSES];

/* glibc 2.28 exports no stat function. */
static bool stat_at(int parent, const char *name, struct stat *about) {
    return !syscall(SYS_newfstatat, parent, name, about, AT_SYMLINK_NOFOLLOW);
}

static size_t choose_size(const struct statvfs *disk) {
    const char *asked = getenv("JITTERSCOPE_RING_MB");
    int64_t mib = asked ? read_count(&(const char *){asked}) : 0;
    if (mib > 0 && mib <= 16384) return (size_t)mib * MIB;
    if (asked && *asked) say("JITTERSCOPE_RING_MB is no number from 1 to 16384, so it is ignored");
    /* A container's /dev/shm may be just 64 MB, which NCCL and data loaders need more than we do. */
    size_t share = disk->f_bavail * disk->f_frsize / 32 / MIB * MIB;
    return share > USUAL_BYTES ? USUAL_BYTES : share < LEAST_BYTES ? LEAST_BYTES : share;
}

/* With no agent to remove them, the rings of ended jobs pile up in memory that running jobs need. */
static bool crowded(const struct statvfs *disk) {
    uint64_t bytes = 0;
    struct stat about;
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (strstr(entry->d_name, ".ring") && stat_at(dirfd(listing), entry->d_name, &about))
            bytes += (uint64_t)about.st_size;
    if (listing) closedir(listing);
    return disk->f_blocks && bytes > disk->f_blocks * disk->f_frsize / 2;
}

bool rings_prepare(void) {
    const char *path = getenv("JITTERSCOPE_RING_DIR");
    if (!path || !*path) path = "/dev/shm/jitterscope";
    if (!mkdir(path, 0700)) chmod(path, 01777); /* for every user's jobs, like /tmp */
    struct stat about;
    struct statvfs disk;
    if (!realpath(path, folder) || !stat_at(AT_FDCWD, folder, &about) || statvfs(folder, &disk) ||
        access(folder, W_OK)) {
        say("not collecting: cannot write rings in %s: %s; set JITTERSCOPE_RING_DIR", path, strerror(errno));
        return false;
    }
    if (crowded(&disk)) {
        say("not collecting: rings already fill half the file system of %s; is an agent running?", folder);
        return false;
    }
    /* A setgid folder is how an administrator lets an agent of that group read everyone's rings. */
    file_mode = about.st_mode & S_ISGID ? 0660 : 0600;
    file_bytes = choose_size(&disk);
    names_capacity = file_bytes / (file_bytes > 16 * MIB ? 8 : 4);
    if (names_capacity > 64 * MIB) names_capacity = 64 * MIB;
    capacity = (file_bytes - names_capacity - RING_HEADER_BYTES) / sizeof(struct row);
    identity_write(identity, sizeof identity);
    return names_open(names_capacity);
}

/* Reserves every page now: on a full file system, touching one later would kill the job. */
static void *map(int file) {
    struct rlimit most; /* and going past this would kill it at once */
    errno = !getrlimit(RLIMIT_FSIZE, &most) && most.rlim_cur < file_bytes ? EFBIG : 0;
    if (errno || flock(file, LOCK_EX | LOCK_NB)) return NULL;
    fchmod(file, file_mode);
    while ((errno = posix_fallocate(file, 0, (off_t)file_bytes)) == EINTR) {
    }
    if (errno) return NULL;
    void *memory = mmap(NULL, file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (memory == MAP_FAILED) return NULL;
    /* The mapping holds the lock that shows the process to be alive, with no descriptor for the job to close, and
     * children must not inherit it. */
    madvise(memory, file_bytes, MADV_DONTFORK);
    return memory;
}

static void create(struct ring *ring, uint32_t device) {
    uint8_t capture[16];
    random_bytes(capture);
    char id[33], draft[PATH_MAX + 48], path[PATH_MAX + 48];
    for (int i = 0; i < 16; i++) snprintf(id + 2 * i, 3, "%02x", capture[i]);
    snprintf(draft, sizeof draft, "%s/%s.draft", folder, id);
    snprintf(path, sizeof path, "%s/%s.ring", folder, id);
    int file = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct ring_header *header = file < 0 ? NULL : map(file);
    if (header) {
        *header = (struct ring_header){.version = RING_VERSION,
                                       .pid = (uint32_t)getpid(),
                                       .device = device,
                                       .created_ns = read_clock(CLOCK_MONOTONIC),
                                       .capacity = capacity,
                                       .names_capacity = names_capacity};
        memcpy(header->magic, RING_MAGIC, sizeof header->magic);
        memcpy(header->capture, capture, sizeof capture);
        memcpy(header->identity, identity, sizeof identity);
    }
    if (header && !rename(draft, path)) {
        ring->header = header;
        ring->rows = (struct row *)(header + 1);
        opened[count++] = ring;
        devices |= UINT64_C(1) << device;
    } else {
        say("not collecting on GPU %u: cannot make a ring of %zu MB in %s: %s", device, file_bytes / MIB,
            folder, strerror(errno));
        if (header) munmap(header, file_bytes);
        unlink(draft);
    }
    if (file >= 0) close(file);
}

static bool append(struct ring *ring, struct row *row) {
    if (ring->head - ring->tail == capacity) {
        uint64_t tail = ring->header->tail;
        if (tail != ~ring->header->not_tail || tail <= ring->tail || tail > ring->head) return false;
        ring->tail = tail;
    }
    uint32_t words[offsetof(struct row, check) / 4], sum = 0;
    memcpy(words, row, sizeof words);
    for (size_t i = 0; i < COUNT(words); i++) sum += words[i];
    row->check = RING_CHECK * (uint32_t)++ring->head - sum;
    ring->rows[ring->slot] = *row;
    if (++ring->slot == capacity) ring->slot = 0;
    return true;
}

void ring_open(uint32_t device) {
    if (!rings[device].tried) create(&rings[device], device);
    rings[device].tried = true;
}

void ring_put(uint32_t device, struct row *row) {
    if (device >= MOST_DEVICES) return rings_lose(LOST_UNREADABLE, 1);
    if (closed) return;
    struct ring *ring = &rings[device];
    ring_open(device);
    if (!row->start_ns || row->end_ns < row->start_ns) rings_lose(LOST_UNTIMED, 1);
    else if (ring->header && !append(ring, row)) ring->full++;
}

void rings_put(struct row *row) {
    for (size_t i = 0; i < count; i++) ring_put((uint32_t)(opened[i] - rings), row);
}

void rings_lose(enum loss why, uint64_t records) { lost[why] += records; }
uint64_t rings_devices(void) { return devices; }
void rings_lock(void) { pthread_mutex_lock(&lock); }

/* Returns how many records the ring has lost. Which GPU the process's losses were on is unknown. */
static uint64_t publish(struct ring *ring) {
    size_t bytes;
    const char *names = names_text(&bytes);
    memcpy((char *)(ring->rows + capacity) + ring->names_bytes, names + ring->names_bytes,
           bytes - ring->names_bytes);
    ring->header->names_bytes = ring->names_bytes = bytes;
    ring->header->head = ring->head;
    uint64_t total = 0;
    for (int why = 0; why < LOSSES; why++)
        total += ring->header->lost[why] = why == LOST_RING_FULL ? ring->full : lost[why];
    return total;
}

void rings_unlock(void) {
    for (size_t i = 0; i < count; i++) publish(opened[i]);
    pthread_mutex_unlock(&lock);
}

void ring_put_unfinished(uint32_t device, const struct ring_operation *operations, size_t listed) {
    struct ring_header *header = rings[device].header;
    publish(&rings[device]); /* their names first */
    header->revision++;
    header->unfinished_count = listed;
    memcpy(header->unfinished, operations, listed * sizeof *operations);
    header->revision++;
}

void ring_put_position(uint32_t device, struct ring_position position) {
    uint64_t whole;
    memcpy(&whole, &position, sizeof whole);
    publish(&rings[device]); /* its names first */
    rings[device].header->position = whole;
}

/* The header's values hold for the whole ring, and a heartbeat row's for the rows before it: an agent that is
 * behind needs those. */
void rings_beat(struct heartbeat beat) {
    for (size_t i = 0; i < count; i++) {
        struct ring *ring = opened[i];
        if (beat.watermark_ns > ring->watermark_ns) ring->watermark_ns = beat.watermark_ns;
        struct row row = {.type = ROW_HEARTBEAT,
                          .start_ns = ring->watermark_ns,
                          .end_ns = beat.now_ns,
                          .launch_ns = beat.outstanding_ns,
                          .bytes = publish(ring),
                          .grid_x = beat.stopped};
        if (ring->last_beat != ring->head && append(ring, &row))
            ring->header->head = ring->last_beat = ring->head;
        ring->header->stopped = beat.stopped;
        ring->header->outstanding_ns = beat.outstanding_ns;
        ring->header->time_ns = beat.now_ns;
        ring->header->watermark_ns = ring->watermark_ns;
    }
}

/* Separate from `create`, which runs inside a CUPTI callback, where the driver must not be called. */
void rings_describe(void) {
    rings_lock();
    size_t known = count;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < known; i++) {
        struct ring *ring = opened[i];
        if (ring->described) continue;
        struct ring_header *header = ring->header;
        driver_describe((uint32_t)(ring - rings), header->gpu, sizeof header->gpu, header->model,
                        sizeof header->model);
        header->visible_gpus = driver_device_count();
        header->state = RING_LIVE;
        ring->described = true;
    }
}

void rings_close(void) {
    closed = true;
    for (size_t i = 0; i < count; i++) {
        publish(opened[i]);
        opened[i]->header->state = RING_CLOSED;
    }
}
