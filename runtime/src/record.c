#include "record.h"

#include <json.h>

enum { MAX_JSON_DEPTH = 32 }; /* as deep as MessagePack's parser goes */

void reader_fail(struct reader *reader, const char *what) {
    if (!reader->failed)
        error_set(reader->error, KBAKE_BAD_ARCHIVE, "%s%s%s", reader->key ? reader->key : "", reader->key ? ": " : "",
                  what);
    reader->failed = true;
}

bool reader_check(struct reader *reader, bool succeeded) {
    reader->failed = reader->failed || !succeeded;
    return !reader->failed;
}

void *reader_allocate(struct reader *reader, size_t *count, size_t size) {
    void *items = reader->failed ? NULL : arena_allocate(reader->arena, *count, size, reader->error);
    if (!items) {
        reader->failed = true;
        *count = 0;
    }
    return items;
}

/* How much follows the first byte of a MessagePack value. */
struct extent {
    size_t count_bytes; /* The size of a count that comes next. */
    size_t count;       /* The count, if it is part of the first byte. */
    size_t values;      /* How many values follow for each one counted. If it is 0, the count is of bytes. */
};

static struct extent extent_of(unsigned first) {
    if (first >= 0x80 && first < 0xA0) /* a short map or list */
        return (struct extent){0, first & 15, first < 0x90 ? 2 : 1};
    if (first >= 0xA0 && first < 0xC0) /* short text */
        return (struct extent){0, first & 31, 0};
    if (first >= 0xC4 && first <= 0xC9) /* bytes, or an extension, which has its type before them */
        return (struct extent){1U << (first - 0xC4) % 3, first >= 0xC7, 0};
    if (first >= 0xCA && first <= 0xD3) /* a number */
        return (struct extent){0, 1U << (first & 3), 0};
    if (first >= 0xD4 && first <= 0xD8) /* a short extension */
        return (struct extent){0, 1 + (1U << (first - 0xD4)), 0};
    if (first >= 0xD9 && first <= 0xDB) /* text */
        return (struct extent){1U << (first - 0xD9), 0, 0};
    if (first >= 0xDC && first <= 0xDF) /* a list or a map */
        return (struct extent){2U << (first & 1), 0, first >= 0xDE ? 2 : 1};
    return (struct extent){0};
}

/* Whether the bytes hold every item that their lists and maps announce. The parser allocates for a list before it has
 * seen the items, so five damaged bytes could otherwise ask for 100 GB. */
static bool has_all_items(const unsigned char *bytes, size_t size) {
    size_t at = 0;
    for (size_t pending = 1; pending; pending--) {
        if (at > size || pending > size - at)
            return false;
        const struct extent extent = extent_of(bytes[at++]);
        size_t count = 0;
        for (size_t n = 0; n < extent.count_bytes && at < size; n++)
            count = count << 8 | bytes[at++];
        count += extent.count;
        at += extent.values ? 0 : count;
        pending += extent.values * count;
    }
    return at == size;
}

data read_msgpack(struct reader *reader, const char *bytes, size_t size, msgpack_zone *zone) {
    if (reader->failed)
        return NULL;
    msgpack_object *value = msgpack_zone_malloc(zone, sizeof *value);
    size_t used = 0;
    if (!value)
        reader_check(reader, FAIL_NO_MEMORY(reader->error));
    /* The parser also says that it has no memory where the data nests too deep. */
    else if (!has_all_items((const unsigned char *)bytes, size) ||
             msgpack_unpack(bytes, size, &used, zone, value) != MSGPACK_UNPACK_SUCCESS)
        reader_fail(reader, "it is not MessagePack, or does not fit in memory");
    return reader->failed ? NULL : value;
}

static bool convert_text(const char *bytes, size_t length, msgpack_object *out, struct arena *arena,
                         kbake_error *error) {
    out->type = MSGPACK_OBJECT_STR;
    out->via.str = (msgpack_object_str){(uint32_t)length, arena_copy(arena, bytes, length, error)};
    return out->via.str.ptr;
}

/* JSON is put into MessagePack's tree, so that one set of functions reads both. `out` starts as nil. */
static bool convert(json_object *json, msgpack_object *out, struct arena *arena, kbake_error *error) {
    switch (json_object_get_type(json)) {
    case json_type_null:
        return true;
    case json_type_boolean:
        *out = (msgpack_object){MSGPACK_OBJECT_BOOLEAN, {.boolean = json_object_get_boolean(json)}};
        return true;
    case json_type_double:
        *out = (msgpack_object){MSGPACK_OBJECT_FLOAT64, {.f64 = json_object_get_double(json)}};
        return true;
    case json_type_int:
        out->via.i64 = json_object_get_int64(json);
        out->type = out->via.i64 < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER;
        return true;
    case json_type_string:
        return convert_text(json_object_get_string(json), (size_t)json_object_get_string_len(json), out, arena, error);
    case json_type_array: {
        const size_t count = json_object_array_length(json);
        msgpack_object *items = ARENA_NEW(arena, msgpack_object, count, error);
        *out = (msgpack_object){MSGPACK_OBJECT_ARRAY, {.array = {(uint32_t)count, items}}};
        for (size_t n = 0; items && n < count; n++) {
            if (!convert(json_object_array_get_idx(json, n), &items[n], arena, error))
                return false;
        }
        return items;
    }
    case json_type_object: {
        const size_t count = (size_t)json_object_object_length(json);
        msgpack_object_kv *pairs = ARENA_NEW(arena, msgpack_object_kv, count, error);
        *out = (msgpack_object){MSGPACK_OBJECT_MAP, {.map = {(uint32_t)count, pairs}}};
        struct json_object_iterator at = json_object_iter_begin(json);
        for (size_t n = 0; pairs && n < count; n++, json_object_iter_next(&at)) {
            const char *key = json_object_iter_peek_name(&at);
            if (!convert_text(key, strlen(key), &pairs[n].key, arena, error) ||
                !convert(json_object_iter_peek_value(&at), &pairs[n].val, arena, error))
                return false;
        }
        return pairs;
    }
    }
    return true;
}

data read_json(struct reader *reader, const char *bytes, size_t size, struct arena *arena) {
    const struct text mark = text_of("\xEF\xBB\xBF"); /* which an editor may have put first */
    struct text text = {bytes, size};
    if (text_starts_with(text, mark))
        text = (struct text){bytes + mark.length, size - mark.length};
    msgpack_object *value = ARENA_NEW(arena, msgpack_object, 1, reader->error);
    json_tokener *parser = value ? json_tokener_new_ex(MAX_JSON_DEPTH) : NULL;
    if (!parser) {
        reader_check(reader, FAIL_NO_MEMORY(reader->error));
        return NULL;
    }
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    json_object *json = json_tokener_parse_ex(parser, text.bytes, (int)text.length + 1);
    if (json_tokener_get_error(parser) != json_tokener_success)
        reader_fail(reader, json_tokener_error_desc(json_tokener_get_error(parser)));
    else if (!text_is_utf8(text) || memchr(text.bytes, '\0', text.length))
        reader_fail(reader, "it is not UTF-8 text");
    else
        reader_check(reader, convert(json, value, arena, reader->error));
    json_object_put(json);
    json_tokener_free(parser);
    return reader->failed ? NULL : value;
}

static bool expect(struct reader *reader, data value, msgpack_object_type type, const char *otherwise) {
    if (!reader->failed && value && value->type == type)
        return true;
    reader_fail(reader, otherwise);
    return false;
}

data optional_field(struct reader *reader, data record, size_t position, const char *key) {
    reader->key = key;
    if (record && record->type == MSGPACK_OBJECT_ARRAY)
        return position < record->via.array.size ? &record->via.array.ptr[position] : NULL;
    if (!expect(reader, record, MSGPACK_OBJECT_MAP, "its record is not a map"))
        return NULL;
    for (size_t n = record->via.map.size; n-- > 0;) {
        const msgpack_object_kv *pair = &record->via.map.ptr[n];
        if (pair->key.type == MSGPACK_OBJECT_STR &&
            text_is((struct text){pair->key.via.str.ptr, pair->key.via.str.size}, key))
            return &pair->val;
    }
    return NULL;
}

data field(struct reader *reader, data record, size_t position, const char *key) {
    data value = optional_field(reader, record, position, key);
    if (!value)
        reader_fail(reader, "the key is missing");
    return value;
}

data item(struct reader *reader, data list, size_t position) {
    size_t count;
    const msgpack_object *items = read_list(reader, list, &count);
    if (position < count)
        return &items[position];
    reader_fail(reader, "a list is too short");
    return NULL;
}

const msgpack_object *read_list(struct reader *reader, data value, size_t *count) {
    const bool is_list = value && expect(reader, value, MSGPACK_OBJECT_ARRAY, "it is not a list");
    *count = is_list ? value->via.array.size : 0;
    return is_list ? value->via.array.ptr : NULL;
}

const msgpack_object_kv *read_map(struct reader *reader, data value, size_t *count) {
    const bool is_map = value && expect(reader, value, MSGPACK_OBJECT_MAP, "it is not a map");
    *count = is_map ? value->via.map.size : 0;
    return is_map ? value->via.map.ptr : NULL;
}

struct text read_bytes(struct reader *reader, data value) {
    if (!expect(reader, value, MSGPACK_OBJECT_BIN, "it is not bytes") || !value->via.bin.size)
        return text_of("");
    return (struct text){value->via.bin.ptr, value->via.bin.size};
}

struct text peek_text(struct reader *reader, data value) {
    if (!expect(reader, value, MSGPACK_OBJECT_STR, "it is not text") || !value->via.str.size)
        return text_of("");
    const struct text text = {value->via.str.ptr, value->via.str.size};
    if (text_is_utf8(text))
        return text;
    reader_fail(reader, "it is not UTF-8");
    return text_of("");
}

struct text read_text(struct reader *reader, data value) {
    const struct text text = peek_text(reader, value);
    if (!text.length)
        return text;
    const char *copy = arena_copy(reader->arena, text.bytes, text.length, reader->error);
    return reader_check(reader, copy) ? (struct text){copy, text.length} : text_of("");
}

int64_t read_integer(struct reader *reader, data value) {
    if (value && value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        return value->via.i64;
    if (!expect(reader, value, MSGPACK_OBJECT_POSITIVE_INTEGER, "it is not an integer"))
        return 0;
    if (value->via.u64 <= INT64_MAX)
        return value->via.i64;
    reader_fail(reader, "it does not fit in 64 bits");
    return 0;
}

int64_t read_size(struct reader *reader, data value) {
    const int64_t size = value ? read_integer(reader, value) : 0;
    if (size >= 0)
        return size;
    reader_fail(reader, "it is negative");
    return 0;
}

size_t read_number(struct reader *reader, data value, size_t count) {
    const size_t number = (size_t)read_size(reader, value);
    if (number < count)
        return number;
    reader_fail(reader, "it refers to an item that is not there");
    return 0;
}

struct value read_values(struct reader *reader, data value, bool cells) {
    size_t count;
    const msgpack_object *items = read_list(reader, value, &count);
    struct value *values = READER_NEW(reader, struct value, count);
    for (size_t n = 0; n < count; n++) {
        if (cells && is_nil(&items[n]))
            values[n] = none_value();
        else if (items[n].type == MSGPACK_OBJECT_BOOLEAN)
            values[n] = boolean_value(items[n].via.boolean);
        else if (items[n].type == MSGPACK_OBJECT_STR)
            values[n] = text_value(read_text(reader, &items[n]));
        else
            values[n] = integer_value(read_integer(reader, &items[n]));
    }
    return list_value(values, count);
}

struct value read_texts(struct reader *reader, data value) {
    size_t count;
    const msgpack_object *items = read_list(reader, value, &count);
    struct value *values = READER_NEW(reader, struct value, count);
    for (size_t n = 0; n < count; n++)
        values[n] = text_value(read_text(reader, &items[n]));
    return list_value(values, count);
}

void reader_create_names(struct reader *reader, struct names *names, size_t *count) {
    if (reader->failed || !reader_check(reader, names_create(names, reader->arena, *count, reader->error)))
        *count = 0;
}
