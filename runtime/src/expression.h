/* Evaluates expressions. */
#pragma once

#include "syntax.h"

struct expression {
    const char *text;
    const struct node *tree;
    bool reads_params; /* Itself or through a `let`. */
    bool reads_num_cu;
};

/* The values of a solver's names, by their numbers. A `let` is evaluated when it is first used. */
struct scope {
    struct value *values;
    const struct expression *lets;
    size_t first_let;    /* The number of the name of lets[0]. */
    struct arena *arena; /* For the texts and lists that expressions make. */
    kbake_error *error;
};

bool evaluate_test(const struct expression *expression, struct scope *scope, bool *holds);

/* The value must be an integer or a boolean. */
bool evaluate_integer(const struct expression *expression, struct scope *scope, int64_t *integer);

/* The value must be an integer from 0 on. */
bool evaluate_size(const struct expression *expression, struct scope *scope, int64_t *size);

/* The value as the compiler saw it: text as it is, an integer in decimal, and a boolean as 1 or 0. */
bool evaluate_spelling(const struct expression *expression, struct scope *scope, struct value *text);
