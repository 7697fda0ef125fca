/* Which step launched a piece of GPU work.
 *
 * The host runs ahead of the GPU, so time cannot tell. But CUPTI numbers all of a process's CUDA calls in
 * order, and each GPU record carries its launch's number. As a step begins we make one harmless call and
 * note its number, which costs the launches nothing. A step lasts until the next one, as in recorded traces.
 */
#include "collector.h"

#include <strings.h>

enum { MARKS = 1 << 16, NO_STEP = -1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t marks[MARKS], marked; /* each is a call's number, then the step from there on */
static struct declared_work declared[MARKS];
static _Atomic int32_t current = NO_STEP;
/* The hook overrules an engine's marks, and those overrule other ranges. */
static atomic_bool hooked, engine_marked, inside, inside_engine_mark;
static _Thread_local uint32_t probed;

void step_probed(uint32_t correlation) { probed = correlation; }
int32_t step_now(void) { return current; }

static void mark(int64_t number, struct declared_work work) {
    probed = 0;
    driver_device_count();
    pthread_mutex_lock(&lock);
    /* Numbers that start again with each epoch must still go up. */
    current = number > current && number < INT32_MAX / 2 ? (int32_t)number : current + (current < INT32_MAX);
    if (probed) {
        marks[marked % MARKS] = (uint64_t)probed << 32 | (uint32_t)current;
        declared[marked % MARKS] = work;
        marked++;
    }
    pthread_mutex_unlock(&lock);
}

/* Calls' numbers wrap around. */
static bool at_or_before(uint64_t index, uint32_t correlation) {
    return (int32_t)(correlation - (uint32_t)(marks[index % MARKS] >> 32)) >= 0;
}

/* Needs rings_lock. */
void step_lookup(uint32_t correlation, struct row *row) {
    static uint64_t found;
    row->step = NO_STEP;
    uint64_t end = marked, low = end > MARKS / 2 ? end - MARKS / 2 : 0, high = end;
    if (!end) return;
    if (found < low || !at_or_before(found, correlation) ||
        (found + 1 < end && at_or_before(found + 1, correlation))) {
        /* From the newest back in growing strides, as marks that are 2^31 calls old compare wrongly. */
        uint64_t stride = 1, oldest = low;
        for (low = end - 1; !at_or_before(low, correlation); stride *= 2) {
            if (low == oldest) return;
            high = low;
            low = low - oldest > stride ? low - stride : oldest;
        }
        while (high - low > 1) {
            uint64_t middle = low + (high - low) / 2;
            *(at_or_before(middle, correlation) ? &low : &high) = middle;
        }
        found = low;
    }
    row->step = (int32_t)(uint32_t)marks[found % MARKS];
    struct declared_work work = declared[found % MARKS];
    uint64_t context =
        work.context >= 0 && work.context < (INT64_C(1) << 48) - 1 ? (uint64_t)work.context + 1 : 0;
    row->tokens = (uint32_t)(work.tokens + 1);
    row->prefill = (uint32_t)(work.prefill + 1);
    row->context_low = (uint32_t)context;
    row->context_high = (uint16_t)(context >> 32);
}

static const char *after(const char *text, const char *const *words) {
    for (; *words; words++)
        if (!strncasecmp(text, *words, strlen(*words))) return text + strlen(*words);
    return NULL;
}

/* Takes "step", "ProfilerStep#12", "train_step 3", "Iteration: 7" and their like. The first kind of name
 * that is seen is the only one from then on, and ranges within a step are no steps. */
static bool begin_if_named_like_a_step(const char *range) {
    static const char *const prefixes[] = {"profiler", "training", "train", "global", NULL};
    static const char *const nouns[] = {"step", "iteration", "iter", "scheduler.run_batch" /* SGLang */,
                                        NULL};
    static const char separators[] = " _-#:=([";
    static _Atomic uint32_t chosen;
    const char *rest = after(range, prefixes);
    if (!(rest = after(rest ? rest + strspn(rest, separators) : range, nouns))) return false;
    uint32_t kind = 1, none = 0;
    for (; range < rest; range++) kind = kind * 31 + (uint8_t)*range;
    rest += strspn(rest, separators);
    int64_t number = read_count(&rest);
    if (!strchr(",)]", *rest)) return false;
    if ((!atomic_compare_exchange_strong(&chosen, &none, kind) && none != kind) ||
        atomic_exchange(&inside, true))
        return false;
    mark(number, UNDECLARED);
    return true;
}

/* An engine's mark that begins no step is no host range either: its ever-new names would fill the name table. */
enum mark step_begin_if_named(const char *range) {
    struct declared_work work;
    if (!engine_mark(range, &work)) return !hooked && !engine_marked && begin_if_named_like_a_step(range);
    if (hooked || atomic_exchange(&inside_engine_mark, true)) return MARK_IGNORED;
    engine_marked = true;
    mark(NO_STEP, work);
    return STEP_BEGUN;
}

void step_end(void) { inside = inside_engine_mark = false; }

/* For the step hook. */
EXPORTED void jitterscope_step_with_work(int64_t number, int64_t tokens, int64_t context) {
    if (!active) return;
    hooked = true;
    mark(number, (struct declared_work){tokens >= 0 && tokens <= INT32_MAX ? tokens : -1, context, -1});
}

/* For the hook of release 0.1.0. */
EXPORTED void jitterscope_step(int64_t number) { jitterscope_step_with_work(number, -1, -1); }
