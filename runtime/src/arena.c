#include "arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 8, SMALLEST_CHUNK = 4096, LARGEST_SHARED_CHUNK = 1 << 20, MOST_KEPT = 512 << 10 };

/* The address sanitizer sees an overrun only if each piece is an allocation of its own. */
#ifdef KBAKE_SEPARATE_PIECES
static const bool separate_pieces = true;
#else
static const bool separate_pieces = false;
#endif

struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
    alignas(ALIGNMENT) char bytes[];
};

/* Moves on to a chunk with room for that many bytes: one that was kept, or else a new one. */
static bool next_chunk(struct arena *arena, size_t bytes) {
    struct arena_chunk **link = arena->current ? &arena->current->next : &arena->first;
    while (*link && (*link)->size < bytes)
        link = &(*link)->next;
    if (!*link) {
        size_t size = arena->bytes < SMALLEST_CHUNK ? SMALLEST_CHUNK : arena->bytes;
        if (size > LARGEST_SHARED_CHUNK)
            size = LARGEST_SHARED_CHUNK;
        if (size < bytes || separate_pieces)
            size = bytes;
        *link = malloc(sizeof(struct arena_chunk) + size);
        if (!*link)
            return false;
        (*link)->next = NULL;
        (*link)->size = size;
        arena->bytes += size;
    }
    arena->current = *link;
    arena->used = 0;
    return true;
}

void *arena_allocate(struct arena *arena, size_t count, size_t size, kbake_error *error) {
    size_t bytes;
    const bool is_too_large = __builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2;
    const bool has_room = arena->current && arena->used + bytes <= arena->current->size;
    if (is_too_large || !(has_room || next_chunk(arena, bytes))) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    void *piece = arena->current->bytes + arena->used;
    arena->used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return memset(piece, 0, bytes);
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size, kbake_error *error) {
    if (count < *capacity)
        return items;
    void *larger = arena_allocate(arena, 2 * count + 4, size, error);
    if (!larger)
        return NULL;
    *capacity = 2 * count + 4;
    return count ? memcpy(larger, items, count * size) : larger;
}

char *arena_copy(struct arena *arena, const char *bytes, size_t length, kbake_error *error) {
    char *copy = ARENA_NEW(arena, char, length + 1, error);
    return copy && length ? memcpy(copy, bytes, length) : copy;
}

void arena_reset(struct arena *arena) {
    if (arena->bytes > MOST_KEPT || separate_pieces)
        arena_free(arena);
    arena->current = arena->first;
    arena->used = 0;
}

void arena_free(struct arena *arena) {
    while (arena->first) {
        struct arena_chunk *chunk = arena->first;
        arena->first = chunk->next;
        free(chunk);
    }
    *arena = (struct arena){0};
}
