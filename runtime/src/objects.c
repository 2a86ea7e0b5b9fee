#include "objects.h"

/* The shared memory that NVIDIA's driver keeps for itself in each block. */
enum { NVIDIA_RESERVED_LDS = 1024 };

/* The entry points of an object. Many objects share one such record. */
struct resources {
    struct names symbols;
    struct entry_point *entries;
};

/* Stands for an entry point that asks nothing of a launch. */
static const struct entry_point any_entry_point;

static struct text read_optional_text(struct reader *reader, data value) {
    return value ? read_text(reader, value) : text_of("");
}

static void read_slots(struct reader *reader, data list, struct entry_point *entry) {
    const msgpack_object *stored = read_list(reader, list, &entry->slot_count);
    struct slot *slots = READER_NEW(reader, struct slot, entry->slot_count);
    for (size_t n = 0; n < entry->slot_count; n++) {
        slots[n].offset = read_size(reader, field(reader, &stored[n], 0, "offset"));
        slots[n].size = read_size(reader, field(reader, &stored[n], 1, "size"));
        slots[n].type = read_optional_text(reader, optional_field(reader, &stored[n], 2, "type"));
        slots[n].divisor = read_size(reader, optional_field(reader, &stored[n], 3, "divisor"));
        slots[n].name = read_optional_text(reader, optional_field(reader, &stored[n], 4, "name"));
        slots[n].element = read_optional_text(reader, optional_field(reader, &stored[n], 5, "element"));
        slots[n].max_bytes = read_size(reader, optional_field(reader, &stored[n], 6, "max_bytes"));
    }
    entry->slots = slots;
}

/* Gives the number of dimensions. The others get the size 1. */
static size_t read_dimensions(struct reader *reader, data list, int64_t sizes[3]) {
    size_t count;
    read_list(reader, list, &count);
    if (count > 3)
        reader_fail(reader, "it has over three dimensions");
    for (size_t n = 0; n < 3; n++)
        sizes[n] = n < count ? read_size(reader, item(reader, list, n)) : 1;
    return count;
}

static void read_entry_point(struct reader *reader, data stored, int64_t reserved_lds, struct entry_point *entry) {
    const int64_t lds_bytes = read_size(reader, optional_field(reader, stored, 5, "lds_bytes"));
    entry->lds_bytes = lds_bytes > reserved_lds ? (uint64_t)(lds_bytes - reserved_lds) : 0;
    entry->max_threads = read_size(reader, optional_field(reader, stored, 7, "max_threads"));
    entry->block_dimensions = read_dimensions(reader, optional_field(reader, stored, 8, "block"), entry->block);
    entry->shared_bytes = read_size(reader, optional_field(reader, stored, 9, "shared_bytes"));
    read_slots(reader, optional_field(reader, stored, 11, "args"), entry);
    entry->tensor_memory = read_size(reader, optional_field(reader, stored, 12, "tensor_memory"));
    entry->cluster_dimensions = read_dimensions(reader, optional_field(reader, stored, 13, "cluster"), entry->cluster);
    entry->max_grid_dimensions =
        read_dimensions(reader, optional_field(reader, stored, 14, "max_grid"), entry->max_grid);
    entry->lds_bytes += (uint64_t)read_size(reader, optional_field(reader, stored, 15, "lds_padding"));
    entry->global_scratch = read_size(reader, optional_field(reader, stored, 16, "global_scratch"));
    entry->blocks_per_program = read_size(reader, optional_field(reader, stored, 17, "blocks_per_program"));
    entry->is_cooperative = read_size(reader, optional_field(reader, stored, 18, "cooperative"));
}

static const struct resources *read_resources(struct reader *reader, data index, msgpack_zone *zone, bool is_nvidia,
                                              size_t *count) {
    data version = optional_field(reader, index, 13, "resources_version");
    const bool counts_reserved_lds = (!version || read_integer(reader, version) == 1) && is_nvidia;
    const struct text packed = read_bytes(reader, field(reader, index, 8, "resources"));
    const msgpack_object *stored = read_list(reader, read_msgpack(reader, packed.bytes, packed.length, zone), count);
    struct resources *resources = READER_NEW(reader, struct resources, *count);
    for (size_t n = 0; n < *count; n++) {
        size_t entry_count;
        const msgpack_object_kv *entries = read_map(reader, &stored[n], &entry_count);
        resources[n].entries = READER_NEW(reader, struct entry_point, entry_count);
        reader_create_names(reader, &resources[n].symbols, &entry_count);
        for (size_t each = 0; each < entry_count; each++) {
            names_add(&resources[n].symbols, read_text(reader, &entries[each].key));
            read_entry_point(reader, &entries[each].val, counts_reserved_lds ? NVIDIA_RESERVED_LDS : 0,
                             &resources[n].entries[each]);
        }
    }
    return resources;
}

static void read_object(struct reader *reader, data stored, struct object *object) {
    const struct text digest = read_bytes(reader, field(reader, stored, 0, "sha256"));
    if (digest.length == SHA256_BYTES)
        sha256_spell(digest.bytes, object->sha256);
    else
        reader_fail(reader, "it does not have 32 bytes");
    object->size = (size_t)read_size(reader, field(reader, stored, 1, "size"));
    const msgpack_object *entries = read_list(reader, field(reader, stored, 2, "entries"), &object->entry_count);
    object->entries = READER_NEW(reader, const char *, object->entry_count);
    for (size_t n = 0; n < object->entry_count; n++)
        object->entries[n] = read_text(reader, &entries[n]).bytes;
}

static void read_places(struct reader *reader, data index, struct object *objects, size_t count) {
    const struct value blocks = read_texts(reader, field(reader, index, 6, "blocks"));
    data places = field(reader, index, 7, "places");
    for (size_t n = 0; n < count && !reader->failed; n++) {
        data place = item(reader, places, n);
        if (is_nil(place))
            continue;
        const size_t block = read_number(reader, field(reader, place, 0, "block"), blocks.length);
        objects[n].offset = (size_t)read_size(reader, field(reader, place, 1, "offset"));
        if (!reader->failed)
            objects[n].block = value_text(blocks.items[block]);
    }
}

/* In format 1 there are no numbers, because each object has a record of its own. */
static void assign_resources(struct reader *reader, data index, msgpack_zone *zone, bool is_nvidia,
                             struct object *objects, size_t count) {
    size_t resource_count;
    const struct resources *resources = read_resources(reader, index, zone, is_nvidia, &resource_count);
    data numbers = optional_field(reader, index, 14, "resource_numbers");
    for (size_t n = 0; n < count && !reader->failed; n++) {
        const size_t number = numbers && !is_nil(numbers) ? (size_t)read_size(reader, item(reader, numbers, n)) : n;
        if (number < resource_count)
            objects[n].resources = &resources[number];
        else
            reader_fail(reader, "an object is not described");
    }
}

/* An empty symbol stands for the object's only entry point, if it has only one. */
static void find_entry_point(struct variant *variant, struct text symbol) {
    const struct object *object = variant->object;
    const struct names *symbols = &object->resources->symbols;
    const size_t number = !symbol.length && symbols->count == 1 ? 0 : names_find(symbols, symbol);
    variant->entry = number == NOT_FOUND ? &any_entry_point : &object->resources->entries[number];
    if (symbol.length)
        variant->symbol = symbol.bytes;
    else if (object->entry_count == 1)
        variant->symbol = object->entries[0];
}

static void read_variants(struct reader *reader, data list, struct objects *objects) {
    size_t count;
    const msgpack_object *stored = read_list(reader, list, &count);
    struct variant *variants = READER_NEW(reader, struct variant, count);
    if (!variants ||
        !reader_check(reader, table_create(&objects->variants_by_values, reader->arena, count, reader->error)))
        return;
    for (size_t n = 0; n < count; n++) {
        struct variant *variant = &variants[n];
        variant->kernel = (size_t)read_size(reader, item(reader, &stored[n], 0));
        variant->values = read_texts(reader, item(reader, &stored[n], 1));
        const size_t object = read_number(reader, item(reader, &stored[n], 2), objects->count);
        const struct text symbol = read_text(reader, item(reader, &stored[n], 3));
        if (reader->failed)
            return;
        variant->object = &objects->items[object];
        find_entry_point(variant, symbol);
        table_add(&objects->variants_by_values, hash_value(variant->kernel, variant->values), n);
    }
    objects->variants = variants;
}

void objects_read(struct reader *reader, data index, msgpack_zone *zone, bool is_nvidia, struct objects *objects) {
    const msgpack_object *stored = read_list(reader, field(reader, index, 5, "objects"), &objects->count);
    struct object *items = READER_NEW(reader, struct object, objects->count);
    for (size_t n = 0; n < objects->count; n++)
        read_object(reader, &stored[n], &items[n]);
    read_places(reader, index, items, objects->count);
    assign_resources(reader, index, zone, is_nvidia, items, objects->count);
    objects->items = items;
    read_variants(reader, field(reader, index, 4, "variants"), objects);
}

const struct variant *objects_find_variant(const struct objects *objects, size_t kernel, struct value values) {
    const struct table *table = &objects->variants_by_values;
    for (size_t n = table_first(table, hash_value(kernel, values)); n != NOT_FOUND; n = table_next(table, n)) {
        if (objects->variants[n].kernel == kernel && value_equal(objects->variants[n].values, values))
            return &objects->variants[n];
    }
    return NULL;
}
