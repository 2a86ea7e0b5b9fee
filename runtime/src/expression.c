#include "expression.h"

#include "operators.h"

static bool evaluate_node(const struct node *node, struct scope *scope, struct value *result);

static bool look_up(const struct node *name, struct scope *scope, struct value *result) {
    if (scope->values[name->slot].kind != VALUE_UNSET) {
        *result = scope->values[name->slot];
        return true;
    }
    /* Reading the solver has made sure that no expression reads a parameter before there is a config. */
    if (!evaluate_node(scope->lets[name->slot - scope->first_let].tree, scope, result))
        return false;
    scope->values[name->slot] = *result;
    return true;
}

/* `and` and `or` give the operand that decides. */
static bool evaluate_logic(const struct node *node, struct scope *scope, struct value *result) {
    size_t n = 0;
    do {
        if (!evaluate_node(node->operands[n], scope, result))
            return false;
    } while (value_is_true(*result) == (node->operation == OP_AND) && ++n < node->operand_count);
    return true;
}

static bool evaluate_operation(const struct node *node, struct scope *scope, struct value *result) {
    struct value few[3];
    struct value *operands = few;
    if (node->operation == OP_LIST || node->operand_count > sizeof few / sizeof *few)
        operands = ARENA_NEW(scope->arena, struct value, node->operand_count, scope->error);
    if (!operands)
        return false;
    for (size_t n = 0; n < node->operand_count; n++) {
        if (!evaluate_node(node->operands[n], scope, &operands[n]))
            return false;
    }
    return compute(node->operation, operands, node->operand_count, result, scope->arena, scope->error);
}

static bool evaluate_node(const struct node *node, struct scope *scope, struct value *result) {
    switch (node->operation) {
    case OP_CONSTANT:
        *result = node->value;
        return true;
    case OP_NAME:
        return look_up(node, scope, result);
    case OP_AND:
    case OP_OR:
        return evaluate_logic(node, scope, result);
    case OP_IF:
        return evaluate_node(node->operands[0], scope, result) &&
               evaluate_node(node->operands[value_is_true(*result) ? 1 : 2], scope, result);
    default:
        return evaluate_operation(node, scope, result);
    }
}

static bool evaluate(const struct expression *expression, struct scope *scope, struct value *result) {
    if (evaluate_node(expression->tree, scope, result))
        return true;
    if (scope->error->status == KBAKE_EXPRESSION_FAILED)
        error_prepend(scope->error, QUOTED ": ", expression->text);
    return false;
}

bool evaluate_test(const struct expression *expression, struct scope *scope, bool *holds) {
    struct value value;
    if (!evaluate(expression, scope, &value))
        return false;
    *holds = value_is_true(value);
    return true;
}

static bool refuse(const struct expression *expression, struct value value, const char *rule, kbake_error *error) {
    error_set(error, KBAKE_EXPRESSION_FAILED, QUOTED " gives ", expression->text);
    value_describe(value, error);
    error_append(error, "; %s", rule);
    return false;
}

bool evaluate_integer(const struct expression *expression, struct scope *scope, int64_t *integer) {
    struct value value;
    if (!evaluate(expression, scope, &value))
        return false;
    if (!value_is_number(value))
        return refuse(expression, value, "an argument is an integer", scope->error);
    *integer = value.integer;
    return true;
}

bool evaluate_size(const struct expression *expression, struct scope *scope, int64_t *size) {
    struct value value;
    if (!evaluate(expression, scope, &value))
        return false;
    if (!value_is_number(value) || value.integer < 0)
        return refuse(expression, value, "a size is an integer from 0 on", scope->error);
    *size = value.integer;
    return true;
}

bool evaluate_spelling(const struct expression *expression, struct scope *scope, struct value *text) {
    struct value value;
    if (!evaluate(expression, scope, &value))
        return false;
    if (!value_is_number(value) && (value.kind != VALUE_TEXT || memchr(value.bytes, '\0', value.length)))
        return refuse(expression, value, "it must be text or a number", scope->error);
    return compute(OP_STR, &value, 1, text, scope->arena, scope->error);
}
