/* Splits the text of an expression into tokens, as docs/selection.md describes them. */
#pragma once

#include "value.h"

enum token_kind { TOKEN_END, TOKEN_NUMBER, TOKEN_STRING, TOKEN_NAME, TOKEN_SYMBOL };

struct token {
    enum token_kind kind;
    struct text text; /* A name, or a keyword or punctuation as a symbol, or a string with its escapes replaced. */
    uint64_t number;  /* Up to 2^63, which only a minus sign makes valid. */
};

/* The tokens end with TOKEN_END. They point into the arena and into the text. */
const struct token *tokenize(struct text text, struct arena *arena, kbake_error *error);
