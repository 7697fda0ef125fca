/* Links to NVIDIA's libcupti as PyTorch does, and shows that intercept.c redirects its calls into that library. */
#include "collector.h"

#include <dlfcn.h>

int cuptiActivityRegisterTimestampCallback(void *), cuptiSubscribe(void *, void *, void *);

static int notices;
static void notice(void) { notices++; }

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_LAZY | RTLD_NOLOAD);
    int answers[] = {cuptiActivityRegisterTimestampCallback(NULL), cuptiSubscribe(NULL, NULL, NULL)};
    bool whole = intercept_cupti(library, notice);
    int (*looked_up)(void *, void *, void *) = dlsym(library, "cuptiSubscribe");
    bool same = cuptiActivityRegisterTimestampCallback(NULL) == answers[0] &&
                cuptiSubscribe(NULL, NULL, NULL) == answers[1] && looked_up(NULL, NULL, NULL) == answers[1];
    fprintf(stderr, "whole %d, same answers %d, notices %d\n", whole, same, notices);
}
