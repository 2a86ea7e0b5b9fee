/* What an expression can give, and what a field, a parameter or a cell can hold. */
#pragma once

#include "table.h"

/* The most characters of a text value. */
enum { MAX_TEXT = 65536 };

enum value_kind {
    VALUE_UNSET, /* Of a name that has no value yet. */
    VALUE_NONE,  /* In a tuning row, an empty cell. */
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_TEXT,
    VALUE_LIST,
};

/* It does not own what it points to. */
struct value {
    enum value_kind kind;
    uint32_t length; /* Of text in bytes, or of a list. */
    union {
        int64_t integer; /* Of a boolean too. */
        const char *bytes;
        const struct value *items;
    };
};

static inline struct value none_value(void) { return (struct value){.kind = VALUE_NONE}; }

static inline struct value boolean_value(bool truth) { return (struct value){.kind = VALUE_BOOLEAN, .integer = truth}; }

static inline struct value integer_value(int64_t integer) {
    return (struct value){.kind = VALUE_INTEGER, .integer = integer};
}

static inline struct value text_value(struct text text) {
    return (struct value){.kind = VALUE_TEXT, .length = (uint32_t)text.length, .bytes = text.bytes};
}

static inline struct value list_value(const struct value *items, size_t count) {
    return (struct value){.kind = VALUE_LIST, .length = (uint32_t)count, .items = items};
}

static inline struct text value_text(struct value value) { return (struct text){value.bytes, value.length}; }

/* A boolean counts as 1 or 0. */
static inline bool value_is_number(struct value value) {
    return value.kind == VALUE_INTEGER || value.kind == VALUE_BOOLEAN;
}

static inline bool value_is_true(struct value value) {
    return value_is_number(value) ? value.integer != 0 : value.length != 0;
}

bool value_equal(struct value a, struct value b);

/* Equal values have equal hashes. */
uint64_t hash_value(uint64_t hash, struct value value);

/* A boolean, an integer or text as YAML and CSV write it. The result may lie within the buffer. */
struct text value_spelling(struct value value, char buffer[INTEGER_TEXT_SIZE]);

/* Adds the value to a message. */
void value_describe(struct value value, kbake_error *error);
