/* Selection across a library's archives: the first one that runs on the device and has an answer gives it. */
#include <inttypes.h>

#include "answers.h"
#include "library.h"
#include "miss_log.h"

struct question {
    enum { BEST, GIVEN_CONFIG, CANDIDATES } kind;
    kbake_library *library;
    const kbake_query *query;
    const kbake_value *config;
    size_t config_count;
    struct target device;
    struct result *result;
    kbake_error *error;
};

/* The archives that run on the device, the best first. */
struct ranking {
    const struct archive **archives;
    size_t count;
};

static void describe_archs(const kbake_library *library, kbake_error *error) {
    for (size_t n = 0; n < library->package.arch_count; n++)
        error_append(error, "%s%s", n ? ", " : "", library->package.archs[n]);
}

static bool read_device(struct question *question) {
    const kbake_library *library = question->library;
    const kbake_query *query = question->query;
    if (query->num_cu < 0)
        return FAIL(question->error, KBAKE_BAD_ARGUMENT,
                    "num_cu=%" PRId64 ": give the device's multiprocessor count, or 0", query->num_cu);
    if (query->arch)
        return target_parse(text_of(query->arch), &question->device, question->error);
    question->device = library->archives[0]->manifest.target;
    if (library->archive_count > 1) {
        error_set(question->error, KBAKE_BAD_ARGUMENT, "%s holds ", library->path);
        describe_archs(library, question->error);
        error_append(question->error, "; say which arch the device has");
    }
    return library->archive_count == 1;
}

static int rank(const struct question *question, const struct archive *archive) {
    return target_rank(&archive->manifest.target, archive->manifest.processors, &question->device);
}

static bool rank_archives(const struct question *question, struct ranking *ranking) {
    const kbake_library *library = question->library;
    struct arena *arena = &question->result->search;
    *ranking = (struct ranking){ARENA_NEW(arena, const struct archive *, library->archive_count, question->error), 0};
    for (size_t n = 0; ranking->archives && n < library->archive_count; n++) {
        const int own_rank = rank(question, library->archives[n]);
        if (own_rank == DOES_NOT_RUN)
            continue;
        size_t at = ranking->count++;
        for (; at > 0 && rank(question, ranking->archives[at - 1]) > own_rank; at--)
            ranking->archives[at] = ranking->archives[at - 1];
        ranking->archives[at] = library->archives[n];
    }
    return ranking->archives;
}

static bool is_excluded(const struct ranking *ranking, const char *solver) {
    for (size_t n = 0; n < ranking->count; n++) {
        const struct value excluded = ranking->archives[n]->manifest.excluded;
        for (size_t each = 0; each < excluded.length; each++) {
            if (text_is(value_text(excluded.items[each]), solver))
                return true;
        }
    }
    return false;
}

/* For when no archive that runs on the device has the solver. */
static bool refuse_as_absent(const struct question *question, const struct ranking *ranking) {
    const char *path = question->library->path;
    const char *solver = question->query->solver;
    kbake_error *error = question->error;
    char device[TARGET_TEXT_SIZE];
    target_spell(&question->device, device);
    if (!ranking->count) {
        error_set(error, KBAKE_NO_KERNEL, "%s has no archive that runs on %s, only ", path, device);
        describe_archs(question->library, error);
        error_append(error, "; give the device's whole target ID, or build one with `scons arch=%s`", device);
    } else if (is_excluded(ranking, solver)) {
        error_set(error, KBAKE_NO_KERNEL, "%s was excluded from %s; build it without exclude=%s", solver, path, solver);
    } else {
        error_set(error, KBAKE_NO_KERNEL, "%s has no solver " QUOTED " for %s", path, solver, device);
        names_suggest(&ranking->archives[0]->manifest.solver_names, error);
    }
    return false;
}

static size_t solver_number(const struct question *question, const struct archive *archive) {
    return names_find(&archive->manifest.solver_names, text_of(question->query->solver));
}

static bool ask_archive(const struct question *question, const struct archive *archive, size_t solver,
                        kbake_error *error) {
    kbake_error fault;
    struct request request = {.archive = archive,
                              .solver_number = solver,
                              .device = &question->device,
                              .cache = &question->library->cache,
                              .result = question->result,
                              .error = error,
                              .fault = &fault};
    if (!request_start(&request, question->query))
        return false;
    if (question->kind == GIVEN_CONFIG)
        return answer_config(&request, question->config, question->config_count);
    return question->kind == BEST ? answer_best(&request) : answer_candidates(&request);
}

/* If every archive refuses, the first that has no kernel is reported, else the first that does not apply. */
static bool ask_archives(const struct question *question) {
    struct ranking ranking;
    bool has_empty_list = false;
    if (!rank_archives(question, &ranking))
        return false;
    for (size_t n = 0; n < ranking.count; n++) {
        const size_t solver = solver_number(question, ranking.archives[n]);
        if (solver == NOT_FOUND)
            continue;
        kbake_error error;
        if (ask_archive(question, ranking.archives[n], solver, &error)) {
            if (question->kind != CANDIDATES || question->result->list.count)
                return true;
            has_empty_list = true;
            continue;
        }
        const bool is_refusal = error.status == KBAKE_NO_KERNEL || error.status == KBAKE_NOT_APPLICABLE;
        const kbake_status so_far = question->error->status;
        if (!is_refusal || so_far == KBAKE_OK || (so_far == KBAKE_NOT_APPLICABLE && error.status == KBAKE_NO_KERNEL))
            *question->error = error;
        if (!is_refusal)
            return false;
    }
    return has_empty_list || (question->error->status == KBAKE_OK && refuse_as_absent(question, &ranking));
}

/* The archive that says which fields a miss has. One that serves the device has most likely had its index read. */
static const struct archive *archive_with_solver(const struct question *question) {
    const struct archive *first = NULL;
    for (size_t n = 0; n < question->library->archive_count; n++) {
        const struct archive *archive = question->library->archives[n];
        if (solver_number(question, archive) == NOT_FOUND)
            continue;
        if (rank(question, archive) != DOES_NOT_RUN)
            return archive;
        first = first ? first : archive;
    }
    return first;
}

/* Nothing is noted for a solver that no archive has, or for a problem that does not have its fields. */
static void note_miss(const struct question *question, const char *origin) {
    kbake_library *library = question->library;
    const kbake_query *query = question->query;
    struct arena *arena = &question->result->search;
    kbake_error unwanted;
    const struct archive *archive = archive_with_solver(question);
    struct cached *index =
        archive ? archive_index(archive, &library->cache, solver_number(question, archive), &unwanted) : NULL;
    if (!index)
        return;
    const struct domains *fields = &index->index->solver.fields;
    struct value *problem = ARENA_NEW(arena, struct value, fields->names.count, &unwanted);
    if (problem && domains_check(fields, query->problem, query->problem_count, problem, arena, &unwanted)) {
        char arch[TARGET_TEXT_SIZE];
        target_spell(&question->device, arch);
        const struct miss miss = {
            library->package.name, query->solver, arch, query->num_cu, origin, fields, problem, query->gpu};
        miss_log_note(library->miss_log, &miss, arena);
    }
    cached_release(index);
}

static void note_if_missed(const struct question *question, bool is_answered) {
    const char *origin = is_answered ? question->result->solution.origin : "none";
    if (is_answered ? strcmp(origin, "default") == 0 || strcmp(origin, "nearest") == 0
                    : question->error->status == KBAKE_NO_KERNEL)
        note_miss(question, origin);
}

/* The result is NULL after a failure. */
static struct result *ask(struct question question, bool has_place) {
    error_clear(question.error);
    if (!question.library || !question.query || !question.query->solver || !has_place) {
        error_set(question.error, KBAKE_BAD_ARGUMENT,
                  "the library, the query, its solver or the place for the result is NULL");
        return NULL;
    }
    question.result = read_device(&question) ? result_take(question.library->pool, question.error) : NULL;
    if (!question.result)
        return NULL;
    const bool is_answered = ask_archives(&question);
    if (question.kind == BEST && question.library->miss_log)
        note_if_missed(&question, is_answered);
    result_finish(question.result);
    if (!is_answered) {
        result_free(question.result);
        return NULL;
    }
    error_clear(question.error);
    return question.result;
}

static kbake_status ask_for_solution(struct question question, const kbake_solution **solution) {
    kbake_error unwanted;
    question.error = question.error ? question.error : &unwanted;
    const struct result *result = ask(question, solution);
    if (solution)
        *solution = result ? &result->solution : NULL;
    return question.error->status;
}

kbake_status kbake_select(kbake_library *library, const kbake_query *query, const kbake_solution **solution,
                          kbake_error *error) {
    return ask_for_solution((struct question){BEST, library, query, .error = error}, solution);
}

kbake_status kbake_select_config(kbake_library *library, const kbake_query *query, const kbake_value *config,
                                 size_t config_count, const kbake_solution **solution, kbake_error *error) {
    return ask_for_solution((struct question){GIVEN_CONFIG, library, query, config, config_count, .error = error},
                            solution);
}

kbake_status kbake_candidates(kbake_library *library, const kbake_query *query, const kbake_solution_list **list,
                              kbake_error *error) {
    kbake_error unwanted;
    error = error ? error : &unwanted;
    const struct result *result = ask((struct question){CANDIDATES, library, query, .error = error}, list);
    if (list)
        *list = result ? &result->list : NULL;
    return error->status;
}
