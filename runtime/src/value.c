#include "value.h"

#include <inttypes.h>

bool value_equal(struct value a, struct value b) {
    if (value_is_number(a) && value_is_number(b))
        return a.integer == b.integer;
    if (a.kind != b.kind || a.length != b.length)
        return false;
    if (a.kind == VALUE_TEXT)
        return text_equal(value_text(a), value_text(b));
    for (size_t n = 0; n < a.length; n++) {
        if (!value_equal(a.items[n], b.items[n]))
            return false;
    }
    return true;
}

uint64_t hash_value(uint64_t hash, struct value value) {
    if (value_is_number(value))
        return hash_integer(hash, (uint64_t)value.integer);
    if (value.kind == VALUE_TEXT)
        return hash_text(hash, value_text(value));
    for (size_t n = 0; n < value.length; n++)
        hash = hash_value(hash, value.items[n]);
    return ~hash_integer(hash, value.length);
}

struct text value_spelling(struct value value, char buffer[INTEGER_TEXT_SIZE]) {
    if (value.kind == VALUE_BOOLEAN)
        return text_of(value.integer ? "true" : "false");
    return value.kind == VALUE_INTEGER ? text_of_integer(value.integer, buffer) : value_text(value);
}

void value_describe(struct value value, kbake_error *error) {
    if (value.kind == VALUE_BOOLEAN)
        error_append(error, value.integer ? "True" : "False");
    else if (value.kind == VALUE_INTEGER)
        error_append(error, "%" PRId64, value.integer);
    else if (value.kind == VALUE_TEXT)
        error_append(error, QUOTED, value.bytes);
    else
        error_append(error, value.kind == VALUE_LIST ? "a list" : "None");
}
