#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for memmem */
#endif
#include "operators.h"

#include <inttypes.h>

static bool refuse(kbake_error *error, const char *why) { return FAIL(error, KBAKE_EXPRESSION_FAILED, "%s", why); }

static bool refuse_value(kbake_error *error, struct value value, const char *why) {
    refuse(error, "");
    value_describe(value, error);
    error_append(error, " %s", why);
    return false;
}

static bool require_number(struct value value, kbake_error *error) {
    return value_is_number(value) || refuse_value(error, value, "is not an integer");
}

static bool require_text(struct value value, kbake_error *error) {
    return value.kind == VALUE_TEXT || refuse_value(error, value, "is not text");
}

static bool overflow(kbake_error *error) { return refuse(error, "the result does not fit in 64 bits"); }

/* C rounds a quotient towards zero, and traps on -2^63 / -1. */
static bool divide(enum operation operation, int64_t a, int64_t b, int64_t *result, kbake_error *error) {
    if (b == 0)
        return refuse(error, "division by zero");
    if (b == -1) {
        *result = 0;
        return operation == OP_REMAINDER || !__builtin_sub_overflow(0, a, result) || overflow(error);
    }
    const int64_t quotient = a / b;
    const int64_t remainder = a % b;
    const bool was_rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    if (operation == OP_FLOOR_DIVIDE)
        *result = quotient - was_rounded_up;
    else if (operation == OP_CEIL_DIVIDE)
        *result = quotient + (remainder != 0 && !was_rounded_up);
    else
        *result = was_rounded_up ? remainder + b : remainder;
    return true;
}

static bool shift(enum operation operation, int64_t a, int64_t count, int64_t *result, kbake_error *error) {
    if (count < 0 || count > 63)
        return FAIL(error, KBAKE_EXPRESSION_FAILED, "cannot shift by %" PRId64 "; the count is 0 to 63", count);
    if (operation == OP_SHIFT_LEFT)
        return !__builtin_mul_overflow(a, UINT64_C(1) << count, result) || overflow(error);
    *result = a < 0 ? ~(~a >> count) : a >> count;
    return true;
}

static bool arithmetic(enum operation operation, int64_t a, int64_t b, int64_t *result, kbake_error *error) {
    switch (operation) {
    case OP_ADD:
        return !__builtin_add_overflow(a, b, result) || overflow(error);
    case OP_SUBTRACT:
        return !__builtin_sub_overflow(a, b, result) || overflow(error);
    case OP_MULTIPLY:
        return !__builtin_mul_overflow(a, b, result) || overflow(error);
    case OP_BIT_AND:
        *result = a & b;
        return true;
    case OP_BIT_OR:
        *result = a | b;
        return true;
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
        return shift(operation, a, b, result, error);
    default:
        return divide(operation, a, b, result, error);
    }
}

static bool extreme(enum operation operation, const struct value *items, size_t count, struct value *result,
                    kbake_error *error) {
    if (count == 1 && items->kind == VALUE_LIST && items->length) {
        count = items->length;
        items = items->items;
    }
    *result = items[0];
    for (size_t n = 0; n < count; n++) {
        if (!require_number(items[n], error))
            return false;
        if (operation == OP_MIN ? items[n].integer < result->integer : items[n].integer > result->integer)
            *result = items[n];
    }
    return true;
}

/* Sets `order` to a negative number, zero or a positive one. Lists are ordered by their first unequal items. */
static bool compare(struct value a, struct value b, int *order, kbake_error *error) {
    if (value_is_number(a) && value_is_number(b)) {
        *order = (a.integer > b.integer) - (a.integer < b.integer);
        return true;
    }
    if (a.kind != b.kind || a.kind == VALUE_NONE) {
        refuse_value(error, a, "cannot be ordered against ");
        value_describe(b, error);
        return false;
    }
    if (a.kind == VALUE_TEXT) {
        *order = text_compare(value_text(a), value_text(b));
        return true;
    }
    for (size_t n = 0; n < a.length && n < b.length; n++) {
        if (!value_equal(a.items[n], b.items[n]))
            return compare(a.items[n], b.items[n], order, error);
    }
    *order = (a.length > b.length) - (a.length < b.length);
    return true;
}

static bool is_ordered(enum operation operation, int order) {
    if (order == 0)
        return operation == OP_LESS_OR_EQUAL || operation == OP_GREATER_OR_EQUAL;
    return (order < 0) == (operation == OP_LESS || operation == OP_LESS_OR_EQUAL);
}

static bool contains(struct value whole, struct value part, bool *is_in, kbake_error *error) {
    *is_in = false;
    if (whole.kind == VALUE_LIST) {
        for (size_t n = 0; n < whole.length && !*is_in; n++)
            *is_in = value_equal(whole.items[n], part);
        return true;
    }
    if (whole.kind != VALUE_TEXT)
        return refuse_value(error, whole, "is neither a list nor text");
    if (!require_text(part, error))
        return false;
    *is_in = memmem(whole.bytes, whole.length, part.bytes, part.length) != NULL;
    return true;
}

/* The prefix may be a list, whose items are tried in turn. */
static bool starts_with(struct value text, struct value prefix, struct value *result, kbake_error *error) {
    const struct value prefixes = prefix.kind == VALUE_LIST ? prefix : list_value(&prefix, 1);
    *result = boolean_value(false);
    if (!require_text(text, error))
        return false;
    for (size_t n = 0; n < prefixes.length && !result->integer; n++) {
        if (!require_text(prefixes.items[n], error))
            return false;
        *result = boolean_value(text_starts_with(value_text(text), value_text(prefixes.items[n])));
    }
    return true;
}

static bool join(struct text a, struct text b, struct value *result, struct arena *arena, kbake_error *error) {
    char *bytes = ARENA_NEW(arena, char, a.length + b.length + 1, error);
    if (!bytes)
        return false;
    memcpy(bytes, a.bytes, a.length);
    memcpy(bytes + a.length, b.bytes, b.length);
    *result = text_value((struct text){bytes, a.length + b.length});
    return !text_is_over(value_text(*result), MAX_TEXT) ||
           FAIL(error, KBAKE_EXPRESSION_FAILED, "the text is over %d characters", MAX_TEXT);
}

static bool to_text(struct value value, struct value *result, struct arena *arena, kbake_error *error) {
    *result = value;
    if (!value_is_number(value))
        return value.kind == VALUE_TEXT || refuse_value(error, value, "is neither an integer nor text");
    char *buffer = ARENA_NEW(arena, char, INTEGER_TEXT_SIZE, error);
    if (buffer)
        *result = text_value(text_of_integer(value.integer, buffer));
    return buffer;
}

/* Text that differs for values of different types. Nothing inside the quotes is escaped. */
static bool to_typed_text(struct value value, struct value *result, struct arena *arena, kbake_error *error) {
    if (value.kind == VALUE_TEXT)
        return join(text_of("'"), value_text(value), result, arena, error) &&
               join(value_text(*result), text_of("'"), result, arena, error);
    if (value.kind != VALUE_NONE && value.kind != VALUE_BOOLEAN)
        return to_text(value, result, arena, error);
    *result = text_value(text_of(value.kind == VALUE_NONE ? "None" : value.integer ? "True" : "False"));
    return true;
}

static bool compute_unary(enum operation operation, struct value a, struct value *result, struct arena *arena,
                          kbake_error *error) {
    if (operation == OP_STR)
        return to_text(a, result, arena, error);
    if (operation == OP_REPR)
        return to_typed_text(a, result, arena, error);
    if (operation == OP_NEXT_POWER_OF_2) {
        *result = integer_value(1);
        return require_number(a, error) &&
               (a.integer <= 1 ||
                shift(OP_SHIFT_LEFT, 1, 64 - __builtin_clzll((uint64_t)a.integer - 1), &result->integer, error));
    }
    if (operation != OP_ABS) {
        *result = boolean_value(operation == OP_NOT ? !value_is_true(a) : a.kind == VALUE_NONE);
        return true;
    }
    *result = integer_value(0);
    return require_number(a, error) &&
           arithmetic(a.integer < 0 ? OP_SUBTRACT : OP_ADD, 0, a.integer, &result->integer, error);
}

static bool compute_binary(enum operation operation, struct value a, struct value b, struct value *result,
                           struct arena *arena, kbake_error *error) {
    int order = 0;
    bool is_in = false;
    switch (operation) {
    case OP_EQUAL:
    case OP_NOT_EQUAL:
        *result = boolean_value(value_equal(a, b) == (operation == OP_EQUAL));
        return true;
    case OP_LESS:
    case OP_LESS_OR_EQUAL:
    case OP_GREATER:
    case OP_GREATER_OR_EQUAL:
        if (!compare(a, b, &order, error))
            return false;
        *result = boolean_value(is_ordered(operation, order));
        return true;
    case OP_IN:
    case OP_NOT_IN:
        if (!contains(b, a, &is_in, error))
            return false;
        *result = boolean_value(is_in == (operation == OP_IN));
        return true;
    case OP_STARTS_WITH:
        return starts_with(a, b, result, error);
    default:
        if (operation == OP_ADD && a.kind == VALUE_TEXT)
            return require_text(b, error) && join(value_text(a), value_text(b), result, arena, error);
        *result = integer_value(0);
        return require_number(a, error) && require_number(b, error) &&
               arithmetic(operation, a.integer, b.integer, &result->integer, error);
    }
}

bool compute(enum operation operation, const struct value *operands, size_t count, struct value *result,
             struct arena *arena, kbake_error *error) {
    if (operation == OP_LIST) {
        *result = list_value(operands, count);
        return true;
    }
    if (operation == OP_MIN || operation == OP_MAX)
        return extreme(operation, operands, count, result, error);
    if (count == 1)
        return compute_unary(operation, operands[0], result, arena, error);
    return compute_binary(operation, operands[0], operands[1], result, arena, error);
}
