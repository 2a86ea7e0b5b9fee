#include "syntax.h"

#include "tokens.h"

enum {
    MAX_LENGTH = 4096,
    MAX_HEIGHT = 64,
    MAX_ARGUMENTS = 64,
    MAX_NESTING = 300, /* More than brackets and MAX_HEIGHT allow together. It only keeps the stack small. */
};

/* How tightly each operator binds. */
enum level { OR, AND, NOT, COMPARISON, BIT_OR, BIT_AND, SHIFT, SUM, PRODUCT, SIGN };

static const struct infix {
    const char *symbol;
    enum level level;
    enum operation operation;
} infixes[] = {
    {"or", OR, OP_OR},
    {"and", AND, OP_AND},
    {"==", COMPARISON, OP_EQUAL},
    {"!=", COMPARISON, OP_NOT_EQUAL},
    {"<", COMPARISON, OP_LESS},
    {"<=", COMPARISON, OP_LESS_OR_EQUAL},
    {">", COMPARISON, OP_GREATER},
    {">=", COMPARISON, OP_GREATER_OR_EQUAL},
    {"in", COMPARISON, OP_IN},
    {"not", COMPARISON, OP_NOT_IN},
    {"is", COMPARISON, OP_IS_NONE},
    {"|", BIT_OR, OP_BIT_OR},
    {"&", BIT_AND, OP_BIT_AND},
    {"<<", SHIFT, OP_SHIFT_LEFT},
    {">>", SHIFT, OP_SHIFT_RIGHT},
    {"+", SUM, OP_ADD},
    {"-", SUM, OP_SUBTRACT},
    {"*", PRODUCT, OP_MULTIPLY},
    {"//", PRODUCT, OP_FLOOR_DIVIDE},
    {"%", PRODUCT, OP_REMAINDER},
};

static const struct function {
    const char *name;
    enum operation operation;
    size_t fewest, most;
} functions[] = {
    {"min", OP_MIN, 1, MAX_ARGUMENTS},
    {"max", OP_MAX, 1, MAX_ARGUMENTS},
    {"abs", OP_ABS, 1, 1},
    {"next_power_of_2", OP_NEXT_POWER_OF_2, 1, 1},
    {"ceil_div", OP_CEIL_DIVIDE, 2, 2},
    {"startswith", OP_STARTS_WITH, 2, 2},
    {"str", OP_STR, 1, 1},
    {"repr", OP_REPR, 1, 1},
};

/* A function that returns a node returns NULL after a failure, and passes on a NULL that it is given. */
struct parser {
    const struct token *token;
    const struct names *names;
    struct arena *arena;
    kbake_error *error;
    int nesting;
    int unsigned_limits; /* How often 2^63 has stood without a minus sign so far. */
};

/* A node whose operands are being read. */
struct open_node {
    struct node *node;
    size_t capacity;
};

static struct node *parse_expression(struct parser *parser);
static struct node *parse_level(struct parser *parser, enum level level);

static struct node *refuse(struct parser *parser, const char *why) {
    error_set(parser->error, KBAKE_BAD_ARCHIVE, "%s", why);
    return NULL;
}

static bool is_at(const struct parser *parser, const char *symbol) {
    return parser->token->kind == TOKEN_SYMBOL && text_is(parser->token->text, symbol);
}

static bool accept(struct parser *parser, const char *symbol) {
    const bool is_there = is_at(parser, symbol);
    parser->token += is_there;
    return is_there;
}

static bool expect(struct parser *parser, const char *symbol) {
    return accept(parser, symbol) || FAIL(parser->error, KBAKE_BAD_ARCHIVE, "`%s` is missing", symbol);
}

static const struct infix *next_infix(const struct parser *parser) {
    for (size_t n = 0; n < sizeof infixes / sizeof *infixes; n++) {
        if (is_at(parser, infixes[n].symbol))
            return &infixes[n];
    }
    return NULL;
}

static struct node *new_node(struct parser *parser, enum operation operation, struct value value) {
    struct node *node = ARENA_NEW(parser->arena, struct node, 1, parser->error);
    if (node)
        *node = (struct node){.operation = operation, .value = value, .slot = NOT_FOUND};
    return node;
}

static struct open_node open_node(struct parser *parser, enum operation operation) {
    return (struct open_node){new_node(parser, operation, none_value()), 0};
}

static bool add_operand(struct parser *parser, struct open_node *open, const struct node *operand) {
    struct node *node = open->node;
    if (!node || !operand)
        return false;
    node->operands = (const struct node **)arena_grow(parser->arena, (void *)node->operands, node->operand_count,
                                                      &open->capacity, sizeof(void *), parser->error);
    if (!node->operands)
        return false;
    node->operands[node->operand_count++] = operand;
    if (node->height <= operand->height)
        node->height = operand->height + 1;
    return true;
}

static struct node *unary(struct parser *parser, enum operation operation, const struct node *operand) {
    struct open_node open = open_node(parser, operation);
    return add_operand(parser, &open, operand) ? open.node : NULL;
}

static struct node *binary(struct parser *parser, enum operation operation, const struct node *left,
                           const struct node *right) {
    struct open_node open = open_node(parser, operation);
    return add_operand(parser, &open, left) && add_operand(parser, &open, right) ? open.node : NULL;
}

/* For a node that does not stand in the text, such as the `and` of a chain of comparisons. */
static struct node *implied(struct node *node) {
    if (node)
        node->height--;
    return node;
}

/* `owner` is empty unless the name has a dot. */
static struct node *name_node(struct parser *parser, struct text owner, struct text name) {
    const size_t start = owner.length ? owner.length + 1 : 0;
    char *whole = ARENA_NEW(parser->arena, char, start + name.length + 1, parser->error);
    if (!whole)
        return NULL;
    memcpy(whole, owner.bytes, owner.length);
    whole[owner.length] = '.';
    memcpy(whole + start, name.bytes, name.length);
    struct node *node = new_node(parser, OP_NAME, text_value((struct text){whole, start + name.length}));
    if (node)
        node->slot = names_find(parser->names, value_text(node->value));
    return node;
}

static bool is_plain_name(const struct node *node) {
    return node->operation == OP_NAME && !strchr(node->value.bytes, '.');
}

static bool is_at_end(const struct parser *parser, const char *closing) {
    return closing ? is_at(parser, closing) : parser->token->kind == TOKEN_END;
}

/* Reads expressions and their commas, up to a closing bracket or, if that is NULL, the end. */
static struct node *parse_items(struct parser *parser, const char *closing, bool *has_comma) {
    struct open_node list = open_node(parser, OP_LIST);
    while (!is_at_end(parser, closing)) {
        if (!add_operand(parser, &list, parse_expression(parser)))
            return NULL;
        if (!accept(parser, ","))
            break;
        *has_comma = true;
    }
    if (!is_at_end(parser, closing))
        return refuse(parser, "an operator, a comma or a bracket is missing");
    parser->token += closing != NULL;
    return list.node;
}

static struct node *parse_list(struct parser *parser, const char *closing) {
    bool has_comma = false;
    return parse_items(parser, closing, &has_comma);
}

/* One item with no comma is that item, and anything else a list. */
static struct node *parse_group(struct parser *parser, const char *closing) {
    bool has_comma = false;
    struct node *list = parse_items(parser, closing, &has_comma);
    return list && list->operand_count == 1 && !has_comma ? (struct node *)list->operands[0] : list;
}

static struct node *parse_atom(struct parser *parser) {
    if (accept(parser, "("))
        return parse_group(parser, ")");
    if (accept(parser, "["))
        return parse_list(parser, "]");
    const struct token *token = parser->token;
    if (accept(parser, "None"))
        return new_node(parser, OP_CONSTANT, none_value());
    if (accept(parser, "True") || accept(parser, "False"))
        return new_node(parser, OP_CONSTANT, boolean_value(text_is(token->text, "True")));
    if (token->kind == TOKEN_END || token->kind == TOKEN_SYMBOL)
        return refuse(parser, "a value is missing");
    parser->token++;
    if (token->kind == TOKEN_NUMBER) {
        parser->unsigned_limits += token->number > INT64_MAX;
        const int64_t number = token->number > INT64_MAX ? INT64_MIN : (int64_t)token->number;
        return new_node(parser, OP_CONSTANT, integer_value(number));
    }
    if (token->kind == TOKEN_STRING) {
        const char *copy = arena_copy(parser->arena, token->text.bytes, token->text.length, parser->error);
        return copy ? new_node(parser, OP_CONSTANT, text_value((struct text){copy, token->text.length})) : NULL;
    }
    if (text_is(token->text, "true") || text_is(token->text, "false"))
        return new_node(parser, OP_CONSTANT, boolean_value(text_is(token->text, "true")));
    return name_node(parser, text_of(""), token->text);
}

/* Reads what follows the opening bracket of a call. */
static struct node *parse_call(struct parser *parser, const struct node *callee) {
    for (size_t n = 0; callee->operation == OP_NAME && n < sizeof functions / sizeof *functions; n++) {
        if (!text_is(value_text(callee->value), functions[n].name))
            continue;
        struct node *call = parse_list(parser, ")");
        if (!call)
            return NULL;
        if (call->operand_count < functions[n].fewest || call->operand_count > functions[n].most)
            return refuse(parser, "a function has the wrong number of arguments");
        call->operation = functions[n].operation;
        return call;
    }
    return refuse(parser, "a function is unknown");
}

/* Reads what follows a dot. */
static struct node *parse_attribute(struct parser *parser, const struct node *owner) {
    if (parser->token->kind != TOKEN_NAME)
        return refuse(parser, "a name is missing after a dot");
    const struct text name = (parser->token++)->text;
    if (text_is(name, "startswith") && accept(parser, "(")) {
        const struct node *arguments = parse_list(parser, ")");
        if (arguments && arguments->operand_count != 1)
            return refuse(parser, "a function has the wrong number of arguments");
        return arguments ? binary(parser, OP_STARTS_WITH, owner, arguments->operands[0]) : NULL;
    }
    return is_plain_name(owner) ? name_node(parser, value_text(owner->value), name)
                                : refuse(parser, "a dot follows something other than a name");
}

static struct node *parse_primary(struct parser *parser) {
    struct node *node = parse_atom(parser);
    while (node) {
        if (accept(parser, "("))
            node = parse_call(parser, node);
        else if (accept(parser, "."))
            node = parse_attribute(parser, node);
        else
            break;
    }
    return node;
}

/* A minus sign before a number makes a constant, which is the only way to write -2^63. */
static struct node *parse_negation(struct parser *parser) {
    const struct token *first = parser->token;
    while (first->kind == TOKEN_SYMBOL && text_is(first->text, "("))
        first++;
    struct node *operand = parse_level(parser, SIGN);
    const bool is_literal = first->kind == TOKEN_NUMBER || (first->kind == TOKEN_SYMBOL && !text_is(first->text, "-"));
    if (!operand || !is_literal || operand->operation != OP_CONSTANT || !value_is_number(operand->value))
        return binary(parser, OP_SUBTRACT, new_node(parser, OP_CONSTANT, integer_value(0)), operand);
    if (operand->value.integer == INT64_MIN)
        parser->unsigned_limits--;
    else
        operand->value = integer_value(-operand->value.integer);
    return operand;
}

/* `a < b < c` is `a < b and b < c`. */
static struct node *parse_comparisons(struct parser *parser, const struct node *left) {
    struct open_node chain = open_node(parser, OP_AND);
    struct node *test = NULL;
    for (const struct infix *infix = next_infix(parser); infix && infix->level == COMPARISON;
         infix = next_infix(parser)) {
        parser->token++;
        const bool is_negated = infix->operation == OP_IS_NONE && accept(parser, "not");
        if (infix->operation == OP_NOT_IN && !expect(parser, "in"))
            return NULL;
        const struct node *right = parse_level(parser, BIT_OR);
        if (!right)
            return NULL;
        if (infix->operation != OP_IS_NONE)
            test = binary(parser, infix->operation, left, right);
        else if (right->operation == OP_CONSTANT && right->value.kind == VALUE_NONE)
            test = unary(parser, OP_IS_NONE, left);
        else
            return refuse(parser, "`is` compares only with None");
        if (is_negated)
            test = implied(unary(parser, OP_NOT, test));
        if (!add_operand(parser, &chain, test))
            return NULL;
        left = right;
    }
    return chain.node && chain.node->operand_count > 1 ? implied(chain.node) : test;
}

/* `a or b or c` is one node. */
static struct node *parse_logic(struct parser *parser, const struct infix *infix, const struct node *first) {
    struct open_node open = open_node(parser, infix->operation);
    bool is_read = add_operand(parser, &open, first);
    while (is_read && accept(parser, infix->symbol))
        is_read = add_operand(parser, &open, parse_level(parser, infix->level + 1));
    return is_read ? open.node : NULL;
}

/* Reads operands with the operators between them that bind at least as tightly as `level`. */
static struct node *parse_level(struct parser *parser, enum level level) {
    if (++parser->nesting > MAX_NESTING)
        return refuse(parser, "it nests too deep");
    struct node *node;
    if (level <= NOT && accept(parser, "not"))
        node = unary(parser, OP_NOT, parse_level(parser, NOT));
    else
        node = accept(parser, "-") ? parse_negation(parser) : parse_primary(parser);
    for (const struct infix *infix = next_infix(parser); node && infix && infix->level >= level;
         infix = next_infix(parser)) {
        if (infix->level <= AND) {
            node = parse_logic(parser, infix, node);
        } else if (infix->level == COMPARISON) {
            node = parse_comparisons(parser, node);
        } else {
            parser->token++;
            node = binary(parser, infix->operation, node, parse_level(parser, infix->level + 1));
        }
    }
    parser->nesting--;
    return node;
}

static struct node *parse_expression(struct parser *parser) {
    struct node *node = parse_level(parser, OR);
    if (!node || !accept(parser, "if"))
        return node;
    struct open_node choice = open_node(parser, OP_IF);
    parser->nesting++;
    const bool is_read = add_operand(parser, &choice, parse_level(parser, OR)) && add_operand(parser, &choice, node) &&
                         expect(parser, "else") && add_operand(parser, &choice, parse_expression(parser));
    parser->nesting--;
    return is_read ? choice.node : NULL;
}

static const struct node *parse_whole(struct parser *parser) {
    if (parser->token->kind == TOKEN_END)
        return refuse(parser, "it is empty");
    const struct node *tree = parse_group(parser, NULL);
    if (tree && parser->unsigned_limits)
        return refuse(parser, "a number does not fit in 64 bits");
    return tree && tree->height > MAX_HEIGHT ? refuse(parser, "it nests too deep") : tree;
}

const struct node *parse(struct text text, const struct names *names, struct arena *arena, kbake_error *error) {
    struct arena token_arena = {0};
    struct parser parser = {.names = names, .arena = arena, .error = error};
    if (text_is_over(text, MAX_LENGTH))
        refuse(&parser, "it is too long");
    else
        parser.token = tokenize(text, &token_arena, error);
    const struct node *tree = parser.token ? parse_whole(&parser) : NULL;
    arena_free(&token_arena);
    if (!tree && error->status != KBAKE_OUT_OF_MEMORY)
        error_prepend(error, "cannot read " QUOTED ": ", text.bytes);
    return tree;
}
