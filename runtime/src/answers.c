#include "answers.h"

#include "preferences.h"

static void start_message(const struct request *request, kbake_status status, const char *words) {
    error_set(request->error, status, "%s: %s", request->index->solver.name, words);
}

static void describe_config(const struct request *request, struct value config) {
    domains_describe(&request->index->solver.params, config.length ? config.items : NULL, request->error);
}

static void describe_problem(const struct request *request) {
    domains_describe(&request->index->solver.fields, request->problem, request->error);
}

/* Ends a message that has said what is missing. */
static bool refuse_as_missing(const struct request *request) {
    const char *reason = request->archive->manifest.solvers[request->solver_number].reason;
    error_append(request->error, " in %s serves ", request->archive->path);
    describe_problem(request);
    if (*reason)
        error_append(request->error, " (%s)", reason);
    error_append(request->error, "; add a tuning row or a default for it, and build again");
    return false;
}

bool answer_best(struct request *request) {
    struct preferences preferences;
    struct preference next;
    bool is_found = false;
    if (!preferences_start(&preferences, request, DEFAULTS))
        return false;
    do {
        if (!preferences_next(&preferences, &next) ||
            (next.config &&
             !request_solve(request, next.origin, next.config->values, &request->result->solution, &is_found)))
            return false;
    } while (next.config && !is_found);
    if (is_found)
        return true;
    const kbake_error *fault = request->fault;
    if (fault->status == KBAKE_OK) {
        start_message(request, KBAKE_NO_KERNEL, "no packaged config");
        return refuse_as_missing(request);
    }
    start_message(request, fault->status, "no config can launch for ");
    describe_problem(request);
    error_append(request->error, ": %s; %s", fault->message,
                 fault->status == KBAKE_NOT_APPLICABLE ? "split the problem or pad it" : "add a default that fits");
    return false;
}

/* No values at all ask for the compiler's own config, where that is the solver's last default. */
static bool read_config(struct request *request, const kbake_value *given, size_t count, struct value *config) {
    const struct solver *solver = &request->index->solver;
    struct arena *arena = &request->result->search;
    *config = solver->defaults[solver->default_count - 1].config.values;
    if (!count && !config->length)
        return true;
    struct value *values = ARENA_NEW(arena, struct value, solver->params.names.count, request->error);
    *config = list_value(values, solver->params.names.count);
    if (values && domains_check(&solver->params, given, count, values, arena, request->error))
        return true;
    error_prepend(request->error, "%s: ", solver->name);
    return false;
}

static bool find_origin(struct request *request, struct value config, const char **origin) {
    struct preferences preferences;
    struct preference next;
    if (!preferences_start(&preferences, request, DEFAULTS))
        return false;
    do {
        if (!preferences_next(&preferences, &next))
            return false;
    } while (next.config && !value_equal(next.config->values, config));
    *origin = next.config ? next.origin : "packaged";
    return true;
}

bool answer_config(struct request *request, const kbake_value *config, size_t count) {
    struct value values;
    const struct expression *broken;
    if (!read_config(request, config, count, &values) || !request_check_config(request, values, &broken))
        return false;
    const char *origin;
    bool is_found = false;
    if (!broken && !(find_origin(request, values, &origin) &&
                     request_solve(request, origin, values, &request->result->solution, &is_found)))
        return false;
    if (is_found)
        return true;
    const bool is_missing = !broken && request->fault->status == KBAKE_OK;
    start_message(request, KBAKE_NO_KERNEL, is_missing ? "no object of " : "");
    describe_config(request, values);
    if (is_missing)
        return refuse_as_missing(request);
    if (broken)
        error_append(request->error, " is not valid here: " QUOTED, broken->text);
    else
        error_append(request->error, " cannot launch here: %s", request->fault->message);
    return false;
}

bool answer_candidates(struct request *request) {
    struct result *result = request->result;
    struct preferences preferences;
    struct preference next;
    kbake_solution *solutions = NULL;
    size_t count = 0;
    size_t capacity = 0;
    if (!preferences_start(&preferences, request, PACKAGED))
        return false;
    do {
        bool is_found = false;
        solutions = arena_grow(&result->output, solutions, count, &capacity, sizeof *solutions, request->error);
        if (!solutions || !preferences_next(&preferences, &next) ||
            (next.config && !request_solve(request, next.origin, next.config->values, &solutions[count], &is_found)))
            return false;
        count += is_found;
    } while (next.config);
    result->list = (kbake_solution_list){solutions, count};
    return true;
}
