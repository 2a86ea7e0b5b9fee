/* The three answers that one archive can give to a request that has been started. They go into its result. */
#pragma once

#include "request.h"

bool answer_best(struct request *request);

bool answer_config(struct request *request, const kbake_value *config, size_t count);

/* It succeeds even if the list is empty. */
bool answer_candidates(struct request *request);
