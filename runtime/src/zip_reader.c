#include "zip_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "text.h"

enum { BEST_DEFLATE_RATIO = 1032 };

/* libzip reads through this, which keeps its own position, so that forked processes do not move each other's. */
struct zip_reader {
    zip_t *zip;
    int descriptor;
    uint64_t size;
    uint64_t position;
    zip_error_t error;
};

static zip_int64_t read_here(struct zip_reader *reader, void *buffer, zip_uint64_t length) {
    ssize_t count;
    do
        count = pread(reader->descriptor, buffer, length, (off_t)reader->position);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        zip_error_set(&reader->error, ZIP_ER_READ, errno);
    else
        reader->position += (uint64_t)count;
    return count;
}

static zip_int64_t serve_libzip(void *context, void *buffer, zip_uint64_t length, zip_source_cmd_t command) {
    struct zip_reader *reader = context;
    zip_stat_t *status = buffer;
    zip_int64_t position;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
        return read_here(reader, buffer, length);
    case ZIP_SOURCE_SEEK:
        position = zip_source_seek_compute_offset(reader->position, reader->size, buffer, length, &reader->error);
        if (position < 0)
            return -1;
        reader->position = (uint64_t)position;
        return 0;
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)reader->position;
    case ZIP_SOURCE_STAT:
        status->size = reader->size;
        status->valid |= ZIP_STAT_SIZE;
        return sizeof *status;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&reader->error, buffer, length);
    default: /* Opening, closing and freeing need nothing. */
        return 0;
    }
}

static void report(zip_error_t *cause, kbake_error *error) {
    const bool is_of_memory = zip_error_code_zip(cause) == ZIP_ER_MEMORY;
    error_set(error, is_of_memory ? KBAKE_OUT_OF_MEMORY : KBAKE_BAD_ARCHIVE, "%s", zip_error_strerror(cause));
}

static bool open_descriptor(struct zip_reader *reader, const char *path, kbake_error *error) {
    struct stat status;
    reader->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A pipe must not keep the caller waiting. */
    if (reader->descriptor < 0 || fstat(reader->descriptor, &status) != 0) {
        const int number = errno;
        error_set(error, KBAKE_BAD_ARCHIVE, "%s: ", path);
        error_append_system(error, number);
        error_append(error, "; give an archive, or a folder of them");
        return false;
    }
    reader->size = (uint64_t)status.st_size;
    return true;
}

static bool check_start(struct zip_reader *reader, const char *path, kbake_error *error) {
    char bytes[32];
    const zip_int64_t count = read_here(reader, bytes, sizeof bytes);
    const struct text start = {bytes, count < 0 ? 0 : (size_t)count};
    if (text_starts_with(start, text_of("version https://git-lfs.")))
        return FAIL(error, KBAKE_BAD_ARCHIVE, "%s: this is a Git LFS pointer, not the archive; run `git lfs pull`",
                    path);
    return text_starts_with(start, text_of("PK")) ||
           FAIL(error, KBAKE_BAD_ARCHIVE, "%s: the file is %s; give a file that `scons package` wrote", path,
                count ? "not a kbake archive" : "empty");
}

static bool read_directory(struct zip_reader *reader, const char *path, kbake_error *error) {
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_function_create(serve_libzip, reader, &cause);
    reader->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    if (!reader->zip) {
        zip_source_free(source);
        report(&cause, error);
        error_in_part(error, path, "its directory");
    }
    zip_error_fini(&cause);
    return reader->zip;
}

struct zip_reader *zip_reader_open(const char *path, kbake_error *error) {
    struct zip_reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    zip_error_init(&reader->error);
    if (open_descriptor(reader, path, error) && check_start(reader, path, error) && read_directory(reader, path, error))
        return reader;
    zip_reader_close(reader);
    return NULL;
}

void zip_reader_close(struct zip_reader *reader) {
    if (!reader)
        return;
    if (reader->zip)
        zip_discard(reader->zip);
    if (reader->descriptor >= 0)
        close(reader->descriptor);
    zip_error_fini(&reader->error);
    free(reader);
}

bool zip_reader_has(struct zip_reader *reader, const char *name) { return zip_name_locate(reader->zip, name, 0) >= 0; }

/* It asks for one byte more than the member should have, because libzip checks the CRC only at the end. */
static bool read_whole(struct zip_reader *reader, const zip_stat_t *member, char *bytes, kbake_error *error) {
    zip_file_t *file = zip_fopen_index(reader->zip, member->index, 0);
    if (!file) {
        report(zip_get_error(reader->zip), error);
        return false;
    }
    uint64_t done = 0;
    zip_int64_t count;
    do {
        count = zip_fread(file, bytes + done, member->size + 1 - done);
        done += count > 0 ? (uint64_t)count : 0;
    } while (count > 0 && done <= member->size);
    if (count < 0)
        report(zip_file_get_error(file), error);
    else if (done != member->size)
        error_set(error, KBAKE_BAD_ARCHIVE, "its size is not the directory's");
    zip_fclose(file);
    return count == 0 && done == member->size;
}

static bool find_member(struct zip_reader *reader, const char *name, size_t limit, zip_stat_t *member,
                        kbake_error *error) {
    if (zip_stat(reader->zip, name, 0, member) != 0) {
        report(zip_get_error(reader->zip), error);
        return false;
    }
    if (member->size > limit)
        return FAIL(error, KBAKE_BAD_ARCHIVE, "it unpacks to %" PRIu64 " bytes, over the limit of %zu",
                    (uint64_t)member->size, limit);
    if (member->size / BEST_DEFLATE_RATIO > reader->size)
        return FAIL(error, KBAKE_BAD_ARCHIVE, "the file is too short to hold it");
    return member->comp_method == ZIP_CM_STORE || member->comp_method == ZIP_CM_DEFLATE ||
           FAIL(error, KBAKE_BAD_ARCHIVE, "unknown compression");
}

char *zip_reader_read(struct zip_reader *reader, const char *name, size_t limit, size_t *size, kbake_error *error) {
    zip_stat_t member;
    if (!find_member(reader, name, limit, &member, error))
        return NULL;
    char *bytes = malloc(member.size + 1);
    if (!(bytes ? read_whole(reader, &member, bytes, error) : FAIL_NO_MEMORY(error))) {
        free(bytes);
        return NULL;
    }
    bytes[member.size] = '\0';
    *size = member.size;
    return bytes;
}
