#include "index.h"

static void read_counts(struct reader *reader, data list, struct index *index) {
    size_t count;
    const msgpack_object *stored = read_list(reader, list, &count);
    if (!count)
        reader_fail(reader, "it lists no CU count");
    struct value *counts = READER_NEW(reader, struct value, count);
    for (size_t n = 0; n < count; n++)
        counts[n] = integer_value(read_size(reader, &stored[n]));
    index->counts = list_value(counts, count);
}

static void read_configs(struct reader *reader, data list, struct index *index) {
    const msgpack_object *stored = read_list(reader, list, &index->config_count);
    index->configs = READER_NEW(reader, struct config, index->config_count);
    for (size_t n = 0; n < index->config_count; n++)
        index->configs[n].values = solver_read_config(reader, &index->solver, &stored[n]);
}

static void read_row(struct reader *reader, data stored, const struct index *index, struct row *row) {
    const bool *is_measured = index->solver.nearest.is_measured;
    row->donor = read_text(reader, item(reader, stored, 0));
    data num_cu = item(reader, stored, 1);
    row->num_cu = is_nil(num_cu) ? ANY_NUM_CU : read_size(reader, num_cu);
    const struct value cells = read_values(reader, item(reader, stored, 2), true);
    if (cells.length != index->rows.field_count)
        reader_fail(reader, "a row does not have one cell for each field");
    for (size_t n = 0; is_measured && n < cells.length && !reader->failed; n++) {
        if (is_measured[n] && cells.items[n].kind == VALUE_TEXT)
            reader_fail(reader, "a row has text in an integer field");
    }
    row->cells = cells.items;
    const size_t config = read_number(reader, item(reader, stored, 3), index->config_count);
    row->config = reader->failed ? NULL : &index->configs[config];
}

static void read_rows(struct reader *reader, data list, struct value models, struct index *index) {
    struct rows *rows = &index->rows;
    rows->field_count = index->solver.fields.names.count;
    const msgpack_object *stored = read_list(reader, list, &rows->count);
    struct row *items = READER_NEW(reader, struct row, rows->count);
    if (models.length && models.length != rows->count)
        reader_fail(reader, "it does not have a model for each row");
    for (size_t n = 0; n < rows->count; n++) {
        read_row(reader, &stored[n], index, &items[n]);
        items[n].gpu = n < models.length ? value_text(models.items[n]) : text_of("");
    }
    rows->items = items;
}

/* The listed configs and then the defaults', by one number. */
static struct config *numbered_config(const struct index *index, size_t number) {
    return number < index->config_count ? &index->configs[number]
                                        : &index->solver.defaults[number - index->config_count].config;
}

/* A config's id is the number of the first that is equal to it. */
static bool identify_configs(struct index *index, struct arena *scratch, kbake_error *error) {
    index->id_count = index->config_count + index->solver.default_count;
    bool *is_in_a_row = ARENA_NEW(scratch, bool, index->id_count, error);
    struct table table;
    if (!is_in_a_row || !table_create(&table, scratch, index->id_count, error))
        return false;
    for (size_t n = 0; n < index->id_count; n++) {
        struct config *config = numbered_config(index, n);
        const uint64_t hash = hash_value(0, config->values);
        size_t first = table_first(&table, hash);
        while (first != NOT_FOUND && !value_equal(numbered_config(index, first)->values, config->values))
            first = table_next(&table, first);
        config->id = first == NOT_FOUND ? n : first;
        if (first == NOT_FOUND)
            table_add(&table, hash, n);
    }
    for (size_t n = 0; n < index->rows.count; n++) {
        const size_t id = index->rows.items[n].config->id;
        index->row_id_count += !is_in_a_row[id];
        is_in_a_row[id] = true;
    }
    return true;
}

static bool read_parts(const char *bytes, size_t size, bool is_nvidia, struct index *index, struct reader *reader) {
    msgpack_zone zone;
    if (!msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE))
        return FAIL_NO_MEMORY(reader->error);
    data parts = read_msgpack(reader, bytes, size, &zone);
    solver_read(reader, field(reader, parts, 0, "solver"), &index->solver);
    read_counts(reader, field(reader, parts, 1, "num_cu"), index);
    read_configs(reader, field(reader, parts, 2, "configs"), index);
    const struct value models = read_texts(reader, optional_field(reader, parts, 16, "row_models"));
    read_rows(reader, field(reader, parts, 3, "rows"), models, index);
    objects_read(reader, parts, &zone, is_nvidia, &index->objects);
    read_bytes(reader, field(reader, parts, 9, "targets"));
    read_bytes(reader, field(reader, parts, 10, "jobs"));
    msgpack_zone_destroy(&zone);
    return !reader->failed;
}

const struct index *index_read(const char *bytes, size_t size, bool is_nvidia, struct arena *arena,
                               kbake_error *error) {
    struct index *index = ARENA_NEW(arena, struct index, 1, error);
    struct reader reader = {.arena = arena, .error = error};
    struct arena scratch = {0};
    const bool is_read = index && read_parts(bytes, size, is_nvidia, index, &reader) &&
                         identify_configs(index, &scratch, error) &&
                         rows_arrange(&index->rows, &index->solver.nearest, arena, error);
    arena_free(&scratch);
    return is_read ? index : NULL;
}
