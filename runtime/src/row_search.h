/* Gives out the tuning rows for one problem on one device, in the order of selection. */
#pragma once

#include "rows.h"

struct row_search {
    const struct rows *rows;
    const struct nearest *nearest;
    const struct value *problem;
    const char *processor; /* The device's. */
    int64_t num_cu;
    struct text gpu; /* As the caller spelt it. */
    struct arena *arena;
    kbake_error *error;
    /* The rest starts as zero. */
    struct waiting *heap;
    size_t count;
    size_t capacity;
    int64_t *asked;    /* The problem's measured values. */
    int64_t *closest;  /* The point whose distance from those is being measured. */
    uint64_t *scratch; /* For distance_compare. */
};

/* Queues the rows whose filled cells are the problem's. */
bool row_search_matching(struct row_search *search);

/* Once those are used up, queues the rows that differ from the problem only in the measured fields. */
bool row_search_nearest(struct row_search *search);

/* `*row` is NULL if the queue is empty. */
bool row_search_next(struct row_search *search, const struct row **row);
