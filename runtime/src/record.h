/* Reads typed values from MessagePack or JSON data, and copies them into an arena.
 *
 * The first failure stays in the reader. After one, each function gives an empty or zero result, so that a caller can
 * read a whole record and check once. A record is stored as a map or as a list; unknown keys and extra items are
 * ignored.
 */
#pragma once

#include <msgpack.h>

#include "value.h"

struct reader {
    struct arena *arena;
    kbake_error *error;
    const char *key; /* The field that was looked up last, for the message. */
    bool failed;
};

/* Where a field is missing, its data is NULL. */
typedef const msgpack_object *data;

void reader_fail(struct reader *reader, const char *what);

/* Takes note of the result of a function that has filled in the reader's error if it failed. */
bool reader_check(struct reader *reader, bool succeeded);

/* NULL after a failure, in which case `*count` becomes 0, so that a loop over the items does nothing. */
void *reader_allocate(struct reader *reader, size_t *count, size_t size);

#define READER_NEW(reader, type, count) ((type *)reader_allocate(reader, &(count), sizeof(type)))

/* The one value that the bytes hold. It points into them, and lives as long as the zone. */
data read_msgpack(struct reader *reader, const char *bytes, size_t size, msgpack_zone *zone);

/* The one value that the bytes hold, which a zero byte must follow. It lives as long as the arena. */
data read_json(struct reader *reader, const char *bytes, size_t size, struct arena *arena);

/* A field of a record, by its key in a map or its position in a list. */
data optional_field(struct reader *reader, data record, size_t position, const char *key);
data field(struct reader *reader, data record, size_t position, const char *key);

/* A field of a record that must be stored as a list. */
data item(struct reader *reader, data list, size_t position);

static inline bool is_nil(data value) { return value && value->type == MSGPACK_OBJECT_NIL; }

/* A list or a map that is missing is read as an empty one. */
const msgpack_object *read_list(struct reader *reader, data value, size_t *count);
const msgpack_object_kv *read_map(struct reader *reader, data value, size_t *count);

/* The bytes of a `bin`. They are not copied. */
struct text read_bytes(struct reader *reader, data value);

/* Text that is not copied. */
struct text peek_text(struct reader *reader, data value);

struct text read_text(struct reader *reader, data value);

int64_t read_integer(struct reader *reader, data value);

/* An integer from 0 on; 0 where it is missing. */
int64_t read_size(struct reader *reader, data value);

/* The number of an item in a list of `count`. */
size_t read_number(struct reader *reader, data value, size_t count);

/* A list of booleans, integers and texts, in which nil is allowed only if `cells` is true. */
struct value read_values(struct reader *reader, data value, bool cells);

/* A list of texts, as a list value. */
struct value read_texts(struct reader *reader, data value);

/* An empty table of names, with room for that many. After a failure, `*count` becomes 0. */
void reader_create_names(struct reader *reader, struct names *names, size_t *count);
