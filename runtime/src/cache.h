/* Keeps what was read from the archives and used last, up to a limit in bytes. Any thread may use it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "arena.h"

/* An index, a block or a code object. It lives until the cache has dropped it and each user has released it. */
struct cached {
    /* A loader sets these. */
    struct arena arena;
    const struct index *index; /* In the arena. */
    char *bytes;               /* From malloc. */
    size_t size;               /* Of those bytes. */
    /* The rest is the cache's own. */
    const void *owner;
    size_t number;
    atomic_size_t users;
    struct cached *next_in_bucket;
    struct cached *newer;
    struct cached *older;
};

enum { CACHE_BUCKETS = 4096 };

struct cache {
    pthread_mutex_t lock;    /* Guards the rest. It is held only briefly. */
    pthread_mutex_t loading; /* Lets one thread at a time read the files, while others use what is here already. */
    size_t limit;
    size_t size;
    struct cached *newest;
    struct cached *oldest;
    struct cached *buckets[CACHE_BUCKETS];
};

/* It may itself ask the cache for another item. */
typedef bool cache_loader(struct cached *item, const void *context, kbake_error *error);

/* The cache must be all zero. */
bool cache_create(struct cache *cache, kbake_error *error);

void cache_destroy(struct cache *cache);

/* The item that an address and a number name, which is loaded if it is not there. The caller releases it. */
struct cached *cache_get(struct cache *cache, const void *owner, size_t number, cache_loader *load, const void *context,
                         kbake_error *error);

/* This needs no cache, so that a solution can outlive its library. NULL is allowed. */
void cached_release(struct cached *item);

void cache_set_limit(struct cache *cache, size_t limit);

size_t cache_size(struct cache *cache);
