/* A solver's tuning rows, arranged so that a search looks at few of them.
 *
 * A row's *shape* is which of its cells are filled. For each shape, a hash table finds the rows that match a problem.
 * For `nearest`, the rows that have one shape and differ only in the measured fields form a k-d tree.
 */
#pragma once

#include "solver.h"

enum { ANY_NUM_CU = -1 };

struct row {
    const struct value *cells; /* For each field; VALUE_NONE means any. */
    struct text donor;         /* The processor that it is borrowed from; empty for the arch's own. */
    int64_t num_cu;
    struct text gpu; /* The model's name, in upper case and with spaces for underscores; empty for any. */
    const struct config *config;
};

/* A node of a k-d tree. */
struct box {
    const int64_t *lows; /* For each measured field, the least and greatest value of its rows. */
    const int64_t *highs;
    const struct row **rows;
    size_t row_count;
    struct box *halves; /* Two boxes, or NULL in a leaf. */
    struct box *next;   /* While the tree is built: the next box to split. */
};

struct rows {
    const struct row *items; /* In order of precedence. */
    size_t count;
    size_t field_count;
    const struct row **shapes; /* One row of each. */
    size_t shape_count;
    struct table by_cells;
    struct box *trees;
    struct table trees_by_cells;
};

/* Makes the tables and trees, once `items`, `count` and `field_count` are set. */
bool rows_arrange(struct rows *rows, const struct nearest *nearest, struct arena *arena, kbake_error *error);

/* The hash of the values where `shape` has a filled cell. The values of measured fields are left out, unless
 * `is_measured` is NULL. */
uint64_t rows_hash(const struct rows *rows, const struct row *shape, const struct value *values,
                   const bool *is_measured);

/* Whether a row has that shape and those values, in the same sense. */
bool rows_match(const struct rows *rows, const struct row *row, const struct row *shape, const struct value *values,
                const bool *is_measured);
