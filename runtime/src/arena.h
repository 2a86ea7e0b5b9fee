/* Memory that is handed out in pieces and freed as a whole. An arena that is all zero is empty. */
#pragma once

#include <stddef.h>

#include "error.h"

struct arena {
    struct arena_chunk *first;
    struct arena_chunk *current;
    size_t used;  /* Of the current chunk. */
    size_t bytes; /* Of all chunks. */
};

/* Zeroed memory for `count` items. It is NULL only after a failure, even if the count is 0. */
void *arena_allocate(struct arena *arena, size_t count, size_t size, kbake_error *error);

#define ARENA_NEW(arena, type, count, error) ((type *)arena_allocate(arena, count, sizeof(type), error))

/* Makes room for one more item in an array of `count`, and returns the array, which may have moved. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size, kbake_error *error);

/* A copy, with a zero byte after it. */
char *arena_copy(struct arena *arena, const char *bytes, size_t length, kbake_error *error);

/* Takes back every piece. A small arena keeps its chunks, so that the same work again allocates nothing. */
void arena_reset(struct arena *arena);

void arena_free(struct arena *arena);
