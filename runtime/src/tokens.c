#include "tokens.h"

enum { MAX_BRACKETS = 200 };

struct scanner {
    const char *at; /* Within a copy of the text that ends with a zero byte. */
    char *strings;  /* Where the next string's characters go. No string is longer than its source. */
    int brackets;   /* How many are open. */
    kbake_error *error;
};

static bool refuse(struct scanner *scanner, const char *why) {
    return FAIL(scanner->error, KBAKE_BAD_ARCHIVE, "%s", why);
}

static bool is_name_character(char c) { return is_letter(c) || is_digit(c) || c == '_' || (unsigned char)c >= 0x80; }

static int digit_value(char c) {
    if (is_digit(c))
        return c - '0';
    return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? to_lower(c) - 'a' + 10 : 16;
}

/* A carriage return is a line break, which may stand within brackets or after a backslash. */
static void skip_space(struct scanner *scanner) {
    for (;;) {
        if (is_one_of(*scanner->at, " \t\f") || (*scanner->at == '\r' && scanner->brackets))
            scanner->at++;
        else if (scanner->at[0] == '\\' && scanner->at[1] == '\r')
            scanner->at += 2;
        else if (*scanner->at == '#')
            scanner->at += strcspn(scanner->at, "\r");
        else
            return;
    }
}

/* Skips lines that hold only space and comments. */
static void skip_empty_lines(struct scanner *scanner) {
    for (skip_space(scanner); *scanner->at == '\r'; skip_space(scanner))
        scanner->at++;
}

static bool scan_number(struct scanner *scanner, struct token *token) {
    const char *at = scanner->at;
    const char mark = (char)(at[0] == '0' ? to_lower(at[1]) : '\0');
    const int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
    const char *const digits = base == 10 ? at : at + 2;
    token->kind = TOKEN_NUMBER;
    for (at = digits; digit_value(at[*at == '_']) < base; at += 1 + (*at == '_')) {
        if (__builtin_mul_overflow(token->number, base, &token->number) ||
            __builtin_add_overflow(token->number, digit_value(at[*at == '_']), &token->number) ||
            token->number > (uint64_t)INT64_MAX + 1)
            return refuse(scanner, "a number does not fit in 64 bits");
    }
    scanner->at = at;
    if (at == digits || *at == '.' || (base == 10 && *digits == '0' && token->number))
        return refuse(scanner, "a number is malformed");
    return true;
}

/* Reads from `fewest` to `most` digits as the number of a character. */
static bool scan_character_number(struct scanner *scanner, int base, int fewest, int most) {
    int64_t character = 0;
    int count = 0;
    for (; count < most && digit_value(*scanner->at) < base; count++)
        character = character * base + digit_value(*scanner->at++);
    if (count < fewest || character > 0x10FFFF || (character >= 0xD800 && character <= 0xDFFF))
        return refuse(scanner, "an escape is malformed");
    scanner->strings += text_put_character(scanner->strings, (int32_t)character);
    return true;
}

/* Reads what follows a backslash. */
static bool scan_escape(struct scanner *scanner) {
    static const char letters[] = "\\'\"abfnrtv";
    static const char meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char letter = *scanner->at;
    if (digit_value(letter) < 8)
        return scan_character_number(scanner, 8, 1, 3);
    if (is_one_of(letter, "xuU")) {
        const int digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
        scanner->at++;
        return scan_character_number(scanner, 16, digits, digits);
    }
    if (letter == 'N')
        return refuse(scanner, "a character is given by its name, which only the Python reader knows");
    if (is_one_of(letter, letters))
        *scanner->strings++ = meanings[strchr(letters, *scanner->at++) - letters];
    else if (letter == '\r')
        scanner->at++;
    else
        *scanner->strings++ = '\\';
    return true;
}

static void copy_character(struct scanner *scanner) {
    *scanner->strings++ = (char)(*scanner->at == '\r' ? '\n' : *scanner->at);
    scanner->at++;
}

static bool scan_string(struct scanner *scanner, bool is_raw) {
    const char *const quotes = scanner->at;
    const size_t quote_count = quotes[1] == quotes[0] && quotes[2] == quotes[0] ? 3 : 1;
    scanner->at += quote_count;
    while (strncmp(scanner->at, quotes, quote_count) != 0) {
        if (!*scanner->at || (*scanner->at == '\r' && quote_count == 1))
            return refuse(scanner, "a string is not closed");
        if (*scanner->at == '\\' && !is_raw) {
            scanner->at++;
            if (!scan_escape(scanner))
                return false;
            continue;
        }
        if (*scanner->at == '\\' && scanner->at[1])
            copy_character(scanner);
        copy_character(scanner);
    }
    scanner->at += quote_count;
    return true;
}

static bool starts_string(const char *at) { return is_one_of(at[is_one_of(*at, "rRuU")], "'\""); }

/* Strings that follow each other are one. */
static bool scan_strings(struct scanner *scanner, struct token *token) {
    const char *const start = scanner->strings;
    for (; starts_string(scanner->at); skip_space(scanner)) {
        const bool is_raw = is_one_of(*scanner->at, "rR");
        scanner->at += is_letter(*scanner->at);
        if (!scan_string(scanner, is_raw))
            return false;
    }
    *token = (struct token){TOKEN_STRING, {start, (size_t)(scanner->strings - start)}, 0};
    return true;
}

static void scan_word(struct scanner *scanner, struct token *token) {
    static const char *const keywords[] = {"and", "or", "not", "in", "is", "if", "else", "None", "True", "False"};
    *token = (struct token){TOKEN_NAME, {scanner->at, 0}, 0};
    for (; is_name_character(*scanner->at); scanner->at++)
        token->text.length++;
    for (size_t n = 0; n < sizeof keywords / sizeof *keywords; n++) {
        if (text_is(token->text, keywords[n]))
            token->kind = TOKEN_SYMBOL;
    }
}

static bool scan_symbol(struct scanner *scanner, struct token *token) {
    static const char *const symbols[] = {"//", "<<", ">>", "==", "!=", "<=", ">=", "<", ">", "+", "-",
                                          "*",  "%",  "&",  "|",  "(",  ")",  "[",  "]", ",", "."};
    for (size_t n = 0; n < sizeof symbols / sizeof *symbols; n++) {
        if (strncmp(scanner->at, symbols[n], strlen(symbols[n])) == 0) {
            *token = (struct token){TOKEN_SYMBOL, text_of(symbols[n]), 0};
            scanner->brackets += is_one_of(*scanner->at, "([") - is_one_of(*scanner->at, ")]");
            scanner->at += token->text.length;
            return scanner->brackets <= MAX_BRACKETS || refuse(scanner, "too many brackets are open");
        }
    }
    skip_empty_lines(scanner);
    return !*scanner->at || refuse(scanner, "a character is not allowed");
}

static bool scan_token(struct scanner *scanner, struct token *token) {
    skip_space(scanner);
    if (is_digit(*scanner->at))
        return scan_number(scanner, token);
    if (starts_string(scanner->at))
        return scan_strings(scanner, token);
    if (!is_name_character(*scanner->at))
        return scan_symbol(scanner, token);
    scan_word(scanner, token);
    return true;
}

const struct token *tokenize(struct text text, struct arena *arena, kbake_error *error) {
    text = text_stripped(text);
    char *copy = arena_copy(arena, text.bytes, text.length, error);
    struct scanner scanner = {copy, ARENA_NEW(arena, char, text.length, error), 0, error};
    struct token *tokens = ARENA_NEW(arena, struct token, text.length + 1, error);
    if (!copy || !scanner.strings || !tokens)
        return NULL;
    if (strlen(copy) != text.length) {
        refuse(&scanner, "it holds a zero byte");
        return NULL;
    }
    for (char *line_feed = strchr(copy, '\n'); line_feed; line_feed = strchr(line_feed, '\n'))
        *line_feed = ' ';
    skip_empty_lines(&scanner);
    for (struct token *token = tokens; scan_token(&scanner, token); token++) {
        if (token->kind == TOKEN_END)
            return tokens;
    }
    return NULL;
}
