/* The memory behind a solution or a list of them. A freed result is used again, so that selection need not allocate. */
#pragma once

#include "cache.h"

struct result {
    kbake_solution solution; /* The caller gets the address of one of these two. */
    kbake_solution_list list;
    struct arena output; /* What they point to. */
    struct arena search; /* What is needed until the answer is found. */
    struct arena values; /* What expressions make for one config. */
    struct held *held;   /* The index and the code that they point to. */
    struct pool *pool;
    struct result *next_spare;
};

/* The results of one library. It lives until the library is closed and each of them is freed. */
struct pool *pool_create(kbake_error *error);

void pool_close(struct pool *pool);

struct result *result_take(struct pool *pool, kbake_error *error);

/* Keeps the item until the result is freed. It takes over the caller's reference, even if it fails. */
bool result_hold(struct result *result, struct cached *item, kbake_error *error);

/* Frees what only the search needed. */
void result_finish(struct result *result);

void result_free(struct result *result);
