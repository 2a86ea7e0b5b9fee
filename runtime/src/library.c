#include "library.h"

#include <stdlib.h>

#include "installed.h"
#include "miss_log.h"
#include "result.h"
#include "version_order.h"

static void close_archives(kbake_library *library) {
    while (library->archive_count)
        archive_close(library->archives[--library->archive_count]);
}

/* Opens the file, or every archive in the folder. */
static bool open_archives(kbake_library *library, const char *path, kbake_error *error) {
    struct paths files;
    library->path = arena_copy(&library->arena, path, strlen(path), error);
    if (!library->path || !list_archives(library->path, &files, &library->arena, error))
        return false;
    library->archives = ARENA_NEW(&library->arena, struct archive *, files.count, error);
    for (size_t n = 0; library->archives && n < files.count; n++) {
        library->archives[n] = archive_open(files.items[n], error);
        if (!library->archives[n])
            return false;
        library->archive_count++;
    }
    return library->archives;
}

static bool is_of(const struct archive *archive, const char *name, const char *version) {
    return (!name || strcmp(name, archive->manifest.name) == 0) &&
           (!version || strcmp(version, archive->manifest.version) == 0);
}

static size_t first_of(const kbake_library *library, const char *name, const char *version) {
    for (size_t n = 0; n < library->archive_count; n++) {
        if (is_of(library->archives[n], name, version))
            return n;
    }
    return NOT_FOUND;
}

static void describe_packages(const kbake_library *library, kbake_error *error) {
    for (size_t n = 0; n < library->archive_count; n++) {
        const struct manifest *manifest = &library->archives[n]->manifest;
        if (first_of(library, manifest->name, manifest->version) == n)
            error_append(error, "%s%s %s", n ? ", " : "", manifest->name, manifest->version);
    }
}

/* Closes all archives but those of the one package and version that is there, or that was asked for. */
static bool choose_package(kbake_library *library, const char *name, const char *version, kbake_error *error) {
    const size_t number = first_of(library, name, version);
    if (number == NOT_FOUND) {
        error_set(error, KBAKE_BAD_ARCHIVE, "%s holds ", library->path);
        describe_packages(library, error);
        error_append(error, ", not %s%s%s; install or build the matching archives", name ? name : "",
                     name && version ? " " : "", version ? version : "");
        return false;
    }
    const struct manifest *first = &library->archives[number]->manifest;
    size_t kept = 0;
    bool are_alike = true;
    for (size_t n = 0; n < library->archive_count; n++) {
        struct archive *archive = library->archives[n];
        if (is_of(archive, name, version)) {
            are_alike = are_alike && is_of(archive, first->name, first->version);
            library->archives[kept++] = archive;
        } else {
            archive_close(archive);
        }
    }
    library->archive_count = kept;
    if (!are_alike) {
        error_set(error, KBAKE_BAD_ARCHIVE, "%s holds several packages (", library->path);
        describe_packages(library, error);
        error_append(error, "); choose one by name and version");
    }
    return are_alike;
}

/* A folder holds several versions where a package manager has upgraded only some of the archs. */
static const char *newest_version(kbake_library *library, kbake_error *error) {
    const char *newest = NULL;
    for (size_t n = 0; n < library->archive_count; n++) {
        const char *version = library->archives[n]->manifest.version;
        const int order = newest ? version_compare(version, newest) : 1;
        if (order > 0 || (order == 0 && strcmp(version, newest) < 0))
            newest = version;
    }
    return newest ? arena_copy(&library->arena, newest, strlen(newest), error) : NULL;
}

/* Opens the first folder that has the version. If none is asked for, that is the first folder's newest. */
static bool open_installed(kbake_library *library, const char *name, const char **version, kbake_error *error) {
    struct paths folders;
    kbake_error others;
    others.message[0] = '\0';
    if (!list_installed(name, &folders, &library->arena, error))
        return false;
    for (size_t n = 0; n < folders.count; n++) {
        if (!open_archives(library, folders.items[n], error))
            return false;
        if (!*version) {
            *version = newest_version(library, error);
            return *version;
        }
        if (first_of(library, NULL, *version) != NOT_FOUND)
            return true;
        error_append(&others, "%s", n ? " and " : "");
        describe_packages(library, &others);
        error_append(&others, " in %s", library->path);
        close_archives(library);
    }
    return FAIL(error, KBAKE_BAD_ARCHIVE, "%s %s is not installed, only %s; install the matching archives", name,
                *version ? *version : "", others.message);
}

static bool describe_package(kbake_library *library, kbake_error *error) {
    size_t count = 0;
    for (size_t n = 0; n < library->archive_count; n++)
        count += library->archives[n]->manifest.solver_names.count;
    const char **archs = ARENA_NEW(&library->arena, const char *, library->archive_count, error);
    const char **solvers = ARENA_NEW(&library->arena, const char *, count, error);
    if (!archs || !solvers)
        return false;
    const char **end = solvers;
    for (size_t n = 0; n < library->archive_count; n++) {
        const struct manifest *manifest = &library->archives[n]->manifest;
        archs[n] = manifest->arch;
        for (size_t solver = 0; solver < manifest->solver_names.count; solver++)
            *end++ = manifest->solver_names.items[solver].bytes;
    }
    const struct manifest *first = &library->archives[0]->manifest;
    library->package = (kbake_package){
        first->name, first->version, archs, library->archive_count, solvers, sort_distinct(solvers, count)};
    return true;
}

static bool open_package(kbake_library *library, const char *path, const char *name, const char *version,
                         kbake_error *error) {
    bool is_name = !path;
    if (path && !means_installed(path, &is_name, &library->arena, error))
        return false;
    if (!(is_name ? open_installed(library, path ? path : name, &version, error) : open_archives(library, path, error)))
        return false;
    library->pool = pool_create(error);
    return library->pool && choose_package(library, name, version, error) && describe_package(library, error) &&
           miss_log_create(&library->miss_log, &library->arena, error);
}

static kbake_library *open_library(const char *path, const char *name, const char *version, kbake_error *error) {
    kbake_library *library = calloc(1, sizeof *library);
    if (!(library ? cache_create(&library->cache, error) : FAIL_NO_MEMORY(error))) {
        free(library);
        return NULL;
    }
    if (open_package(library, path, name, version, error))
        return library;
    kbake_close(library);
    return NULL;
}

kbake_status kbake_open(const char *path, const char *name, const char *version, kbake_library **library,
                        kbake_error *error) {
    kbake_error unwanted;
    error = error ? error : &unwanted;
    if (!library) {
        error_set(error, KBAKE_BAD_ARGUMENT, "the place for the library is NULL");
    } else if (!path && !name) {
        *library = NULL;
        error_set(error, KBAKE_BAD_ARGUMENT,
                  "nothing to open; give an archive, a folder, or the name of an installed package");
    } else {
        *library = open_library(path, name, version, error);
        if (*library)
            error_clear(error);
    }
    return error->status;
}

void kbake_close(kbake_library *library) {
    if (!library)
        return;
    if (library->pool)
        pool_close(library->pool);
    cache_destroy(&library->cache);
    close_archives(library);
    arena_free(&library->arena);
    free(library);
}

const kbake_package *kbake_get_package(const kbake_library *library) { return library ? &library->package : NULL; }

void kbake_set_cache_limit(kbake_library *library, size_t bytes) {
    if (library)
        cache_set_limit(&library->cache, bytes);
}

size_t kbake_get_cache_size(kbake_library *library) { return library ? cache_size(&library->cache) : 0; }

const char *kbake_version(void) { return KBAKE_VERSION; }
