/* The archives of one package and version. Only the cache, the pool and the miss log change once it is open. */
#pragma once

#include "archive.h"

struct kbake_library {
    const char *path;
    struct archive **archives; /* In the order of their files' names. */
    size_t archive_count;
    kbake_package package;
    struct arena arena;
    struct pool *pool;
    struct miss_log *miss_log; /* NULL unless one is asked for. */
    struct cache cache;
};
