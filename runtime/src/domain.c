#include "domain.h"

#include <locale.h>
#include <wctype.h>

/* Beyond ASCII, the C library knows the cases of letters. Where it has no locale for UTF-8, those stay as they are. */
static bool fold_case(struct text text, struct text *folded, struct arena *arena, kbake_error *error) {
    char *bytes = ARENA_NEW(arena, char, 2 * text.length + 1, error);
    if (!bytes)
        return false;
    locale_t locale = (locale_t)0;
    size_t length = 0;
    for (size_t at = 0; at < text.length;) {
        const int32_t character = (unsigned char)text.bytes[at] < 0x80 ? -1 : text_next_character(text, &at);
        if (character < 0) {
            bytes[length++] = to_lower(text.bytes[at++]);
            continue;
        }
        locale = locale ? locale : newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
        length +=
            text_put_character(bytes + length, locale ? (int32_t)towlower_l((wint_t)character, locale) : character);
    }
    if (locale)
        freelocale(locale);
    *folded = (struct text){bytes, length};
    return true;
}

static void list_spellings(struct reader *reader, struct domain *domain) {
    size_t count = domain->values.length;
    reader_create_names(reader, &domain->spellings, &count);
    reader_create_names(reader, &domain->folded, &count);
    bool are_distinct = true;
    for (size_t n = 0; n < count; n++) {
        char *buffer = ARENA_NEW(reader->arena, char, INTEGER_TEXT_SIZE, reader->error);
        if (!reader_check(reader, buffer))
            return;
        const struct text spelling = value_spelling(domain->values.items[n], buffer);
        struct text folded;
        if (names_find(&domain->spellings, spelling) != NOT_FOUND)
            reader_fail(reader, "a value is listed twice");
        if (reader->failed || !reader_check(reader, fold_case(spelling, &folded, reader->arena, reader->error)))
            return;
        are_distinct = are_distinct && names_find(&domain->folded, folded) == NOT_FOUND;
        names_add(&domain->spellings, spelling);
        names_add(&domain->folded, folded);
    }
    if (!are_distinct)
        domain->folded = domain->spellings;
}

static void read_table(struct reader *reader, data stored, struct domain *domain) {
    const struct value columns = read_texts(reader, optional_field(reader, stored, 3, "columns"));
    size_t count;
    const msgpack_object *rows = read_list(reader, optional_field(reader, stored, 4, "cells"), &count);
    if (!count)
        return;
    if (count != domain->values.length || domain->kind != FINITE)
        reader_fail(reader, "there is not one row for each value");
    struct value *instances = READER_NEW(reader, struct value, count);
    for (size_t n = 0; n < count; n++) {
        instances[n] = read_values(reader, &rows[n], false);
        if (instances[n].length != columns.length)
            reader_fail(reader, "there is not one cell for each column");
    }
    domain->columns = columns;
    domain->instances = instances;
}

void domains_read(struct reader *reader, data list, struct domains *domains) {
    size_t count;
    const msgpack_object *stored = read_list(reader, list, &count);
    struct domain *items = READER_NEW(reader, struct domain, count);
    reader_create_names(reader, &domains->names, &count);
    for (size_t n = 0; n < count; n++) {
        struct domain *domain = &items[n];
        domain->name = read_text(reader, field(reader, &stored[n], 0, "name"));
        const struct text kind = peek_text(reader, field(reader, &stored[n], 1, "kind"));
        domain->kind = text_is(kind, "int") ? ANY_INTEGER : text_is(kind, "str") ? ANY_TEXT : FINITE;
        domain->values = read_values(reader, field(reader, &stored[n], 2, "values"), false);
        list_spellings(reader, domain);
        read_table(reader, &stored[n], domain);
        names_add(&domains->names, domain->name);
    }
    domains->items = items;
}

const struct value *domain_instance(const struct domain *table, struct value value) {
    char buffer[INTEGER_TEXT_SIZE];
    const size_t number = names_find(&table->spellings, value_spelling(value, buffer));
    const bool is_there = number != NOT_FOUND && value_equal(table->values.items[number], value);
    return is_there ? table->instances[number].items : NULL;
}

/* The sign and digits of an integer as people write it: +1024, a spreadsheet's 1024.0 or 1024,00, or with Unicode's
 * minus sign. Any other text comes back with only that minus sign replaced. `bytes` has room for the text. */
static struct text plain_number(struct text text, char *bytes, bool *is_number) {
    const struct text minus = text_of("\xE2\x88\x92");
    size_t length = 0;
    for (size_t at = 0; at < text.length; length++) {
        const bool is_minus = text_starts_with((struct text){text.bytes + at, text.length - at}, minus);
        bytes[length] = (char)(is_minus ? '-' : text.bytes[at]);
        at += is_minus ? minus.length : 1;
    }
    const char *const start = bytes + (*bytes == '+');
    const char *const digits = start + (*start == '-');
    const char *const end = digits + strspn(digits, "0123456789");
    const bool has_zero_fraction = is_one_of(*end, ".,") && (strcmp(end + 1, "0") == 0 || strcmp(end + 1, "00") == 0);
    *is_number = end > digits && (!*end || has_zero_fraction);
    return *is_number ? (struct text){start, (size_t)(end - start)} : (struct text){bytes, length};
}

static bool parse_integer(struct text word, struct value *value, struct arena *arena, kbake_error *error) {
    enum { MOST_DIGITS = 19 };
    char *bytes = ARENA_NEW(arena, char, word.length + 1, error);
    if (!bytes)
        return false;
    bool is_valid;
    const struct text number = plain_number(word, bytes, &is_valid);
    const size_t sign = *number.bytes == '-';
    is_valid = is_valid && !(sign && *bytes == '+') && number.length - sign <= MOST_DIGITS;
    *value = integer_value(0);
    for (size_t n = sign; is_valid && n < number.length; n++) {
        const int digit = number.bytes[n] - '0';
        is_valid = !__builtin_mul_overflow(value->integer, 10, &value->integer) &&
                   !__builtin_add_overflow(value->integer, sign ? -digit : digit, &value->integer);
    }
    return is_valid || FAIL(error, KBAKE_BAD_ARGUMENT,
                            QUOTED " is not a 64-bit integer; write plain digits, with no separators", word.bytes);
}

static size_t find_spelling(const struct domain *domain, struct text text) {
    const size_t number = names_find(&domain->spellings, text);
    return number != NOT_FOUND ? number : names_find(&domain->folded, text);
}

/* Tries the text as it is, then in lower case, and then as a number. */
static bool find_listed(const struct domain *domain, struct text text, kbake_status unlisted, struct value *value,
                        struct arena *arena, kbake_error *error) {
    size_t number = find_spelling(domain, text);
    if (number == NOT_FOUND) {
        char *bytes = ARENA_NEW(arena, char, text.length + 1, error);
        struct text folded;
        bool is_number;
        if (!bytes || !fold_case(text, &folded, arena, error))
            return false;
        number = find_spelling(domain, folded);
        if (number == NOT_FOUND)
            number = find_spelling(domain, plain_number(text, bytes, &is_number));
    }
    if (number == NOT_FOUND) {
        error_set(error, unlisted, QUOTED " is not a declared value", text.bytes);
        names_suggest(&domain->spellings, error);
        return false;
    }
    *value = domain->values.items[number];
    return true;
}

static bool check(const struct domain *domain, const kbake_value *given, kbake_status unlisted, struct value *value,
                  struct arena *arena, kbake_error *error) {
    const bool is_text = given->type == KBAKE_TEXT || given->type == KBAKE_WORD;
    if (is_text ? !given->text : given->type != KBAKE_INTEGER && given->type != KBAKE_BOOLEAN)
        return FAIL(error, KBAKE_BAD_ARGUMENT, "its text is NULL, or its type is no kbake_type");
    *value = given->type == KBAKE_BOOLEAN ? boolean_value(given->integer) : integer_value(given->integer);
    if (domain->kind == ANY_INTEGER && given->type == KBAKE_INTEGER)
        return true;
    char buffer[INTEGER_TEXT_SIZE];
    const struct text text = is_text ? text_of(given->text) : value_spelling(*value, buffer);
    if (domain->kind == FINITE)
        return find_listed(domain, text, unlisted, value, arena, error);
    if (domain->kind == ANY_INTEGER && given->type == KBAKE_WORD)
        return parse_integer(text, value, arena, error);
    if (domain->kind == ANY_INTEGER || !is_text)
        return FAIL(error, KBAKE_BAD_ARGUMENT, "%s " QUOTED " is not %s", is_text ? "the text" : "the value",
                    text.bytes, domain->kind == ANY_TEXT ? "text; use kbake_text" : "an integer; use kbake_integer");
    *value = text_value(text);
    return !text_is_over(text, MAX_TEXT) ||
           FAIL(error, KBAKE_BAD_ARGUMENT, QUOTED " is over %d characters; shorten it", text.bytes, MAX_TEXT);
}

/* Leaves in each of `values` the position of the caller's value for it, or VALUE_UNSET. */
static bool find_positions(const struct domains *domains, const kbake_value *given, size_t count, struct value *values,
                           kbake_error *error) {
    memset(values, 0, domains->names.count * sizeof *values);
    for (size_t n = 0; n < count; n++) {
        if (!given || !given[n].name)
            return FAIL(error, KBAKE_BAD_ARGUMENT, "%s number %zu, or its name, is NULL", domains->label, n + 1);
        const size_t number = names_find(&domains->names, text_of(given[n].name));
        if (number == NOT_FOUND) {
            error_set(error, KBAKE_BAD_ARGUMENT, "%s " QUOTED " is unknown", domains->label, given[n].name);
            names_suggest(&domains->names, error);
            return false;
        }
        if (values[number].kind != VALUE_UNSET)
            return FAIL(error, KBAKE_BAD_ARGUMENT, "%s " QUOTED " is given twice; give each name once", domains->label,
                        given[n].name);
        values[number] = integer_value((int64_t)n);
    }
    return true;
}

bool domains_check(const struct domains *domains, const kbake_value *given, size_t count, struct value *values,
                   struct arena *arena, kbake_error *error) {
    if (!find_positions(domains, given, count, values, error))
        return false;
    for (size_t n = 0; n < domains->names.count; n++) {
        const struct domain *domain = &domains->items[n];
        if (!count || values[n].kind == VALUE_UNSET) {
            error_set(error, KBAKE_BAD_ARGUMENT, "%s " QUOTED " is missing", domains->label, domain->name.bytes);
            for (size_t each = 0; each < domains->names.count; each++)
                error_append(error, "%s%s", each ? ", " : "; give all of ", domains->items[each].name.bytes);
            return false;
        }
        if (!check(domain, &given[values[n].integer], domains->unlisted, &values[n], arena, error)) {
            error_prepend(error, "%s " QUOTED ": ", domains->label, domain->name.bytes);
            return false;
        }
    }
    return true;
}

void domains_describe(const struct domains *domains, const struct value *values, kbake_error *error) {
    error_append(error, "{");
    for (size_t n = 0; values && n < domains->names.count; n++) {
        error_append(error, "%s%s=", n ? ", " : "", domains->items[n].name.bytes);
        value_describe(values[n], error);
    }
    error_append(error, "}");
}
