/* Turns the text of an expression into a tree. docs/selection.md has the grammar. */
#pragma once

#include "value.h"

enum operation {
    OP_CONSTANT,
    OP_NAME,
    /* These do not evaluate all their operands. */
    OP_AND,
    OP_OR,
    OP_IF, /* The test, the value if it holds, and the value otherwise. */
    /* These take any number of operands. */
    OP_LIST,
    OP_MIN,
    OP_MAX,
    /* These take one. */
    OP_NOT,
    OP_IS_NONE,
    OP_ABS,
    OP_NEXT_POWER_OF_2,
    OP_STR,
    OP_REPR,
    /* These take two. */
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_OR_EQUAL,
    OP_GREATER,
    OP_GREATER_OR_EQUAL,
    OP_IN,
    OP_NOT_IN,
    OP_STARTS_WITH,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_FLOOR_DIVIDE,
    OP_CEIL_DIVIDE,
    OP_REMAINDER,
    OP_BIT_AND,
    OP_BIT_OR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
};

struct node {
    enum operation operation;
    int height;         /* How deep the text nests below it. */
    struct value value; /* Of a constant; for a name, its text. */
    size_t slot;        /* Of a name: its number among the solver's names, or NOT_FOUND. */
    const struct node **operands;
    size_t operand_count;
};

/* The tree lives in the arena. */
const struct node *parse(struct text text, const struct names *names, struct arena *arena, kbake_error *error);
