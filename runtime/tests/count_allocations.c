/* Prints how often anything in the process allocates during a first select, and then during 1,000 more. Its arguments
 * are a path, a solver, an arch, and the problem's names and values. It replaces glibc's allocator with a counting one.
 */
#include "check.h"

enum { MOST_FIELDS = 16, REPEATS = 1000 };

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

static size_t allocations;

void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size) {
    allocations++;
    return __libc_realloc(memory, size);
}

static size_t count_selects(kbake_library *library, const kbake_query *query, int repeats) {
    const size_t before = allocations;
    for (int n = 0; n < repeats; n++) {
        const kbake_solution *solution;
        CHECK(kbake_select(library, query, &solution, NULL) == KBAKE_OK);
        kbake_solution_free(solution);
    }
    return allocations - before;
}

int main(int count, char **words) {
    if (count < 4)
        return EXIT_FAILURE;
    kbake_value problem[MOST_FIELDS];
    kbake_query query = {.solver = words[2], .arch = words[3], .problem = problem};
    for (int n = 4; n + 1 < count && query.problem_count < MOST_FIELDS; n += 2)
        problem[query.problem_count++] = (kbake_value){words[n], KBAKE_WORD, 0, words[n + 1]};
    kbake_library *library;
    CHECK(kbake_open(words[1], NULL, NULL, &library, NULL) == KBAKE_OK);
    const size_t first = count_selects(library, &query, 1);
    const size_t later = count_selects(library, &query, REPEATS);
    kbake_close(library);
    printf("%zu %zu\n", first, later);
    return EXIT_SUCCESS;
}
