#include "installed.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "environment.h"
#include "text.h"

static const char suffix[] = ".kbake";
static const char system_data_dirs[] = "/usr/local/share:/usr/share";

static bool has_suffix(const char *name) {
    return strlen(name) >= strlen(suffix) && strcmp(name + strlen(name) - strlen(suffix), suffix) == 0;
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static const char *join(struct text folder, const char *name, struct arena *arena, kbake_error *error) {
    while (folder.length && folder.bytes[folder.length - 1] == '/')
        folder.length--;
    char *path = ARENA_NEW(arena, char, folder.length + strlen(name) + 2, error);
    if (path) {
        memcpy(path, folder.bytes, folder.length);
        stpcpy(stpcpy(path + folder.length, "/"), name);
    }
    return path;
}

/* A path that is NULL stands for a failure to make it. */
static bool add(struct paths *paths, const char *path, struct arena *arena, kbake_error *error) {
    if (!path)
        return false;
    paths->items =
        (const char **)arena_grow(arena, (void *)paths->items, paths->count, &paths->capacity, sizeof path, error);
    if (paths->items)
        paths->items[paths->count++] = path;
    return paths->items;
}

static bool read_folder(const char *path, struct paths *files, struct arena *arena, kbake_error *error) {
    *files = (struct paths){0};
    DIR *folder = opendir(path);
    if (!folder) {
        const int number = errno;
        error_set(error, number == ENOMEM ? KBAKE_OUT_OF_MEMORY : KBAKE_BAD_ARCHIVE, "%s: ", path);
        error_append_system(error, number);
        error_append(error, "; check its permissions");
        return false;
    }
    bool is_read = true;
    for (const struct dirent *entry = readdir(folder); entry && is_read; entry = readdir(folder)) {
        if (entry->d_name[0] != '.' && has_suffix(entry->d_name))
            is_read = add(files, join(text_of(path), entry->d_name, arena, error), arena, error);
    }
    closedir(folder);
    return is_read;
}

bool list_archives(const char *path, struct paths *files, struct arena *arena, kbake_error *error) {
    *files = (struct paths){0};
    if (!is_folder(path))
        return add(files, path, arena, error);
    if (!read_folder(path, files, arena, error))
        return false;
    files->count = sort_distinct(files->items, files->count);
    return files->count ||
           FAIL(error, KBAKE_BAD_ARCHIVE, "%s: no %s file here; build one with `scons arch=... package`", path, suffix);
}

/* A folder that cannot be read holds none. */
static bool holds_archives(const char *path, bool *holds, struct arena *arena, kbake_error *error) {
    struct paths files;
    const bool is_read = read_folder(path, &files, arena, error);
    *holds = is_read && files.count;
    return is_read || error->status != KBAKE_OUT_OF_MEMORY;
}

/* The XDG Base Directory Specification ignores a relative folder. */
static bool add_place(struct paths *places, struct text data_dir, const char *below, struct arena *arena,
                      kbake_error *error) {
    if (!data_dir.length || data_dir.bytes[0] != '/')
        return true;
    const char *place = join(data_dir, below, arena, error);
    for (size_t n = 0; place && n < places->count; n++) {
        if (strcmp(places->items[n], place) == 0)
            return true;
    }
    return add(places, place, arena, error);
}

static bool add_places(struct paths *places, const char *data_dirs, const char *below, struct arena *arena,
                       kbake_error *error) {
    char *rest = arena_copy(arena, data_dirs, strlen(data_dirs), error);
    bool is_added = rest;
    while (is_added && rest)
        is_added = add_place(places, text_of(strsep(&rest, ":")), below, arena, error);
    return is_added;
}

/* The DATADIR that this library was built for comes first, unless it is one of the system's, which come last. */
static bool list_places(const char *name, struct paths *places, struct arena *arena, kbake_error *error) {
    *places = (struct paths){0};
    const struct text own = text_of(KBAKE_DATADIR);
    const bool is_of_system = text_is(own, "/usr/share") || text_is(own, "/usr/local/share");
    const char *below = join(text_of("kbake"), name, arena, error);
    const char *home = environment_variable("XDG_DATA_HOME");
    if (!*home && *environment_variable("HOME"))
        home = join(text_of(environment_variable("HOME")), ".local/share", arena, error);
    return below && home && (is_of_system || add_place(places, own, below, arena, error)) &&
           add_place(places, text_of(home), below, arena, error) &&
           add_places(places, environment_variable("XDG_DATA_DIRS"), below, arena, error) &&
           add_places(places, system_data_dirs, below, arena, error);
}

bool list_installed(const char *name, struct paths *folders, struct arena *arena, kbake_error *error) {
    struct paths places;
    *folders = (struct paths){0};
    if (!list_places(name, &places, arena, error))
        return false;
    for (size_t n = 0; n < places.count; n++) {
        bool holds;
        if (!holds_archives(places.items[n], &holds, arena, error) ||
            (holds && !add(folders, places.items[n], arena, error)))
            return false;
    }
    if (folders->count)
        return true;
    error_set(error, KBAKE_BAD_ARCHIVE, "%s: no such file or folder, and no package of that name is installed", name);
    for (size_t n = 0; n < places.count; n++)
        error_append(error, "%s%s", n ? ", " : " in ", places.items[n]);
    error_append(error, "; check the path, install the package, or add its DATADIR to XDG_DATA_DIRS");
    return false;
}

static bool could_be_name(const char *word) {
    for (const char *at = word; *at; at++) {
        if (!is_letter(*at) && !is_digit(*at) && !(at > word && is_one_of(*at, "._+-")))
            return false;
    }
    return *word && !has_suffix(word);
}

bool means_installed(const char *word, bool *is_name, struct arena *arena, kbake_error *error) {
    struct stat status;
    struct paths folders;
    bool holds;
    *is_name = could_be_name(word) && stat(word, &status) != 0;
    if (!could_be_name(word) || !is_folder(word))
        return true;
    if (!holds_archives(word, &holds, arena, error))
        return false;
    *is_name = !holds && list_installed(word, &folders, arena, error);
    return holds || *is_name || error->status != KBAKE_OUT_OF_MEMORY;
}
