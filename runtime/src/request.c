#include "request.h"

#include "kernel.h"

/* Where the count is compiled in, it is the largest built one that is not above the device's, else the smallest. */
static int64_t count_seen(const struct index *index, int64_t num_cu) {
    if (!index->solver.compiles_num_cu)
        return num_cu;
    int64_t largest = -1;
    for (size_t n = 0; n < index->counts.length; n++) {
        const int64_t count = index->counts.items[n].integer;
        if (count <= num_cu && count > largest)
            largest = count;
    }
    return largest < 0 ? index->counts.items[0].integer : largest;
}

static bool read_problem(struct request *request, const kbake_query *query) {
    const struct solver *solver = &request->index->solver;
    const struct manifest *manifest = &request->archive->manifest;
    struct result *result = request->result;
    struct value *values = ARENA_NEW(&result->search, struct value, solver->names.count, request->error);
    if (!values)
        return false;
    request->num_cu = count_seen(request->index, query->num_cu ? query->num_cu : manifest->smallest_num_cu);
    memcpy(values, manifest->arch_values, sizeof manifest->arch_values);
    values[SLOT_NUM_CU] = integer_value(request->num_cu);
    request->scope = (struct scope){values, solver->lets, solver->first_let, &result->values, request->error};
    request->problem = values + SLOT_FIRST_FIELD;
    if (domains_check(&solver->fields, query->problem, query->problem_count, values + SLOT_FIRST_FIELD, &result->search,
                      request->error))
        return true;
    error_prepend(request->error, "%s: ", solver->name);
    return false;
}

bool request_start(struct request *request, const kbake_query *query) {
    const struct manifest *manifest = &request->archive->manifest;
    const struct solver_summary *summary = &manifest->solvers[request->solver_number];
    struct cached *index = archive_index(request->archive, request->cache, request->solver_number, request->error);
    if (!index || !result_hold(request->result, index, request->error))
        return false;
    request->index = index->index;
    request->gpu = text_of(query->gpu ? query->gpu : "");
    request->limits = launch_limits_of(manifest, request->device);
    request->fault->status = KBAKE_OK;
    const struct solver *solver = &request->index->solver;
    if (summary->is_not_applicable)
        return FAIL(request->error, KBAKE_NOT_APPLICABLE, "%s does not apply: %s", solver->name, summary->reason);
    bool applies;
    if (!read_problem(request, query) || !evaluate_test(&solver->applies, &request->scope, &applies))
        return false;
    if (!applies) {
        error_set(request->error, KBAKE_NOT_APPLICABLE, "%s does not apply to ", solver->name);
        domains_describe(&solver->fields, request->problem, request->error);
        error_append(request->error, " on %s: " QUOTED " is false", manifest->arch, solver->applies.text);
    }
    return applies;
}

/* Where the compiler chooses, only the clauses that read no parameter count. */
bool request_check_config(struct request *request, struct value config, const struct expression **broken) {
    const struct solver *solver = &request->index->solver;
    solver_bind(solver, config, &request->scope);
    *broken = NULL;
    for (size_t n = 0; n < solver->valid.count && !*broken; n++) {
        const struct expression *clause = &solver->valid.items[n];
        bool holds = true;
        if ((config.length || !clause->reads_params) && !evaluate_test(clause, &request->scope, &holds))
            return false;
        *broken = holds ? NULL : clause;
    }
    return true;
}

/* The kernels whose `when` holds. */
struct needed {
    const struct variant **variants;
    size_t count;
    bool are_all_built;
    kbake_kernel *kernels;
};

static bool find_variants(struct request *request, bool has_config, struct needed *needed) {
    const struct solver *solver = &request->index->solver;
    struct scope *scope = &request->scope;
    *needed = (struct needed){.are_all_built = true};
    needed->variants = ARENA_NEW(scope->arena, const struct variant *, solver->kernel_count, request->error);
    for (size_t n = 0; needed->variants && n < solver->kernel_count; n++) {
        const struct variant **variant = &needed->variants[needed->count];
        bool holds;
        if (!evaluate_test(&solver->kernels[n].when, scope, &holds) ||
            (holds && !kernel_find_variant(request->index, n, has_config, scope, variant)))
            return false;
        needed->are_all_built = needed->are_all_built && (!holds || *variant);
        needed->count += holds;
    }
    return needed->variants;
}

static bool describe_kernels(struct request *request, struct needed *needed) {
    struct arena *output = &request->result->output;
    needed->kernels = ARENA_NEW(output, kbake_kernel, needed->count, request->error);
    for (size_t n = 0; needed->kernels && n < needed->count; n++) {
        const struct variant *variant = needed->variants[n];
        const struct launch *launch = &request->index->solver.kernels[variant->kernel];
        if (!kernel_describe(launch, variant, &request->scope, output, &needed->kernels[n])) {
            if (request->error->status == KBAKE_BAD_ARCHIVE)
                archive_blame_index(request->archive, request->solver_number, request->error);
            return false;
        }
    }
    return needed->kernels;
}

/* Of several configs' faults, the request keeps the last that is a limit of the solver, or else the last of all. */
static bool can_all_launch(struct request *request, const struct needed *needed) {
    for (size_t n = 0; n < needed->count; n++) {
        kbake_error fault;
        if (can_launch(&request->limits, &needed->kernels[n], needed->variants[n]->entry, &fault)) {
            kernel_settle_cluster(&needed->kernels[n], needed->variants[n]->entry);
            continue;
        }
        if (fault.status == KBAKE_NOT_APPLICABLE || request->fault->status != KBAKE_NOT_APPLICABLE)
            error_set(request->fault, fault.status, "kernel %zu %s", needed->variants[n]->kernel + 1, fault.message);
        return false;
    }
    return true;
}

static bool load_code(struct request *request, const struct needed *needed) {
    for (size_t n = 0; n < needed->count; n++) {
        struct cached *code = archive_code(request->archive, request->cache, request->solver_number,
                                           &request->index->objects, needed->variants[n]->object, request->error);
        if (!code || !result_hold(request->result, code, request->error))
            return false;
        needed->kernels[n].code = code->bytes;
        needed->kernels[n].code_size = code->size;
    }
    return true;
}

/* Text is copied, because it may be the caller's. */
static const kbake_value *name_config(struct request *request, struct value config) {
    struct arena *output = &request->result->output;
    kbake_value *named = ARENA_NEW(output, kbake_value, config.length, request->error);
    for (size_t n = 0; named && n < config.length; n++) {
        const char *name = request->index->solver.params.items[n].name.bytes;
        const struct value value = config.items[n];
        if (value.kind == VALUE_TEXT) {
            named[n] = kbake_text(name, arena_copy(output, value.bytes, value.length, request->error));
            if (!named[n].text)
                return NULL;
        } else {
            named[n] = value.kind == VALUE_BOOLEAN ? kbake_boolean(name, value.integer != 0)
                                                   : kbake_integer(name, value.integer);
        }
    }
    return named;
}

bool request_solve(struct request *request, const char *origin, struct value config, kbake_solution *solution,
                   bool *is_found) {
    const struct solver *solver = &request->index->solver;
    const struct expression *broken;
    struct needed needed;
    *is_found = false;
    if (!request_check_config(request, config, &broken))
        return false;
    if (broken)
        return true;
    if (!find_variants(request, config.length, &needed))
        return false;
    if (!needed.are_all_built)
        return true;
    if (!describe_kernels(request, &needed))
        return false;
    if (!can_all_launch(request, &needed))
        return true;
    const char *arch = request->archive->manifest.arch;
    *solution = (kbake_solution){
        .solver = solver->name,
        .origin = origin,
        .config = name_config(request, config),
        .config_count = config.length,
        .arch = arena_copy(&request->result->output, arch, strlen(arch), request->error),
        .num_cu = request->num_cu,
        .kernels = needed.kernels,
        .kernel_count = needed.count,
        .arguments = solver->arguments,
        .argument_count = solver->argument_count,
    };
    *is_found =
        solution->config && solution->arch && load_code(request, &needed) &&
        evaluate_size(&solver->workspace, &request->scope, &solution->workspace_bytes) &&
        kernels_add_scratch(needed.kernels, needed.variants, needed.count, &solution->workspace_bytes, request->error);
    return *is_found;
}
