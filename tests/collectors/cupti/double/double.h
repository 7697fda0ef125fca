/* What the doubles of the CUDA driver and of CUPTI, and the program that drives them, share. */
#pragma once

#define _GNU_SOURCE
#include <cupti.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 Kernel;
#else
typedef CUpti_ActivityKernel9 Kernel;
#endif

struct work {
    CUpti_ActivityKind kind;
    uint32_t device, stream, correlation;
    uint64_t start, end;
    /* A kernel's grid and block; a copy's bytes, direction, from and to; a graph's id and last device. */
    uint64_t detail[6];
    const char *name;
};

/* CUPTI attaches to the driver. */
struct tool {
    void (*call)(CUpti_CallbackId id, CUpti_CallbackData *data);
    void (*work)(const struct work *work);
};

extern _Atomic(const struct tool *) double_tool;
extern _Atomic uint64_t double_clock_ns; /* the wall clock while it is 0 */
extern _Atomic CUpti_TimestampCallbackFunc double_timestamp; /* takes the wall clock's place */
extern _Atomic uint32_t double_correlation;
extern _Atomic uint64_t double_dropped, double_callback_ns;
extern atomic_bool double_flush_blocks;
extern _Thread_local int double_current_device;
extern _Thread_local bool double_in_buffer_callback;

uint64_t double_now(void);
void double_launch(struct work *work);
void double_launch_ex(struct work *work); /* NULL for a launch that gives no kernel */
void double_allocate(uint64_t until_ns);

#define RULE(holds, text) \
    if (!(holds)) fprintf(stderr, "BROKEN RULE: %s\n", text), abort()
