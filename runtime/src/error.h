/* Failures. A function that can fail takes a kbake_error, and returns false or NULL once it has filled that in. */
#pragma once

#include <stdbool.h>

#include "kbake.h"

/* How a message quotes text that may be long. */
#define QUOTED "'%.120s'"

static inline void error_clear(kbake_error *error) {
    error->status = KBAKE_OK;
    error->message[0] = '\0';
}

void error_set(kbake_error *error, kbake_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Adds to the end of the message, as far as it has room. */
void error_append(kbake_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds to the start of the message. */
void error_prepend(kbake_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds the system's words for a value of errno. */
void error_append_system(kbake_error *error, int number);

/* Turns the reason why a part of an archive could not be read into the whole message. */
void error_in_part(kbake_error *error, const char *path, const char *part);

/* These are false, so that `return FAIL(...)` ends a function. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_NO_MEMORY(error) FAIL(error, KBAKE_OUT_OF_MEMORY, "out of memory")
