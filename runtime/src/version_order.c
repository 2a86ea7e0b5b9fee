#include "version_order.h"

#include <stdio.h>

#include "text.h"

/* A longer version, which only a damaged archive can have, is cut. */
enum { LONGEST = 200, VERSION_SIZE = LONGEST + sizeof ".dev" };

static const char digits[] = "0123456789";

/* A number is its digits, which are NULL where it is absent. */
struct version {
    const char *release;
    const char *stage; /* "", "a", "b", "rc" or "release", which sort in that order. */
    const char *pre;   /* If it is absent, it is later than any. */
    const char *post;  /* If it is absent, it is earlier than any. */
    const char *dev;   /* If it is absent, it is later than any. */
    const char *label;
    bool splits_words; /* Whether digits next to letters in the label count as numbers of their own. */
    char text[VERSION_SIZE];
};

static bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }

/* Moves past the first of the words that stands there in either case, and returns it. They end with NULL. */
static const char *skip_word(const char **at, const char *const *words) {
    for (; *words; words++) {
        size_t n = 0;
        while ((*words)[n] && to_lower((*at)[n]) == (*words)[n])
            n++;
        if (!(*words)[n]) {
            *at += n;
            return *words;
        }
    }
    return NULL;
}

static const char *past_separator(const char *at) { return at + is_one_of(*at, "._-"); }

static const char *past_release(const char *at) {
    for (at += strspn(at, digits); at[0] == '.' && is_digit(at[1]);)
        at += 1 + strspn(at + 1, digits);
    return at;
}

/* Reads a part such as "-rc.1", if it stands there. A number with no digits is 0. */
static const char *skip_part(const char **at, const char *const *words, const char **number) {
    const char *next = past_separator(*at);
    const char *word = skip_word(&next, words);
    if (word) {
        *number = past_separator(next);
        *at = *number + strspn(*number, digits);
    }
    return word;
}

static bool is_local_label(const char *at) {
    for (; is_alphanumeric(*at); at++) {
        if (!at[1])
            return true;
        at += is_one_of(at[1], "._-");
    }
    return false;
}

static bool parse_pep_440(struct version *version, bool had_tilde) {
    static const char *const stages[] = {"alpha", "a", "beta", "b", "c", "preview", "pre", "rc", NULL};
    static const char *const posts[] = {"post", "rev", "r", NULL};
    static const char *const devs[] = {"dev", NULL};
    version->release = version->text + (to_lower(version->text[0]) == 'v');
    if (!is_digit(*version->release))
        return false;
    const char *at = past_release(version->release);
    version->pre = "0";
    const char *stage = skip_part(&at, stages, &version->pre);
    if (at[0] == '-' && is_digit(at[1])) {
        version->post = at + 1;
        at += 1 + strspn(at + 1, digits);
    } else {
        skip_part(&at, posts, &version->post);
    }
    skip_part(&at, devs, &version->dev);
    if (stage)
        version->stage = *stage == 'a' ? "a" : *stage == 'b' ? "b" : "rc";
    else
        version->stage = version->dev && !version->post ? "" : "release";
    version->label = at;
    return (!*at || (*at == '+' && is_local_label(at + 1))) && (!had_tilde || stage || version->dev);
}

/* A nightly is a release or a pre-release, and then a number: 1.2~20260131, 1.2rc1~nightly.20260131, 1.2-20260131.
 * This gives that number, and the length of what comes before its mark. */
static const char *find_nightly_number(const char *text, size_t *start_length) {
    static const char *const marks[] = {"nightly.", "nightly", NULL};
    for (*start_length = 1; text[*start_length - 1] && text[*start_length - 1] != '+'; ++*start_length) {
        const char *at = text + *start_length;
        if (at[0] == '~' && is_digit(at[1]))
            return at + 1;
        at += is_one_of(*at, "~._-");
        if (skip_word(&at, marks) && is_digit(*at))
            return at;
    }
    *start_length = strspn(text, "0123456789.");
    const char *at = text + *start_length;
    return *start_length && *at == '-' && strspn(at + 1, digits) >= 8 ? at + 1 : NULL;
}

/* Writes the version as PEP 440 would have it, and says whether a tilde had to become a dot. */
static bool respell(const char *text, char out[VERSION_SIZE]) {
    size_t length;
    const char *number = find_nightly_number(text, &length);
    const size_t v = *text == 'v';
    const bool follows_release = length > v && v + strspn(text + v, "0123456789.") >= length;
    if (number)
        (void)snprintf(out, VERSION_SIZE, "%.*s%s%s", (int)length, text, follows_release ? "a" : ".dev", number);
    else
        (void)snprintf(out, VERSION_SIZE, "%s", text);
    const bool has_tilde = strchr(out, '~');
    char *end = out;
    for (const char *at = out; *at; at++) {
        if (at[0] != '~' || at[1] != '~')
            *end++ = (char)(*at == '~' ? '.' : *at);
    }
    *end = '\0';
    return has_tilde;
}

static bool starts_with_early_mark(const char *rest) {
    static const char *const marks[] = {"alpha", "a", "beta", "b", "rc", "pre", "dev", "nightly", NULL};
    const char *at = past_separator(rest);
    return (*rest == '-' && strspn(rest + 1, digits) >= 8) || (skip_word(&at, marks) && !is_letter(*at));
}

/* What PEP 440 cannot spell comes just before its release if a tilde or a mark says so, and otherwise just after. */
static void parse(const char *whole, struct version *version) {
    char text[LONGEST + 1];
    (void)snprintf(text, sizeof text, "%.*s", LONGEST, whole);
    *version = (struct version){0};
    if (parse_pep_440(version, respell(text, version->text)))
        return;
    *version = (struct version){.splits_words = true};
    version->release = memcpy(version->text, text, strlen(text) + 1);
    const bool has_release = is_digit(*text);
    version->label = has_release ? past_release(version->text) : version->text;
    version->stage =
        *version->label == '~' || (has_release && starts_with_early_mark(version->label)) ? "rc" : "release";
}

/* The numbers may have any length. */
static int compare_numbers(const char *a, const char *b) {
    a += strspn(a, "0");
    b += strspn(b, "0");
    const size_t a_length = strspn(a, digits);
    const size_t b_length = strspn(b, digits);
    return a_length != b_length ? (a_length > b_length) - (a_length < b_length) : memcmp(a, b, a_length);
}

/* `absent` is 1 where an absent number is later than any, and -1 where it is earlier. */
static int compare_optional(const char *a, const char *b, int absent) {
    return a && b ? compare_numbers(a, b) : absent * (!a - !b);
}

static const char *next_of_release(const char *at) {
    const char *end = at;
    while (is_digit(*end))
        end++;
    return end > at && end[0] == '.' && is_digit(end[1]) ? end + 1 : "";
}

/* 1.2 and 1.2.0 are the same release. */
static int compare_releases(const char *a, const char *b) {
    int order = 0;
    for (; !order && (is_digit(*a) || is_digit(*b)); a = next_of_release(a), b = next_of_release(b))
        order = compare_numbers(a, b);
    return order;
}

/* Takes the next word off a label, and says whether there was one. */
static bool take_word(struct version *version, char word[VERSION_SIZE]) {
    const char *at = version->label;
    while (*at && !is_alphanumeric(*at))
        at++;
    size_t length = 0;
    for (; is_alphanumeric(at[length]) && (!version->splits_words || is_digit(at[length]) == is_digit(*at)); length++)
        word[length] = (char)(version->splits_words ? at[length] : to_lower(at[length]));
    word[length] = '\0';
    version->label = at + length;
    return length;
}

/* A number counts as a number, and as later than any word. */
static int compare_labels(struct version *a, struct version *b) {
    for (;;) {
        char a_word[VERSION_SIZE];
        char b_word[VERSION_SIZE];
        const bool a_has_word = take_word(a, a_word);
        const bool b_has_word = take_word(b, b_word);
        if (!a_has_word || !b_has_word)
            return a_has_word - b_has_word;
        const bool a_is_number = strspn(a_word, digits) == strlen(a_word);
        const bool b_is_number = strspn(b_word, digits) == strlen(b_word);
        int order = a_is_number - b_is_number;
        if (!order)
            order = a_is_number ? compare_numbers(a_word, b_word) : strcmp(a_word, b_word);
        if (order)
            return order;
    }
}

int version_compare(const char *a, const char *b) {
    struct version first;
    struct version second;
    parse(a, &first);
    parse(b, &second);
    const int orders[] = {
        compare_releases(first.release, second.release), strcmp(first.stage, second.stage),
        compare_optional(first.pre, second.pre, 1),      compare_optional(first.post, second.post, -1),
        compare_optional(first.dev, second.dev, 1),
    };
    for (size_t n = 0; n < sizeof orders / sizeof *orders; n++) {
        if (orders[n])
            return orders[n];
    }
    return compare_labels(&first, &second);
}
