#include "manifest.h"

enum { OLDEST_FORMAT_VERSION = 1, NEWEST_FORMAT_VERSION = 3 };

/* A manifest's records are maps, so that a field needs no position. */
static data key(struct reader *reader, data record, const char *name) { return field(reader, record, SIZE_MAX, name); }

static struct text read_text_or_null(struct reader *reader, data value) {
    return is_nil(value) ? text_of("") : read_text(reader, value);
}

static void check_counts(struct reader *reader, data list) {
    size_t count;
    const msgpack_object *items = read_list(reader, list, &count);
    for (size_t n = 0; n < count; n++)
        read_size(reader, &items[n]);
}

static void read_arch(struct reader *reader, data top, struct manifest *manifest) {
    const struct text arch = read_text(reader, key(reader, top, "arch"));
    const struct target *target = &manifest->target;
    struct value *values = manifest->arch_values;
    if (reader->failed || !reader_check(reader, target_parse(arch, &manifest->target, reader->error)))
        return;
    target_spell(target, manifest->arch);
    values[SLOT_ARCH_NAME] = text_value(text_of(target->processor));
    values[SLOT_XNACK] = text_value(text_of(target_feature(target, XNACK)));
    values[SLOT_SRAMECC] = text_value(text_of(target_feature(target, SRAMECC)));
    values[SLOT_VENDOR] = text_value(text_of(target->capability ? "nvidia" : "amd"));
    values[SLOT_MAJOR] = integer_value(target->major);
    values[SLOT_MINOR] = integer_value(target->minor);
    values[SLOT_CAPABILITY] = integer_value(target->capability);
    data counts = key(reader, top, "num_cu");
    check_counts(reader, counts);
    manifest->smallest_num_cu = read_size(reader, item(reader, counts, 0));
    data profile = key(reader, top, "profile");
    manifest->lds_bytes = read_size(reader, key(reader, profile, "lds_bytes"));
    values[SLOT_LDS_BYTES] = integer_value(manifest->lds_bytes);
    values[SLOT_WAVE_SIZE] = integer_value(read_size(reader, key(reader, profile, "wave_size")));
    values[SLOT_FEATURES] = read_texts(reader, key(reader, profile, "features"));
    manifest->processors = read_texts(reader, key(reader, profile, "members"));
    read_text_or_null(reader, key(reader, profile, "tuning_from"));
}

/* Selection needs little of these parts. They are checked so that both readers refuse the same manifests. */
static void read_provenance(struct reader *reader, data top, struct manifest *manifest) {
    read_text_or_null(reader, key(reader, top, "license"));
    size_t count;
    const msgpack_object_kv *tools = read_map(reader, key(reader, top, "toolchain"), &count);
    for (size_t n = 0; n < count; n++) {
        peek_text(reader, key(reader, &tools[n].val, "version"));
        peek_text(reader, key(reader, &tools[n].val, "fingerprint"));
        data version = optional_field(reader, &tools[n].val, SIZE_MAX, "code_object_version");
        read_size(reader, is_nil(version) ? NULL : version);
    }
    data narrowed = key(reader, top, "narrowed");
    read_texts(reader, key(reader, narrowed, "solver"));
    peek_text(reader, key(reader, narrowed, "configs"));
    check_counts(reader, key(reader, narrowed, "num_cu"));
    manifest->excluded = read_texts(reader, key(reader, narrowed, "exclude"));
}

static struct solver_summary read_summary(struct reader *reader, data stored) {
    static const char *const counts[] = {"targets", "jobs", "objects", "object_bytes", "tuned_rows", "borrowed_rows"};
    size_t source_count;
    for (size_t n = 0; n < sizeof counts / sizeof *counts; n++)
        read_size(reader, key(reader, stored, counts[n]));
    read_size(reader, optional_field(reader, stored, SIZE_MAX, "packed_bytes"));
    read_size(reader, optional_field(reader, stored, SIZE_MAX, "prebuilt_objects"));
    peek_text(reader, key(reader, stored, "description"));
    check_counts(reader, key(reader, stored, "num_cu"));
    read_list(reader, key(reader, stored, "sources"), &source_count);
    struct solver_summary summary;
    summary.index = read_text(reader, key(reader, stored, "index"));
    summary.reason = read_text_or_null(reader, key(reader, stored, "reason")).bytes;
    summary.is_not_applicable = text_is(peek_text(reader, key(reader, stored, "coverage")), "not_applicable");
    return summary;
}

/* Puts the keys of a map into a table of names, and gives its pairs. */
static const msgpack_object_kv *read_keys(struct reader *reader, data map, struct names *names, size_t *count) {
    const msgpack_object_kv *pairs = read_map(reader, map, count);
    reader_create_names(reader, names, count);
    for (size_t n = 0; n < *count; n++)
        names_add(names, read_text(reader, &pairs[n].key));
    return pairs;
}

static void read_solvers(struct reader *reader, data map, struct manifest *manifest) {
    size_t count;
    const msgpack_object_kv *stored = read_keys(reader, map, &manifest->solver_names, &count);
    struct solver_summary *solvers = READER_NEW(reader, struct solver_summary, count);
    for (size_t n = 0; n < count; n++)
        solvers[n] = read_summary(reader, &stored[n].val);
    manifest->solvers = solvers;
}

static void read_shared_objects(struct reader *reader, data map, struct manifest *manifest) {
    size_t count;
    const msgpack_object_kv *stored = read_keys(reader, map, &manifest->shared_hashes, &count);
    struct place *places = READER_NEW(reader, struct place, count);
    for (size_t n = 0; n < count; n++) {
        places[n].block = read_text(reader, item(reader, &stored[n].val, 0));
        places[n].offset = (size_t)read_size(reader, item(reader, &stored[n].val, 1));
    }
    manifest->shared_places = places;
}

static void read_members(struct reader *reader, data map, struct manifest *manifest) {
    size_t count;
    const msgpack_object_kv *stored = read_keys(reader, map, &manifest->member_names, &count);
    struct member *members = READER_NEW(reader, struct member, count);
    size_t total = 0;
    for (size_t n = 0; n < count && !reader->failed; n++) {
        members[n].sha256 = read_text(reader, key(reader, &stored[n].val, "sha256")).bytes;
        read_size(reader, key(reader, &stored[n].val, "size"));
        members[n].unpacked_size = (size_t)read_size(reader, key(reader, &stored[n].val, "unpacked_size"));
        total += members[n].unpacked_size;
        if (members[n].unpacked_size > MAX_MEMBER_BYTES)
            reader_fail(reader, "a member is over the limit of 512 MiB");
        if (total > MAX_UNPACKED_BYTES)
            reader_fail(reader, "the members are over the limit of 256 GiB");
    }
    manifest->members = members;
}

void manifest_refuse_foreign(const char *path, kbake_error *error) {
    error_set(error, KBAKE_BAD_ARCHIVE, "%s: a ZIP file with no kbake manifest; give a file that `scons package` wrote",
              path);
}

/* This is looked at first, because another version's manifest may have any shape. */
static bool check_format(struct reader *reader, data top, const char *path) {
    if (!text_is(peek_text(reader, key(reader, top, "format")), "kbake")) {
        manifest_refuse_foreign(path, reader->error);
        return false;
    }
    const int64_t version = read_integer(reader, key(reader, top, "format_version"));
    return reader->failed || (version >= OLDEST_FORMAT_VERSION && version <= NEWEST_FORMAT_VERSION) ||
           FAIL(reader->error, KBAKE_BAD_ARCHIVE,
                "%s: format version %lld, where this libkbake reads up to %d; upgrade libkbake", path,
                (long long)version, NEWEST_FORMAT_VERSION);
}

static void read_parts(struct reader *reader, data top, struct manifest *manifest) {
    data package = key(reader, top, "package");
    manifest->name = read_text(reader, key(reader, package, "name")).bytes;
    manifest->version = read_text(reader, key(reader, package, "version")).bytes;
    read_arch(reader, top, manifest);
    read_provenance(reader, top, manifest);
    read_solvers(reader, key(reader, top, "solvers"), manifest);
    read_shared_objects(reader, key(reader, top, "shared_objects"), manifest);
    read_members(reader, key(reader, top, "members"), manifest);
}

bool manifest_read(const char *path, const char *bytes, size_t size, struct manifest *manifest, struct arena *arena,
                   kbake_error *error) {
    struct arena json_arena = {0};
    struct reader reader = {.arena = arena, .error = error};
    data top = read_json(&reader, bytes, size, &json_arena);
    const bool is_other_format = top && !check_format(&reader, top, path);
    if (!is_other_format)
        read_parts(&reader, top, manifest);
    if (!is_other_format && reader.failed)
        error_in_part(error, path, MANIFEST_NAME);
    arena_free(&json_arena);
    return !is_other_format && !reader.failed;
}
