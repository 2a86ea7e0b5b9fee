/* Finds the archives in a folder, and the folders of an installed package. */
#pragma once

#include "arena.h"

struct paths {
    const char **items;
    size_t count;
    size_t capacity;
};

/* The archives in a folder, sorted by name, or else the path itself. There is at least one. */
bool list_archives(const char *path, struct paths *files, struct arena *arena, kbake_error *error);

/* The folders that hold the package, the preferred first. There is at least one. */
bool list_installed(const char *name, struct paths *folders, struct arena *arena, kbake_error *error);

/* Whether a word is a package's name, not a path. A folder of that name wins only if it holds archives. */
bool means_installed(const char *word, bool *is_name, struct arena *arena, kbake_error *error);
