/* Sums rows by key. The numpy references sort every row; this hashes the rows and sorts only the groups. */
#pragma once

#include <string.h>

#include "loops.h"

/* Each group is `width` values, and the first is its key. There is room for a group for every row. */
typedef struct {
    int64_t *values;
    Py_ssize_t width, count;
    uint32_t *slots; /* 0 is free, and the others count the groups from 1 */
    int bits;
    uint64_t salt; /* differs from process to process, so that no sender can choose keys that collide */
} Groups;

static inline Groups new_groups(Buffers *buffers, Py_ssize_t rows, Py_ssize_t width) {
    if (rows > INT32_MAX / 8) fail(buffers, "too many rows");
    Groups groups = {.values = new_array(buffers, 0, rows * width, "i8", NULL), .width = width, .bits = 10};
    groups.slots = new_array(buffers, 0, max64(8 * rows, 1 << groups.bits), "u4", NULL);
    PyObject *word = buffers->failed ? NULL : PyUnicode_FromString("salt");
    if ((buffers->failed = !word)) return groups;
    groups.salt = (uint64_t)PyObject_Hash(word);
    Py_DECREF(word);
    memset(groups.slots, 0, sizeof *groups.slots << groups.bits);
    return groups;
}

static inline uint32_t *slot_of(const Groups *groups, int64_t key) {
    uint64_t hash = ((uint64_t)key ^ groups->salt) * 0x9E3779B97F4A7C15u;
    uint64_t at = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93u >> (64 - groups->bits);
    while (groups->slots[at] && groups->values[(groups->slots[at] - 1) * groups->width] != key)
        at = (at + 1) & (((uint64_t)1 << groups->bits) - 1);
    return groups->slots + at;
}

/* A new group is all 0 but for its key. The slots are kept at most a quarter full. */
static inline int64_t *group_of(Groups *groups, int64_t key) {
    uint32_t *slot = slot_of(groups, key);
    if (*slot) return groups->values + (*slot - 1) * groups->width;
    int64_t *group = groups->values + groups->count * groups->width;
    memset(group, 0, groups->width * sizeof *group);
    group[0] = key, *slot = ++groups->count;
    if (4 * groups->count > (Py_ssize_t)1 << groups->bits) {
        memset(groups->slots, 0, sizeof *groups->slots << ++groups->bits);
        for (Py_ssize_t at = 0; at < groups->count; at++) *slot_of(groups, groups->values[at * groups->width]) = at + 1;
    }
    return group;
}

/* A column for each group, in order of key. */
static inline PyObject *sorted_table(Buffers *buffers, Groups groups) {
    PyObject *keys_object, *table_object;
    int64_t *keys = new_array(buffers, 0, groups.count, "i8", &keys_object);
    int64_t *table = new_array(buffers, groups.width, groups.count, "i8", &table_object);
    if (buffers->failed) return NULL;
    for (Py_ssize_t at = 0; at < groups.count; at++) keys[at] = groups.values[at * groups.width];
    PyObject *order_object = PyObject_CallMethod(keys_object, "argsort", NULL);
    if (!order_object) return NULL;
    const int64_t *order = read_array(buffers, order_object, "i8", &groups.count);
    Py_DECREF(order_object);
    if (buffers->failed) return NULL;
    for (Py_ssize_t at = 0; at < groups.count; at++)
        for (Py_ssize_t field = 0; field < groups.width; field++)
            table[field * groups.count + at] = groups.values[order[at] * groups.width + field];
    return Py_NewRef(table_object);
}
