/* A solver's index. All that selection may use of it is checked when it is read, and never changes afterwards. */
#pragma once

#include "objects.h"
#include "rows.h"

struct index {
    struct solver solver;
    struct value counts; /* The CU counts that were built: a list of at least one. */
    struct config *configs;
    size_t config_count;
    size_t id_count;     /* Every config's `id` is below this, the defaults' too. */
    size_t row_id_count; /* How many different configs the rows have. */
    struct rows rows;
    struct objects objects;
};

/* The index lives in the arena, and does not need the bytes. */
const struct index *index_read(const char *bytes, size_t size, bool is_nvidia, struct arena *arena, kbake_error *error);
