/* Reads the work that vLLM and SGLang declare in the name of the range around each iteration.
 * events/engine_marks.py reads the same names in traces, and a test holds the two to the same answers. */
#include "collector.h"

enum { LONGEST = 512 };
static const char WORD[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/* Such as `context_1(888)` or `context_1(sq888sk1024...)`. */
static bool vllm_phase(const char **text, const char *name, struct declared_work *phase) {
    if (!skip(text, name) || read_count(text) < 0 || !skip(text, "(")) return false;
    const char *inside = *text;
    *text += strspn(inside, WORD);
    if (*text == inside) return false;
    skip(&inside, "sq");
    phase->tokens = read_count(&inside);
    phase->context = skip(&inside, "sk") ? read_count(&inside) : -1;
    return skip(text, ")");
}

static bool vllm_mark(const char *text, struct declared_work *work) {
    if (skip(&text, "new_"))
        return read_count(&text) >= 0 && skip(&text, "_cached_") && read_count(&text) >= 0 && !*text;
    if (*text != 'c' && (read_count(&text) < 0 || !skip(&text, "_"))) return false;
    struct declared_work prompts, decodes;
    if (!vllm_phase(&text, "context_", &prompts) || !vllm_phase(&text, "_generation_", &decodes) || *text)
        return false;
    if (prompts.tokens < 0 || decodes.tokens < 0) return true;
    bool has_context = prompts.context >= 0 && decodes.context >= 0;
    *work = (struct declared_work){prompts.tokens + decodes.tokens,
                                   has_context ? prompts.context + decodes.context : -1, prompts.tokens};
    return true;
}

static bool is(const char *word, size_t length, const char *name) {
    return length == strlen(name) && !strncmp(word, name, length);
}

/* Such as `EXTEND bs=15 toks=15360]`. `c_` is for prompts and `g_` for decodes; `sq` counts new tokens, `sk` all. */
static bool sglang_mark(const char *text, struct declared_work *work) {
    enum { BS, TOKS, C_SQ, G_SQ, C_SK, G_SK };
    static const char *const KEYS[] = {"bs", "toks", "c_sq", "g_sq", "c_sk", "g_sk"};
    int64_t fields[] = {-1, -1, -1, -1, -1, -1};
    const char *mode = text;
    size_t mode_length = strspn(mode, strchr(WORD, 'A'));
    text += mode_length;
    if (*mode < 'A' || *mode > 'Z' || *text != ' ') return false;
    while (skip(&text, " ")) {
        const char *key = text;
        size_t length = strspn(key, WORD);
        text += length;
        int64_t value = length && skip(&text, "=") ? read_count(&text) : -1;
        if (value < 0) return false;
        for (size_t i = 0; i < COUNT(KEYS); i++)
            if (is(key, length, KEYS[i])) fields[i] = value;
    }
    if (strcmp(text, "]")) return false;
    int64_t context = fields[C_SK] < 0 ? fields[G_SK] : fields[C_SK] + (fields[G_SK] < 0 ? 0 : fields[G_SK]);
    *work = (struct declared_work){fields[TOKS], context, -1};
#define MODE(name) is(mode, mode_length, name)
    if (fields[C_SQ] >= 0 && fields[G_SQ] >= 0)
        *work = (struct declared_work){fields[C_SQ] + fields[G_SQ], context, fields[C_SQ]};
    else if (MODE("DECODE")) *work = (struct declared_work){fields[BS], context, 0};
    else if (MODE("EXTEND") || MODE("PREFILL") || MODE("SPLIT_PREFILL")) work->prefill = work->tokens;
    else if (MODE("IDLE")) *work = (struct declared_work){0, 0, 0};
    else if (MODE("TARGET_VERIFY") || MODE("VERIFY")) work->prefill = 0;
    return true;
}

bool engine_mark(const char *range, struct declared_work *work) {
    *work = UNDECLARED;
    const char *rest = range;
    bool found =
        skip(&rest, "execute_") ? vllm_mark(rest, work) : skip(&rest, "step[") && sglang_mark(rest, work);
    if (work->tokens > INT32_MAX) *work = UNDECLARED;
    return found && strlen(range) <= LONGEST;
}
