/* What each operator and function of an expression computes from the values of its operands. */
#pragma once

#include "syntax.h"

/* Applies any operation but a constant, a name, `and`, `or` and `if`. A result may point to the operands or into the
 * arena. */
bool compute(enum operation operation, const struct value *operands, size_t count, struct value *result,
             struct arena *arena, kbake_error *error);
