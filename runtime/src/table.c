#include "table.h"

bool table_create(struct table *table, struct arena *arena, size_t count, kbake_error *error) {
    size_t buckets = 1;
    while (buckets < count)
        buckets *= 2;
    table->mask = buckets - 1;
    table->heads = ARENA_NEW(arena, uint32_t, buckets, error);
    table->next = ARENA_NEW(arena, uint32_t, count, error);
    return table->heads && table->next;
}

void table_add(struct table *table, uint64_t hash, size_t number) {
    table->next[number] = table->heads[hash & table->mask];
    table->heads[hash & table->mask] = (uint32_t)number + 1;
}

uint64_t hash_text(uint64_t hash, struct text text) {
    for (size_t n = 0; n < text.length; n++)
        hash = (hash ^ (unsigned char)text.bytes[n]) * UINT64_C(0x100000001B3);
    return hash_integer(hash, text.length);
}

bool names_create(struct names *names, struct arena *arena, size_t capacity, kbake_error *error) {
    names->count = 0;
    names->items = ARENA_NEW(arena, struct text, capacity, error);
    return names->items && table_create(&names->table, arena, capacity, error);
}

void names_add(struct names *names, struct text name) {
    names->items[names->count] = name;
    table_add(&names->table, hash_text(0, name), names->count++);
}

size_t names_find(const struct names *names, struct text name) {
    size_t n = table_first(&names->table, hash_text(0, name));
    while (n != NOT_FOUND && !text_equal(names->items[n], name))
        n = table_next(&names->table, n);
    return n;
}

void names_suggest(const struct names *names, kbake_error *error) {
    enum { MOST_SHOWN = 50 };
    error_append(error, names->count ? "; use one of " : "; there are none");
    for (size_t n = 0; n < names->count && n < MOST_SHOWN; n++)
        error_append(error, "%s%.60s", n ? ", " : "", names->items[n].bytes);
    if (names->count > MOST_SHOWN)
        error_append(error, ", ...");
}
