/* What an index says of its code objects, and which one each variant of a kernel launches. */
#pragma once

#include "record.h"
#include "sha256.h"

/* One argument as the object has it. */
struct slot {
    int64_t offset;
    int64_t size;
    struct text type; /* Empty if it is not known. */
    int64_t divisor;
    struct text name;
    struct text element;
    int64_t max_bytes;
};

/* What an entry point asks of a launch. */
struct entry_point {
    uint64_t lds_bytes;  /* Static, with what the runtime adds. */
    int64_t max_threads; /* 0 if the object does not say. */
    int64_t block[3];    /* The one that it requires, if `block_dimensions` is not 0. */
    size_t block_dimensions;
    int64_t shared_bytes; /* Dynamic, as the compiler decided. */
    int64_t tensor_memory;
    int64_t cluster[3];
    size_t cluster_dimensions;
    int64_t max_grid[3];
    size_t max_grid_dimensions;
    int64_t global_scratch;     /* Bytes for each block. */
    int64_t blocks_per_program; /* 0 stands for 1. */
    bool is_cooperative;
    const struct slot *slots;
    size_t slot_count;
};

struct object {
    char sha256[SHA256_TEXT_SIZE];
    size_t size;
    const char **entries;
    size_t entry_count;
    struct text block; /* The member that holds it; `bytes` is NULL where the manifest's `shared_objects` says. */
    size_t offset;
    const struct resources *resources;
};

struct variant {
    size_t kernel;
    struct value values; /* A list of texts. */
    const struct object *object;
    const char *symbol; /* NULL if none is declared and the object has several. */
    const struct entry_point *entry;
};

struct objects {
    const struct object *items;
    size_t count;
    const struct variant *variants;
    struct table variants_by_values;
};

/* `is_nvidia` tells what version 1 of the record means by static LDS. */
void objects_read(struct reader *reader, data index, msgpack_zone *zone, bool is_nvidia, struct objects *objects);

/* NULL if the kernel was not built for that list of texts. */
const struct variant *objects_find_variant(const struct objects *objects, size_t kernel, struct value values);
