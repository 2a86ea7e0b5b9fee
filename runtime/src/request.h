/* One problem on one device, put to one solver of one archive. */
#pragma once

#include "archive.h"
#include "launch_limits.h"
#include "result.h"

struct request {
    /* The caller sets these. */
    const struct archive *archive;
    size_t solver_number; /* In the archive's manifest. */
    const struct target *device;
    struct cache *cache;
    struct result *result;
    kbake_error *error;
    /* request_start sets these. */
    const struct index *index;
    const struct value *problem;
    int64_t num_cu; /* As the expressions see it. */
    struct text gpu;
    struct launch_limits limits;
    struct scope scope;
    kbake_error *fault; /* Why a config was passed over as unable to launch; its status is KBAKE_OK if none was. */
};

/* Reads the index and the problem. Fails with KBAKE_NOT_APPLICABLE if the solver does not serve the problem. */
bool request_start(struct request *request, const kbake_query *query);

/* The first `valid` clause that a config breaks, or NULL. The scope then holds that config. */
bool request_check_config(struct request *request, struct value config, const struct expression **broken);

/* `*is_found` is false unless the config is valid, and every kernel that it needs is here and can launch. */
bool request_solve(struct request *request, const char *origin, struct value config, kbake_solution *solution,
                   bool *is_found);
