/* Checks one promise of kbake.h, which the first argument names, on the library of kernels/, which the second names. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { PROBLEMS = 8, THREADS = 4, ROUNDS = 150 };

static const kbake_solution *select_numbered(kbake_library *library, size_t number) {
    static const int64_t sizes[PROBLEMS / 2][3] = {{8, 8, 8}, {512, 512, 512}, {1024, 1024, 8192}, {4096, 4096, 4096}};
    const int64_t *size = sizes[number % PROBLEMS / 2];
    const kbake_solution *solution;
    struct gemm gemm;
    CHECK(kbake_select(library, gemm_query(&gemm, number % 2 ? "f16" : "f32", size[0], size[1], size[2]), &solution,
                       NULL) == KBAKE_OK);
    return solution;
}

static unsigned sum_numbered(kbake_library *library, size_t number) {
    const kbake_solution *solution = select_numbered(library, number);
    const unsigned sum = sum_of_code(solution);
    kbake_solution_free(solution);
    return sum;
}

static void results_outlive_the_library(kbake_library *library) {
    struct gemm gemm;
    const kbake_solution_list *list;
    const kbake_solution *solution = select_numbered(library, 0);
    const unsigned sum = sum_of_code(solution);
    CHECK(kbake_candidates(library, gemm_query(&gemm, "f32", 8, 8, 8), &list, NULL) == KBAKE_OK);
    kbake_close(library);
    CHECK(list->count > 1 && sum_of_code(solution) == sum && sum_of_code(&list->solutions[0]) == sum);
    kbake_solution_list_free(list);
    CHECK(strcmp(solution->arch, "gfx90a") == 0 && strcmp(solution->kernels[0].entry, "gemm") == 0);
    CHECK(strcmp(solution->config[0].name, "tile_m") == 0 && strcmp(solution->kernels[0].args[0].name, "a") == 0);
    CHECK((uintptr_t)solution->kernels[0].code % 16 == 0 && solution->kernels[0].block[2] == 1);
    kbake_solution_free(solution);
}

static void expect_bad_argument(kbake_library *library, const kbake_query *query, const char *words) {
    const kbake_solution unset = {0};
    const kbake_solution *solution = &unset;
    kbake_error error;
    CHECK(kbake_select(library, query, &solution, NULL) == KBAKE_BAD_ARGUMENT && !solution);
    CHECK(kbake_select(library, query, &solution, &error) == error.status && strstr(error.message, words));
}

static void wrong_calls_are_refused(kbake_library *library) {
    struct gemm gemm;
    kbake_library *other = library;
    const kbake_solution *solution;
    CHECK(kbake_open(NULL, NULL, NULL, &other, NULL) == KBAKE_BAD_ARGUMENT && !other);
    CHECK(kbake_open(".", NULL, NULL, NULL, NULL) == KBAKE_BAD_ARGUMENT);
    CHECK(kbake_select(library, gemm_query(&gemm, "f16", 8, 8, 8), NULL, NULL) == KBAKE_BAD_ARGUMENT);
    CHECK(kbake_candidates(library, &gemm.query, NULL, NULL) == KBAKE_BAD_ARGUMENT);
    CHECK(kbake_select_config(library, &gemm.query, NULL, 3, &solution, NULL) == KBAKE_BAD_ARGUMENT);
    expect_bad_argument(NULL, &gemm.query, "NULL");
    expect_bad_argument(library, NULL, "NULL");
    expect_bad_argument(library, &(kbake_query){0}, "NULL");
    expect_bad_argument(library, &(kbake_query){"gemm", "gfx90a", 0, NULL, 4, NULL}, "NULL");
    expect_bad_argument(library, &(kbake_query){"gemm", "gfx90a", -1, gemm.problem, 4, NULL}, "num_cu=-1");
    expect_bad_argument(library, gemm_query(&gemm, NULL, 8, 8, 8), "'dtype': its text is NULL");
    gemm.problem[0] = gemm.problem[1];
    expect_bad_argument(library, &gemm.query, "'m' is given twice");
    gemm.problem[0].name = NULL;
    expect_bad_argument(library, &gemm.query, "NULL");
    CHECK(!kbake_get_package(NULL) && !kbake_get_cache_size(NULL));
    kbake_set_cache_limit(NULL, 0);
    kbake_solution_free(NULL);
    kbake_solution_list_free(NULL);
    kbake_close(NULL);
    kbake_close(library);
}

/* Returns what the cache then holds. */
static size_t sum_all(kbake_library *library, unsigned sums[PROBLEMS]) {
    for (size_t n = 0; n < PROBLEMS; n++)
        sums[n] = sum_numbered(library, n);
    return kbake_get_cache_size(library);
}

static void the_cache_keeps_its_limit(kbake_library *library) {
    unsigned sums[PROBLEMS];
    const size_t whole = sum_all(library, sums);
    const kbake_solution *held = select_numbered(library, 0);
    CHECK(whole > held->kernels[0].code_size);
    for (size_t tenths = 10; tenths-- > 0;) {
        const size_t limit = whole * tenths / 10;
        kbake_set_cache_limit(library, limit);
        for (size_t n = 0; n < PROBLEMS; n++)
            CHECK(kbake_get_cache_size(library) <= limit && sum_numbered(library, n) == sums[n]);
    }
    CHECK(sum_of_code(held) == sums[0]);
    kbake_solution_free(held);
    kbake_close(library);
}

struct worker {
    kbake_library *library;
    const unsigned *sums;
    size_t whole;
    size_t first;
};

/* It changes the limit now and then, so that items are loaded and dropped all the time. It returns a solution. */
static void *work(void *context) {
    const struct worker *worker = context;
    for (size_t n = worker->first; n < worker->first + ROUNDS; n++) {
        CHECK(sum_numbered(worker->library, n) == worker->sums[n % PROBLEMS]);
        if (n % 7 == 0)
            kbake_set_cache_limit(worker->library, worker->whole * (n % 5) / 4);
    }
    return (void *)select_numbered(worker->library, worker->first);
}

static void threads_share_a_library(kbake_library *library) {
    unsigned sums[PROBLEMS];
    const size_t whole = sum_all(library, sums);
    pthread_t threads[THREADS];
    struct worker workers[THREADS];
    for (size_t n = 0; n < THREADS; n++) {
        workers[n] = (struct worker){library, sums, whole, n};
        CHECK(pthread_create(&threads[n], NULL, work, &workers[n]) == 0);
    }
    for (size_t n = 0; n < THREADS; n++) {
        void *solution = NULL;
        CHECK(pthread_join(threads[n], &solution) == 0);
        kbake_solution_free(solution);
    }
    kbake_close(library);
}

/* Both processes read the one open file at the same time. */
static void a_forked_process_shares_a_library(kbake_library *library) {
    unsigned sums[PROBLEMS];
    sum_all(library, sums);
    kbake_set_cache_limit(library, 0);
    const pid_t child = fork();
    for (size_t n = 0; n < ROUNDS; n++)
        CHECK(sum_numbered(library, n) == sums[n % PROBLEMS]);
    kbake_close(library);
    int status = 0;
    CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*check)(kbake_library *library);
    } promises[] = {
        {"results_outlive_the_library", results_outlive_the_library},
        {"wrong_calls_are_refused", wrong_calls_are_refused},
        {"the_cache_keeps_its_limit", the_cache_keeps_its_limit},
        {"threads_share_a_library", threads_share_a_library},
        {"a_forked_process_shares_a_library", a_forked_process_shares_a_library},
    };
    for (size_t n = 0; count == 3 && n < sizeof promises / sizeof *promises; n++) {
        if (strcmp(words[1], promises[n].name) == 0) {
            kbake_library *library;
            CHECK(kbake_open(words[2], NULL, NULL, &library, NULL) == KBAKE_OK);
            promises[n].check(library);
            return EXIT_SUCCESS;
        }
    }
    return EXIT_FAILURE;
}
