#include "text.h"

#include <stdlib.h>

static bool is_continuation(char byte) { return ((unsigned char)byte & 0xC0) == 0x80; }

int text_compare(struct text a, struct text b) {
    const int order = memcmp(a.bytes, b.bytes, a.length < b.length ? a.length : b.length);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

int32_t text_next_character(struct text text, size_t *at) {
    static const int32_t smallest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char first = (unsigned char)text.bytes[*at];
    if (first < 0x80) {
        ++*at;
        return first;
    }
    const size_t length = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
    if (first < 0xC0 || first > 0xF4 || length > text.length - *at)
        return -1;
    int32_t character = first & (0x7F >> length);
    for (size_t n = 1; n < length; n++) {
        if (!is_continuation(text.bytes[*at + n]))
            return -1;
        character = character << 6 | (text.bytes[*at + n] & 0x3F);
    }
    if (character < smallest_of_length[length] || character > 0x10FFFF || (character >= 0xD800 && character <= 0xDFFF))
        return -1;
    *at += length;
    return character;
}

size_t text_put_character(char *out, int32_t character) {
    static const int first_of_length[] = {0, 0, 0xC0, 0xE0, 0xF0};
    const size_t length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t n = length - 1; n > 0; n--, character >>= 6)
        out[n] = (char)(0x80 | (character & 0x3F));
    out[0] = (char)(first_of_length[length] | character);
    return length;
}

bool text_is_utf8(struct text text) {
    for (size_t at = 0; at < text.length;) {
        if (text_next_character(text, &at) < 0)
            return false;
    }
    return true;
}

bool text_is_over(struct text text, size_t characters) {
    if (text.length <= characters)
        return false;
    size_t count = 0;
    for (size_t n = 0; n < text.length; n++)
        count += !is_continuation(text.bytes[n]);
    return count > characters;
}

static bool is_space(int32_t c) {
    if (c < 0x80)
        return (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ');
    return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 ||
           c == 0x202F || c == 0x205F || c == 0x3000;
}

struct text text_stripped(struct text text) {
    size_t start = 0;
    for (size_t next = 0; start < text.length && is_space(text_next_character(text, &next));)
        start = next;
    while (text.length > start) {
        size_t last = text.length - 1;
        while (last > start && is_continuation(text.bytes[last]))
            last--;
        size_t next = last;
        if (!is_space(text_next_character(text, &next)) || next != text.length)
            break;
        text.length = last;
    }
    return (struct text){text.bytes + start, text.length - start};
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

size_t sort_distinct(const char **strings, size_t count) {
    size_t kept = 0;
    if (count)
        qsort((void *)strings, count, sizeof *strings, compare_strings);
    for (size_t n = 0; n < count; n++) {
        if (!kept || strcmp(strings[n], strings[kept - 1]) != 0)
            strings[kept++] = strings[n];
    }
    return kept;
}

struct text text_of_integer(int64_t integer, char buffer[INTEGER_TEXT_SIZE]) {
    char *const end = buffer + INTEGER_TEXT_SIZE - 1;
    char *start = end;
    *end = '\0';
    uint64_t rest = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer;
    do {
        *--start = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (integer < 0)
        *--start = '-';
    return (struct text){start, (size_t)(end - start)};
}
