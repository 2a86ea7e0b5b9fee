/* A hash table that finds the items of an array, by their numbers. The caller hashes and compares the keys. */
#pragma once

#include "arena.h"
#include "text.h"

#define NOT_FOUND SIZE_MAX

struct table {
    uint32_t *heads; /* For each bucket: 1 more than the number of the item that was added last, or 0. */
    uint32_t *next;  /* For each item: the same, of the item that was added to its bucket before it. */
    size_t mask;
};

/* `count` is the number of items, which the limits of an archive keep far below 2^32. */
bool table_create(struct table *table, struct arena *arena, size_t count, kbake_error *error);

void table_add(struct table *table, uint64_t hash, size_t number);

/* The items that may have that hash, the last added first. They end with NOT_FOUND. */
static inline size_t table_first(const struct table *table, uint64_t hash) {
    return (size_t)table->heads[hash & table->mask] - 1;
}

static inline size_t table_next(const struct table *table, size_t number) { return (size_t)table->next[number] - 1; }

/* Each of these adds one more part to a hash, which starts as 0. */
static inline uint64_t hash_integer(uint64_t hash, uint64_t integer) {
    hash = (hash + integer + 1) * UINT64_C(0x9E3779B97F4A7C15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

uint64_t hash_text(uint64_t hash, struct text text);

/* A list of names, with a table over them. */
struct names {
    struct text *items;
    size_t count;
    struct table table;
};

bool names_create(struct names *names, struct arena *arena, size_t capacity, kbake_error *error);

/* The name gets the next number. It is not copied. */
void names_add(struct names *names, struct text name);

/* The number of the last item with that name, or NOT_FOUND. */
size_t names_find(const struct names *names, struct text name);

/* Adds the names to a message, as the remedy for a misspelt one. */
void names_suggest(const struct names *names, kbake_error *error);
