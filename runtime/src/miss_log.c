#include "miss_log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "environment.h"

enum { MAX_BYTES = 1 << 20, LOCK_TRIES = 1000, LOCK_PAUSE_NANOSECONDS = 1000000, REMEMBERED = 16384, PLACES = 4 };

static const char line_start[] = "{\"package\":";

struct miss_log {
    const char *path;
    _Atomic uint64_t
        noted[REMEMBERED]; /* The hashes of recent lines, so that a repeated miss does not read the file. */
};

/* The path must hold after a change of the working folder. It stays as it is if that folder has been deleted. */
static const char *absolute(const char *path, struct arena *arena, kbake_error *error) {
    char folder[PATH_MAX];
    if (*path == '/' || !getcwd(folder, sizeof folder))
        return arena_copy(arena, path, strlen(path), error);
    char *joined = ARENA_NEW(arena, char, strlen(folder) + strlen(path) + 2, error);
    if (joined)
        stpcpy(stpcpy(stpcpy(joined, folder), "/"), path);
    return joined;
}

bool miss_log_create(struct miss_log **log, struct arena *arena, kbake_error *error) {
    const char *path = environment_variable("KBAKE_MISS_LOG");
    if (!*path)
        return true;
    *log = ARENA_NEW(arena, struct miss_log, 1, error);
    if (*log)
        (*log)->path = absolute(path, arena, error);
    return *log && (*log)->path;
}

/* While `bytes` is NULL, only the length grows. */
struct line {
    char *bytes;
    size_t length;
};

static void put_text(struct line *line, struct text text) {
    if (line->bytes)
        memcpy(line->bytes + line->length, text.bytes, text.length);
    line->length += text.length;
}

static void put(struct line *line, const char *string) { put_text(line, text_of(string)); }

/* Both readers must write the very same bytes, which is how either finds a line that the other wrote. */
static void put_string(struct line *line, struct text text) {
    static const char special[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    put(line, "\"");
    for (size_t at = 0; at < text.length;) {
        const size_t start = at;
        const int32_t character = text_next_character(text, &at);
        char escape[sizeof "\\u0000"] = "";
        if (character < 0)
            escape[0] = '?';
        else if (is_one_of(text.bytes[start], special))
            (void)snprintf(escape, sizeof escape, "\\%c", letters[strchr(special, character) - special]);
        else if (character < ' ')
            (void)snprintf(escape, sizeof escape, "\\u%04x", (unsigned)character);
        put_text(line, *escape ? text_of(escape) : (struct text){text.bytes + start, at - start});
        at += character < 0;
    }
    put(line, "\"");
}

static void put_miss(struct line *line, const struct miss *miss) {
    char buffer[INTEGER_TEXT_SIZE];
    put(line, line_start);
    put_string(line, text_of(miss->package));
    put(line, ",\"solver\":");
    put_string(line, text_of(miss->solver));
    put(line, ",\"arch\":");
    put_string(line, text_of(miss->arch));
    put(line, ",\"num_cu\":");
    put_text(line, miss->num_cu ? text_of_integer(miss->num_cu, buffer) : text_of("null"));
    put(line, ",\"origin\":");
    put_string(line, text_of(miss->origin));
    put(line, ",\"problem\":{");
    for (size_t n = 0; n < miss->fields->names.count; n++) {
        put(line, n ? "," : "");
        put_string(line, miss->fields->items[n].name);
        put(line, ":");
        if (miss->problem[n].kind == VALUE_TEXT)
            put_string(line, value_text(miss->problem[n]));
        else
            put_text(line, value_spelling(miss->problem[n], buffer));
    }
    put(line, "}");
    if (miss->gpu && *miss->gpu) {
        put(line, ",\"gpu\":");
        put_string(line, text_of(miss->gpu));
    }
    put(line, "}\n");
}

/* Gives up after about a second, so that a process that is stopped with the lock does not stop the others. */
static bool lock(int descriptor) {
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
            return true;
        if (errno != EWOULDBLOCK && errno != EINTR)
            break;
        nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE_NANOSECONDS}, NULL);
    }
    return false;
}

/* Writing past the process's own limit would raise a signal. */
static bool has_room(size_t size) {
    struct rlimit limit;
    return size <= MAX_BYTES && getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

/* A full disk can have cut the first lines so short that they hold only a part of `line_start`. */
static bool is_log(struct text content) {
    while (content.length && !text_starts_with(content, text_of(line_start))) {
        const char *end = memchr(content.bytes, '\n', content.length);
        const struct text line = {content.bytes, end ? (size_t)(end - content.bytes) : content.length};
        if (!line.length || !text_starts_with(text_of(line_start), line))
            return false;
        const size_t used = line.length + (end != NULL);
        content = (struct text){content.bytes + used, content.length - used};
    }
    return true;
}

static bool has_line(struct text content, struct text line) {
    while (!text_starts_with(content, line)) {
        const char *end = memchr(content.bytes, '\n', content.length);
        if (!end)
            return false;
        content = (struct text){end + 1, content.length - (size_t)(end + 1 - content.bytes)};
    }
    return true;
}

/* A line break precedes the line in memory. It is written too where a full disk has cut the last line short. */
static void add_line(int descriptor, struct text line) {
    char *bytes = malloc(MAX_BYTES);
    const ssize_t size = bytes ? pread(descriptor, bytes, MAX_BYTES, 0) : -1;
    const struct text content = {bytes, (size_t)size};
    if (size >= 0 && is_log(content) && !has_line(content, line)) {
        const size_t is_cut = size && bytes[size - 1] != '\n';
        if (has_room(content.length + is_cut + line.length))
            (void)!write(descriptor, line.bytes - is_cut, line.length + is_cut);
    }
    free(bytes);
}

static void write_line(const char *path, struct text line) {
    const int descriptor = open(path, O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC | O_NOCTTY, 0666);
    if (descriptor < 0)
        return;
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && has_room((size_t)status.st_size + line.length) &&
        lock(descriptor)) {
        add_line(descriptor, line);
        flock(descriptor, LOCK_UN); /* Closing would not release it if another thread had forked meanwhile. */
    }
    close(descriptor);
}

/* A hash may lie in any of a few neighbouring places. If all are taken, it replaces the first. */
static bool is_new(struct miss_log *log, uint64_t hash) {
    for (size_t n = 0; n < PLACES; n++) {
        uint64_t there = 0;
        if (atomic_compare_exchange_strong(&log->noted[(hash + n) % REMEMBERED], &there, hash) || there == hash)
            return there != hash;
    }
    log->noted[hash % REMEMBERED] = hash;
    return true;
}

void miss_log_note(struct miss_log *log, const struct miss *miss, struct arena *scratch) {
    kbake_error unwanted;
    struct line line = {0};
    put_miss(&line, miss);
    line = (struct line){ARENA_NEW(scratch, char, line.length + 1, &unwanted), 0};
    if (!line.bytes)
        return;
    put(&line, "\n");
    put_miss(&line, miss);
    const struct text text = {line.bytes + 1, line.length - 1};
    if (is_new(log, hash_text(0, text)))
        write_line(log->path, text);
}
