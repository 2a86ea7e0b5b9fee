#include "preferences.h"

bool preferences_start(struct preferences *preferences, struct request *request, enum preference_stage last_stage) {
    const struct index *index = request->index;
    struct arena *arena = &request->result->search;
    *preferences = (struct preferences){
        .request = request,
        .last_stage = last_stage,
        .search = {.rows = &index->rows,
                   .nearest = &index->solver.nearest,
                   .problem = request->problem,
                   .processor = request->device->processor,
                   .num_cu = request->num_cu,
                   .gpu = request->gpu,
                   .arena = arena,
                   .error = request->error},
        .given = ARENA_NEW(arena, uint8_t, index->id_count / 8 + 1, request->error),
    };
    return preferences->given && row_search_matching(&preferences->search);
}

/* The search ends early once every config that a row has was given. */
static bool next_row(struct preferences *preferences, struct preference *next) {
    const struct row *row = NULL;
    if (preferences->given_count < preferences->request->index->row_id_count &&
        !row_search_next(&preferences->search, &row))
        return false;
    if (row) {
        next->origin = preferences->stage == NEAREST_ROWS ? "nearest" : row->donor.length ? "borrowed" : "tuned";
        next->config = row->config;
    }
    return true;
}

static bool next_default(struct preferences *preferences, struct preference *next) {
    const struct solver *solver = &preferences->request->index->solver;
    while (!next->config && preferences->position < solver->default_count) {
        const struct default_rule *rule = &solver->defaults[preferences->position++];
        bool holds;
        if (!evaluate_test(&rule->when, &preferences->request->scope, &holds))
            return false;
        if (holds)
            *next = (struct preference){"default", &rule->config};
    }
    return true;
}

/* Leaves `next` empty at the end of the stage. */
static bool next_of_stage(struct preferences *preferences, struct preference *next) {
    const struct index *index = preferences->request->index;
    if (preferences->stage == MATCHING_ROWS || preferences->stage == NEAREST_ROWS)
        return next_row(preferences, next);
    if (preferences->stage == DEFAULTS)
        return next_default(preferences, next);
    if (preferences->position < index->config_count)
        *next = (struct preference){"packaged", &index->configs[preferences->position++]};
    return true;
}

static bool start_next_stage(struct preferences *preferences) {
    const struct index *index = preferences->request->index;
    preferences->stage = preferences->stage == preferences->last_stage ? NO_MORE : preferences->stage + 1;
    preferences->position = 0;
    if (preferences->stage != NEAREST_ROWS || !index->solver.nearest.is_measured ||
        preferences->given_count == index->row_id_count)
        return true;
    return row_search_nearest(&preferences->search);
}

bool preferences_next(struct preferences *preferences, struct preference *next) {
    for (;;) {
        *next = (struct preference){0};
        if (preferences->stage == NO_MORE)
            return true;
        if (!next_of_stage(preferences, next) || (!next->config && !start_next_stage(preferences)))
            return false;
        if (!next->config)
            continue;
        uint8_t *byte = &preferences->given[next->config->id / 8];
        const uint8_t bit = (uint8_t)(1U << next->config->id % 8);
        if (!(*byte & bit)) {
            *byte |= bit;
            preferences->given_count++;
            return true;
        }
    }
}
