/* Times kbake_select for benchmarks/selection.py. Its arguments are a folder, a solver and a number of rounds.
 *
 * Each line of standard input is a problem: a dtype or "-" for none, then m, n and k. The first round loads the code
 * and prints each answer. The mean CPU seconds of a call in the timed rounds come last. */
#include <inttypes.h>
#include <kbake.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_PROBLEMS = 100000 };

static struct problem {
    char dtype[8];
    int64_t sizes[3];
} problems[MOST_PROBLEMS];

static const kbake_solution *select_one(kbake_library *library, const char *solver, const struct problem *problem) {
    const kbake_value values[] = {kbake_integer("m", problem->sizes[0]), kbake_integer("n", problem->sizes[1]),
                                  kbake_integer("k", problem->sizes[2]), kbake_text("dtype", problem->dtype)};
    const kbake_query query = {solver, "gfx90a", 104, values, strcmp(problem->dtype, "-") == 0 ? 3 : 4, NULL};
    const kbake_solution *solution;
    kbake_error error;
    if (kbake_select(library, &query, &solution, &error) != KBAKE_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
    return solution;
}

int main(int argc, char **argv) {
    kbake_library *library;
    if (argc != 4 || kbake_open(argv[1], NULL, NULL, &library, NULL) != KBAKE_OK)
        return EXIT_FAILURE;
    size_t count = 0;
    for (struct problem *next = problems; count < MOST_PROBLEMS; next++, count++) {
        if (scanf("%7s %" SCNd64 " %" SCNd64 " %" SCNd64, next->dtype, &next->sizes[0], &next->sizes[1],
                  &next->sizes[2]) != 4)
            break;
        const kbake_solution *solution = select_one(library, argv[2], next);
        printf("%s", solution->origin);
        for (size_t n = 0; n < solution->config_count; n++)
            printf(" %" PRId64, solution->config[n].integer);
        printf("\n");
        kbake_solution_free(solution);
    }
    const long rounds = strtol(argv[3], NULL, 10);
    const clock_t start = clock();
    for (long round = 0; round < rounds; round++) {
        for (size_t n = 0; n < count; n++)
            kbake_solution_free(select_one(library, argv[2], &problems[n]));
    }
    printf("%g\n", (double)(clock() - start) / CLOCKS_PER_SEC / (double)rounds / (double)count);
    kbake_close(library);
    return EXIT_SUCCESS;
}
