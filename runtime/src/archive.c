#include "archive.h"

#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "zip_reader.h"

/* In the cache, a block belongs to its member, and an index and its objects to their solver's summary. */
enum { INDEX_NUMBER = 0, FIRST_OBJECT_NUMBER = 1 };

/* What a loader is to read. */
struct wanted {
    const struct archive *archive;
    struct cache *cache;
    size_t number; /* Of a solver or a member. */
    const struct object *object;
};

static bool read_manifest(struct archive *archive, const char *path, kbake_error *error) {
    archive->path = arena_copy(&archive->arena, path, strlen(path), error);
    archive->zip = archive->path ? zip_reader_open(path, error) : NULL;
    if (!archive->zip)
        return false;
    if (!zip_reader_has(archive->zip, MANIFEST_NAME)) {
        manifest_refuse_foreign(path, error);
        return false;
    }
    size_t size;
    char *json = zip_reader_read(archive->zip, MANIFEST_NAME, MAX_MANIFEST_BYTES, &size, error);
    if (!json)
        error_in_part(error, path, MANIFEST_NAME);
    const bool is_read = json && manifest_read(path, json, size, &archive->manifest, &archive->arena, error);
    free(json);
    return is_read;
}

struct archive *archive_open(const char *path, kbake_error *error) {
    struct archive *archive = calloc(1, sizeof *archive);
    if (!archive) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    if (read_manifest(archive, path, error))
        return archive;
    archive_close(archive);
    return NULL;
}

void archive_close(struct archive *archive) {
    zip_reader_close(archive->zip);
    arena_free(&archive->arena);
    free(archive);
}

static bool unpack(const struct member *member, const char *packed, size_t size, struct cached *item,
                   kbake_error *error) {
    if (!sha256_matches(packed, size, member->sha256))
        return FAIL(error, KBAKE_BAD_ARCHIVE, "its SHA-256 is not the manifest's");
    if (ZSTD_getFrameContentSize(packed, size) != member->unpacked_size)
        return FAIL(error, KBAKE_BAD_ARCHIVE, "its unpacked size is not the manifest's");
    item->bytes = malloc(member->unpacked_size + 1);
    if (!item->bytes)
        return FAIL_NO_MEMORY(error);
    item->size = ZSTD_decompress(item->bytes, member->unpacked_size, packed, size);
    if (ZSTD_getErrorCode(item->size) == ZSTD_error_memory_allocation)
        return FAIL_NO_MEMORY(error);
    return item->size == member->unpacked_size || FAIL(error, KBAKE_BAD_ARCHIVE, "%s", ZSTD_getErrorName(item->size));
}

static bool load_member(struct cached *item, const void *context, kbake_error *error) {
    const struct wanted *wanted = context;
    const struct archive *archive = wanted->archive;
    const char *name = archive->manifest.member_names.items[wanted->number].bytes;
    size_t size;
    char *packed = zip_reader_read(archive->zip, name, 2 * MAX_MEMBER_BYTES, &size, error);
    const bool is_read = packed && unpack(&archive->manifest.members[wanted->number], packed, size, item, error);
    free(packed);
    if (!is_read)
        error_in_part(error, archive->path, name);
    return is_read;
}

static bool find_member(const struct archive *archive, struct text name, struct wanted *member, kbake_error *error) {
    *member = (struct wanted){.archive = archive, .number = names_find(&archive->manifest.member_names, name)};
    if (member->number != NOT_FOUND)
        return true;
    error_set(error, KBAKE_BAD_ARCHIVE, "the manifest does not list it");
    error_in_part(error, archive->path, name.bytes);
    return false;
}

void archive_blame_index(const struct archive *archive, size_t solver, kbake_error *error) {
    char part[128];
    (void)snprintf(part, sizeof part, "the index of %.100s", archive->manifest.solver_names.items[solver].bytes);
    error_in_part(error, archive->path, part);
}

static bool load_index(struct cached *item, const void *context, kbake_error *error) {
    const struct wanted *wanted = context;
    const struct manifest *manifest = &wanted->archive->manifest;
    struct wanted member;
    if (!find_member(wanted->archive, manifest->solvers[wanted->number].index, &member, error) ||
        !load_member(item, &member, error))
        return false;
    item->index = index_read(item->bytes, item->size, manifest->target.capability, &item->arena, error);
    free(item->bytes);
    item->bytes = NULL;
    item->size = 0;
    if (!item->index)
        archive_blame_index(wanted->archive, wanted->number, error);
    return item->index;
}

struct cached *archive_index(const struct archive *archive, struct cache *cache, size_t solver, kbake_error *error) {
    const struct wanted wanted = {.archive = archive, .number = solver};
    return cache_get(cache, &archive->manifest.solvers[solver], INDEX_NUMBER, load_index, &wanted, error);
}

static bool refuse_object(const struct wanted *wanted, const char *why, kbake_error *error) {
    char part[sizeof "the object " + SHA256_TEXT_SIZE];
    (void)snprintf(part, sizeof part, "the object %s", wanted->object->sha256);
    error_set(error, KBAKE_BAD_ARCHIVE, "%s", why);
    error_in_part(error, wanted->archive->path, part);
    return false;
}

static bool copy_code(struct cached *item, const struct wanted *wanted, const struct cached *block, size_t offset,
                      kbake_error *error) {
    const struct object *object = wanted->object;
    if (offset > block->size || object->size > block->size - offset)
        return refuse_object(wanted, "it lies outside its block", error);
    if (!sha256_matches(block->bytes + offset, object->size, object->sha256))
        return refuse_object(wanted, "its SHA-256 is not the index's", error);
    item->bytes = malloc(object->size + 1);
    if (!item->bytes)
        return FAIL_NO_MEMORY(error);
    memcpy(item->bytes, block->bytes + offset, object->size);
    item->bytes[object->size] = '\0';
    item->size = object->size;
    return true;
}

static bool load_code(struct cached *item, const void *context, kbake_error *error) {
    const struct wanted *wanted = context;
    const struct manifest *manifest = &wanted->archive->manifest;
    struct place place = {wanted->object->block, wanted->object->offset};
    if (!place.block.bytes) {
        const size_t shared = names_find(&manifest->shared_hashes, text_of(wanted->object->sha256));
        if (shared == NOT_FOUND)
            return refuse_object(wanted, "no block holds it", error);
        place = manifest->shared_places[shared];
    }
    struct wanted member;
    if (!find_member(wanted->archive, place.block, &member, error))
        return false;
    struct cached *block = cache_get(wanted->cache, &manifest->members[member.number], 0, load_member, &member, error);
    const bool is_read = block && copy_code(item, wanted, block, place.offset, error);
    cached_release(block);
    return is_read;
}

struct cached *archive_code(const struct archive *archive, struct cache *cache, size_t solver,
                            const struct objects *objects, const struct object *object, kbake_error *error) {
    const struct wanted wanted = {.archive = archive, .cache = cache, .object = object};
    const size_t number = FIRST_OBJECT_NUMBER + (size_t)(object - objects->items);
    return cache_get(cache, &archive->manifest.solvers[solver], number, load_code, &wanted, error);
}
