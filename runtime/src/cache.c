#include "cache.h"

#include <stdlib.h>

#include "table.h"

static size_t cost(const struct cached *item) { return sizeof *item + item->arena.bytes + item->size; }

/* The pointer that leads to that item in its bucket, or else the NULL at the bucket's end. */
static struct cached **link_to(struct cache *cache, const void *owner, size_t number) {
    struct cached **link = &cache->buckets[hash_integer(hash_integer(0, (uintptr_t)owner), number) % CACHE_BUCKETS];
    while (*link && ((*link)->owner != owner || (*link)->number != number))
        link = &(*link)->next_in_bucket;
    return link;
}

static void remove_from_order(struct cache *cache, struct cached *item) {
    *(item == cache->newest ? &cache->newest : &item->newer->older) = item->older;
    *(item == cache->oldest ? &cache->oldest : &item->older->newer) = item->newer;
}

static void make_newest(struct cache *cache, struct cached *item) {
    item->newer = NULL;
    item->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = item;
    cache->newest = item;
}

static void shrink(struct cache *cache) {
    while (cache->size > cache->limit && cache->oldest) {
        struct cached *item = cache->oldest;
        remove_from_order(cache, item);
        *link_to(cache, item->owner, item->number) = item->next_in_bucket;
        cache->size -= cost(item);
        cached_release(item);
    }
}

static struct cached *find(struct cache *cache, const void *owner, size_t number) {
    pthread_mutex_lock(&cache->lock);
    struct cached *item = *link_to(cache, owner, number);
    if (item) {
        item->users++;
        remove_from_order(cache, item);
        make_newest(cache, item);
    }
    pthread_mutex_unlock(&cache->lock);
    return item;
}

/* An item that is larger than the whole limit is not kept, and so does not push the others out. */
static void keep(struct cache *cache, struct cached *item) {
    pthread_mutex_lock(&cache->lock);
    if (cost(item) <= cache->limit) {
        cache->size += cost(item);
        shrink(cache);
        item->users++;
        *link_to(cache, item->owner, item->number) = item;
        make_newest(cache, item);
    }
    pthread_mutex_unlock(&cache->lock);
}

static struct cached *load_new(struct cache *cache, const void *owner, size_t number, cache_loader *load,
                               const void *context, kbake_error *error) {
    struct cached *item = calloc(1, sizeof *item);
    if (!item) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    item->owner = owner;
    item->number = number;
    atomic_init(&item->users, 1);
    if (!load(item, context, error)) {
        cached_release(item);
        return NULL;
    }
    keep(cache, item);
    return item;
}

struct cached *cache_get(struct cache *cache, const void *owner, size_t number, cache_loader *load, const void *context,
                         kbake_error *error) {
    struct cached *item = find(cache, owner, number);
    if (item)
        return item;
    pthread_mutex_lock(&cache->loading);
    item = find(cache, owner, number); /* Another thread may have loaded it meanwhile. */
    if (!item)
        item = load_new(cache, owner, number, load, context, error);
    pthread_mutex_unlock(&cache->loading);
    return item;
}

void cached_release(struct cached *item) {
    if (item && --item->users == 0) {
        arena_free(&item->arena);
        free(item->bytes);
        free(item);
    }
}

void cache_set_limit(struct cache *cache, size_t limit) {
    pthread_mutex_lock(&cache->lock);
    cache->limit = limit;
    shrink(cache);
    pthread_mutex_unlock(&cache->lock);
}

size_t cache_size(struct cache *cache) {
    pthread_mutex_lock(&cache->lock);
    const size_t size = cache->size;
    pthread_mutex_unlock(&cache->lock);
    return size;
}

bool cache_create(struct cache *cache, kbake_error *error) {
    pthread_mutexattr_t recursive;
    if (pthread_mutexattr_init(&recursive) != 0)
        return FAIL_NO_MEMORY(error);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    const bool is_made =
        pthread_mutex_init(&cache->loading, &recursive) == 0 && pthread_mutex_init(&cache->lock, NULL) == 0;
    pthread_mutexattr_destroy(&recursive);
    cache->limit = KBAKE_DEFAULT_CACHE_LIMIT;
    return is_made || FAIL_NO_MEMORY(error);
}

void cache_destroy(struct cache *cache) {
    cache_set_limit(cache, 0);
    pthread_mutex_destroy(&cache->lock);
    pthread_mutex_destroy(&cache->loading);
}
