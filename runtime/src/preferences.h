/* The configs to try for a request, each once, in the order of selection. */
#pragma once

#include "request.h"
#include "row_search.h"

enum preference_stage { MATCHING_ROWS, NEAREST_ROWS, DEFAULTS, PACKAGED, NO_MORE };

struct preferences {
    struct request *request;
    enum preference_stage stage;
    enum preference_stage last_stage;
    size_t position; /* Among the defaults, or among the packaged configs. */
    struct row_search search;
    uint8_t *given; /* A bit for each config's id. */
    size_t given_count;
};

struct preference {
    const char *origin;
    const struct config *config; /* NULL after the last. */
};

bool preferences_start(struct preferences *preferences, struct request *request, enum preference_stage last_stage);

bool preferences_next(struct preferences *preferences, struct preference *next);
