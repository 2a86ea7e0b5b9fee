/* UTF-8 text with a length. Nothing here depends on the process's locale. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A zero byte follows it, unless it is a part of another text. It may hold zero bytes too. */
struct text {
    const char *bytes;
    size_t length;
};

/* Room for any 64-bit integer in decimal, with its sign and a zero byte. */
enum { INTEGER_TEXT_SIZE = 21 };

static inline struct text text_of(const char *string) { return (struct text){string, strlen(string)}; }

static inline bool text_equal(struct text a, struct text b) {
    return a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

static inline bool text_is(struct text text, const char *string) { return text_equal(text, text_of(string)); }

static inline bool text_starts_with(struct text text, struct text prefix) {
    return text.length >= prefix.length && memcmp(text.bytes, prefix.bytes, prefix.length) == 0;
}

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

static inline char to_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c); }

static inline bool is_letter(char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; }

static inline bool is_one_of(char c, const char *choices) { return c && strchr(choices, c); }

/* Negative, zero or positive, in the order of the characters' numbers. */
int text_compare(struct text a, struct text b);

/* The character at `*at`, which moves past it; or -1, with no move, if the bytes there are not UTF-8. */
int32_t text_next_character(struct text text, size_t *at);

/* Writes up to four bytes, and returns their number. */
size_t text_put_character(char *out, int32_t character);

bool text_is_utf8(struct text text);

/* Whether it has more than that many characters. */
bool text_is_over(struct text text, size_t characters);

/* Without the white space, in Unicode's sense, at either end. */
struct text text_stripped(struct text text);

/* Sorts the strings and drops repeated ones. Returns how many are left. */
size_t sort_distinct(const char **strings, size_t count);

/* The decimal digits, which lie within the buffer. */
struct text text_of_integer(int64_t integer, char buffer[INTEGER_TEXT_SIZE]);
