#include "result.h"

#include <stdlib.h>

enum { MOST_SPARES = 32 };

struct held {
    struct cached *item;
    struct held *next;
};

struct pool {
    pthread_mutex_t lock;
    struct result *spares;
    size_t spare_count;
    size_t in_use;
    bool is_closed;
};

struct pool *pool_create(kbake_error *error) {
    struct pool *pool = calloc(1, sizeof *pool);
    if (pool && pthread_mutex_init(&pool->lock, NULL) == 0)
        return pool;
    free(pool);
    (void)FAIL_NO_MEMORY(error);
    return NULL;
}

static void destroy_result(struct result *result) {
    arena_free(&result->output);
    arena_free(&result->search);
    arena_free(&result->values);
    free(result);
}

/* Unlocks the pool, and frees it if nothing refers to it any more. */
static void leave(struct pool *pool) {
    const bool is_done = pool->is_closed && !pool->in_use;
    pthread_mutex_unlock(&pool->lock);
    if (is_done) {
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

void pool_close(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->is_closed = true;
    while (pool->spares) {
        struct result *spare = pool->spares;
        pool->spares = spare->next_spare;
        destroy_result(spare);
    }
    leave(pool);
}

struct result *result_take(struct pool *pool, kbake_error *error) {
    pthread_mutex_lock(&pool->lock);
    struct result *result = pool->spares;
    if (result) {
        pool->spares = result->next_spare;
        pool->spare_count--;
    } else {
        result = calloc(1, sizeof *result);
    }
    pool->in_use += result != NULL;
    pthread_mutex_unlock(&pool->lock);
    if (result)
        result->pool = pool;
    else
        (void)FAIL_NO_MEMORY(error);
    return result;
}

bool result_hold(struct result *result, struct cached *item, kbake_error *error) {
    struct held *held = ARENA_NEW(&result->output, struct held, 1, error);
    if (!held) {
        cached_release(item);
        return false;
    }
    *held = (struct held){item, result->held};
    result->held = held;
    return true;
}

void result_finish(struct result *result) {
    arena_reset(&result->search);
    arena_reset(&result->values);
}

void result_free(struct result *result) {
    for (; result->held; result->held = result->held->next)
        cached_release(result->held->item);
    arena_reset(&result->output);
    result->list = (kbake_solution_list){0};
    struct pool *pool = result->pool;
    pthread_mutex_lock(&pool->lock);
    const bool is_kept = !pool->is_closed && pool->spare_count < MOST_SPARES;
    if (is_kept) {
        result->next_spare = pool->spares;
        pool->spares = result;
        pool->spare_count++;
    }
    pool->in_use--;
    leave(pool);
    if (!is_kept)
        destroy_result(result);
}

void kbake_solution_free(const kbake_solution *solution) {
    if (solution)
        result_free((struct result *)((char *)solution - offsetof(struct result, solution)));
}

void kbake_solution_list_free(const kbake_solution_list *list) {
    if (list)
        result_free((struct result *)((char *)list - offsetof(struct result, list)));
}
