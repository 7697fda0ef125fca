/* The clock of every row and heartbeat: the wall clock as it read at the start, plus the monotonic time since.
 * CUPTI is given it too, so setting the node's clock changes no time. */
#include "collector.h"

#define DAY_NS (24 * 3600 * SECOND)

static atomic_bool attached;
static uint64_t wall_lead_ns;          /* over the monotonic clock, at the start */
static _Atomic uint64_t cupti_lead_ns; /* the same of CUPTI's clock, when last seen */
static clockid_t cupti_default = CLOCK_REALTIME;

/* CUPTI cannot be told to forget this function, so for a later profiler it reads CUPTI's default clock. */
static uint64_t timestamp_for_cupti(void) {
    return attached ? read_clock(CLOCK_MONOTONIC) + wall_lead_ns : read_clock(cupti_default);
}

static uint64_t cupti_now(void) {
    uint64_t ns;
    return cupti.GetTimestamp(&ns) == JS_OK ? ns : 0;
}

static bool differ(uint64_t one_ns, uint64_t other_ns, uint64_t by_ns) {
    return one_ns - other_ns > by_ns && other_ns - one_ns > by_ns;
}

void clock_prepare(void) {
    cupti_lead_ns = wall_lead_ns = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_MONOTONIC);
}

/* Before any activity is enabled. */
void clock_attach(void) {
    if (!differ(cupti_now(), read_clock(CLOCK_MONOTONIC_RAW), SECOND))
        cupti_default = CLOCK_MONOTONIC_RAW; /* WSL */
    attached = true;
    int result = cupti.ActivityRegisterTimestampCallback(timestamp_for_cupti);
    if (result != JS_OK)
        say("CUPTI keeps the wall clock, so setting that will shift times: %s", cupti_error(result));
    uint64_t now_ns = cupti_now();
    if (now_ns) cupti_lead_ns = now_ns - read_clock(CLOCK_MONOTONIC);
}

/* From here on CUPTI is not called, as its next client may finalize it. */
void clock_detach(void) { attached = false; }

uint64_t clock_now(void) {
    uint64_t now_ns = attached ? cupti_now() : 0;
    return now_ns && attached ? now_ns : read_clock(CLOCK_MONOTONIC) + cupti_lead_ns;
}

/* Whether another client has given CUPTI its own clock. torch.profiler's is the processor's cycle counter. */
bool clock_replaced(void) {
    uint64_t lead_ns = clock_now() - read_clock(CLOCK_MONOTONIC);
    if (differ(lead_ns, cupti_lead_ns, 365 * DAY_NS)) return true;
    if (attached) cupti_lead_ns = lead_ns;
    return false;
}

/* Whether GPU work can have had these times. CUPTI gives zeros where it has none, and after a fault anything. */
bool times_plausible(uint64_t start_ns, uint64_t end_ns, uint64_t now_ns) {
    return start_ns && start_ns <= end_ns && end_ns <= now_ns + 60 * SECOND &&
           start_ns + 7 * DAY_NS >= now_ns;
}
