#include "loops.h"

#define LOOP(name) {#name, name, METH_VARARGS, NULL}

static PyMethodDef loops[] = {
    LOOP(first_outside),
    LOOP(gauge_means),
    LOOP(kernel_rows),
    LOOP(medians),
    LOOP(merge_buckets),
    LOOP(name_stats),
    LOOP(new_marks),
    LOOP(quantile),
    {"spread", spread, METH_O, NULL},
    LOOP(split_time),
    LOOP(sum_buckets),
    LOOP(sum_cells),
    LOOP(sum_names),
    LOOP(sum_shapes),
    LOOP(sweep),
    LOOP(unpack_columns),
    {NULL, NULL, 0, NULL},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_loops", .m_size = -1, .m_methods = loops};

PyMODINIT_FUNC PyInit__loops(void) { return find_numpy() ? PyModule_Create(&module) : NULL; }
