/* Makes each of the library's own allocations fail in turn, while it opens the archive of kernels/ that the argument
 * names and selects from it. Prints how many there were. The linker sends the library's calls here. */
#include <stdbool.h>

#include "check.h"

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);

static long allocations_until_failure;

void *__wrap_malloc(size_t size) { return allocations_until_failure-- ? __real_malloc(size) : NULL; }

void *__wrap_calloc(size_t count, size_t size) {
    return allocations_until_failure-- ? __real_calloc(count, size) : NULL;
}

/* A call that has failed for lack of memory must succeed when it is made again. */
static bool needs_repeating(kbake_status status) {
    CHECK(status == KBAKE_OK || (status == KBAKE_OUT_OF_MEMORY && allocations_until_failure < 0));
    return status != KBAKE_OK;
}

static unsigned use(const char *path) {
    struct gemm gemm;
    kbake_library *library;
    const kbake_solution_list *list;
    const kbake_solution *solution;
    const kbake_query *query = gemm_query(&gemm, "F16", 1024, 1024, 8192);
    if (needs_repeating(kbake_open(path, NULL, NULL, &library, NULL)))
        CHECK(kbake_open(path, NULL, NULL, &library, NULL) == KBAKE_OK);
    if (needs_repeating(kbake_candidates(library, query, &list, NULL)))
        CHECK(kbake_candidates(library, query, &list, NULL) == KBAKE_OK);
    const kbake_solution *last = &list->solutions[list->count - 1];
    if (needs_repeating(kbake_select_config(library, query, last->config, last->config_count, &solution, NULL)))
        CHECK(kbake_select_config(library, query, last->config, last->config_count, &solution, NULL) == KBAKE_OK);
    const unsigned sum = sum_of_code(solution) + (unsigned)list->count;
    kbake_solution_free(solution);
    kbake_solution_list_free(list);
    kbake_close(library);
    return sum;
}

int main(int count, char **words) {
    if (count != 2)
        return EXIT_FAILURE;
    allocations_until_failure = -1;
    const unsigned sum = use(words[1]);
    const long allocations = -1 - allocations_until_failure;
    for (long n = 0; n < allocations; n++) {
        allocations_until_failure = n;
        CHECK(use(words[1]) == sum);
    }
    printf("%ld\n", allocations);
    return EXIT_SUCCESS;
}
