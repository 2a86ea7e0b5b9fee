/* What the test programs share. */
#pragma once

#include <kbake.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(int holds, const char *condition, const char *file, int line) {
    if (!holds) {
        (void)fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
        abort();
    }
}

#define CHECK(condition) check(!!(condition), #condition, __FILE__, __LINE__)

/* Reads all of a solution's code. It is the first half of an Adler-32 checksum, which the Python side can compute. */
static inline unsigned sum_of_code(const kbake_solution *solution) {
    unsigned sum = 1;
    for (size_t kernel = 0; kernel < solution->kernel_count; kernel++) {
        for (size_t n = 0; n < solution->kernels[kernel].code_size; n++)
            sum = (sum + ((const unsigned char *)solution->kernels[kernel].code)[n]) % 65521;
    }
    return sum;
}

/* A problem for the GEMM of kernels/, on gfx90a. */
struct gemm {
    kbake_value problem[4];
    kbake_query query;
};

static inline const kbake_query *gemm_query(struct gemm *gemm, const char *dtype, int64_t m, int64_t n, int64_t k) {
    *gemm = (struct gemm){
        {kbake_text("dtype", dtype), kbake_integer("m", m), kbake_integer("n", n), kbake_integer("k", k)},
        {"gemm", "gfx90a:sramecc+:xnack-", 104, gemm->problem, 4, NULL},
    };
    return &gemm->query;
}
