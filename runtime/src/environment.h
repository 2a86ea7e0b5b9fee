/* The process's environment. */
#pragma once

#include <stdlib.h>
#include <sys/auxv.h>

/* Empty if it is not set. A program with raised privileges sees none, since a variable can name a file to write. */
static inline const char *environment_variable(const char *name) {
    const char *value = getauxval(AT_SECURE) ? NULL : getenv(name);
    return value ? value : "";
}
