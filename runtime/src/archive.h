/* One archive. Opening reads the manifest; an index or a block is read on first use, and checked then. */
#pragma once

#include "cache.h"
#include "index.h"
#include "manifest.h"

struct archive {
    const char *path;
    struct manifest manifest;
    struct zip_reader *zip;
    struct arena arena;
};

struct archive *archive_open(const char *path, kbake_error *error);

void archive_close(struct archive *archive);

/* The index of the solver with that number in the manifest. The caller releases it. */
struct cached *archive_index(const struct archive *archive, struct cache *cache, size_t solver, kbake_error *error);

/* The code of an object of that solver's index. The caller releases it. */
struct cached *archive_code(const struct archive *archive, struct cache *cache, size_t solver,
                            const struct objects *objects, const struct object *object, kbake_error *error);

/* Turns the reason why a solver's index cannot be used into the whole message. */
void archive_blame_index(const struct archive *archive, size_t solver, kbake_error *error);
