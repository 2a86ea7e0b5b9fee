/* The file in which selection notes the problems that have no tuning row of their own. docs/tuning.md has its format.
 */
#pragma once

#include "domain.h"

struct miss_log;

struct miss {
    const char *package;
    const char *solver;
    const char *arch;
    int64_t num_cu;     /* 0 if the caller gave none. */
    const char *origin; /* "default", "nearest" or "none". */
    const struct domains *fields;
    const struct value *problem;
    const char *gpu; /* NULL or empty if the caller gave none. */
};

/* `*log` stays NULL unless the environment names a file. */
bool miss_log_create(struct miss_log **log, struct arena *arena, kbake_error *error);

/* Any thread may call this. A log that cannot be written is passed over, because the selection itself is sound. */
void miss_log_note(struct miss_log *log, const struct miss *miss, struct arena *scratch);
