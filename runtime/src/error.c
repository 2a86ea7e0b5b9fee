#undef _GNU_SOURCE /* which would bring another strerror_r than POSIX's */
#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "text.h"

/* A message stays UTF-8, although it may quote damaged data or have been cut within a character. */
static void append(kbake_error *error, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));
static void append(kbake_error *error, const char *format, va_list arguments) {
    size_t at = strlen(error->message);
    (void)vsnprintf(error->message + at, sizeof error->message - at, format, arguments);
    for (const struct text message = text_of(error->message); at < message.length;) {
        if (text_next_character(message, &at) < 0)
            error->message[at++] = '?';
    }
}

void error_set(kbake_error *error, kbake_status status, const char *format, ...) {
    error->status = status;
    error->message[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}

void error_append(kbake_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}

void error_prepend(kbake_error *error, const char *format, ...) {
    const kbake_error earlier = *error;
    error->message[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
    error_append(error, "%s", earlier.message);
}

void error_append_system(kbake_error *error, int number) {
    char words[128];
    error_append(error, "%s", strerror_r(number, words, sizeof words) == 0 ? words : "unknown error");
}

void error_in_part(kbake_error *error, const char *path, const char *part) {
    if (error->status == KBAKE_OUT_OF_MEMORY)
        return;
    error->status = KBAKE_BAD_ARCHIVE;
    error_prepend(error, "%s: cut short or damaged in %.120s (", path, part);
    error_append(error, "); fetch or build it again");
}

const char *kbake_status_name(kbake_status status) {
    switch (status) {
    case KBAKE_OK:
        return "ok";
    case KBAKE_NOT_APPLICABLE:
        return "not applicable";
    case KBAKE_NO_KERNEL:
        return "no kernel";
    case KBAKE_BAD_ARCHIVE:
        return "bad archive";
    case KBAKE_BAD_ARGUMENT:
        return "bad argument";
    case KBAKE_EXPRESSION_FAILED:
        return "expression failed";
    case KBAKE_OUT_OF_MEMORY:
        return "out of memory";
    }
    return "unknown status";
}
