#include "solver.h"

/* The limits of an expression with its `let` names written out. They keep evaluation short and its stack small. */
enum { MAX_TERMS = 10000, MAX_DEPTH = 128 };

static const char *const fixed_names[SLOT_FIRST_FIELD] = {
    "arch.name",   "arch.wave_size", "arch.lds_bytes", "arch.features",   "arch.xnack", "arch.sramecc",
    "arch.vendor", "arch.major",     "arch.minor",     "arch.capability", "num_cu",
};

static void add_name(struct reader *reader, struct solver *solver, struct text name) {
    if (names_find(&solver->names, name) != NOT_FOUND)
        reader_fail(reader, "a name has two meanings");
    names_add(&solver->names, name);
}

static void number_names(struct reader *reader, struct solver *solver, const msgpack_object_kv *lets,
                         size_t let_count) {
    size_t count = SLOT_FIRST_FIELD + solver->fields.names.count + let_count;
    for (size_t n = 0; n < solver->params.names.count; n++)
        count += 1 + solver->params.items[n].columns.length;
    reader_create_names(reader, &solver->names, &count);
    if (reader->failed)
        return;
    for (size_t n = 0; n < SLOT_FIRST_FIELD; n++)
        add_name(reader, solver, text_of(fixed_names[n]));
    for (size_t n = 0; n < solver->fields.names.count; n++)
        add_name(reader, solver, solver->fields.items[n].name);
    solver->first_param = solver->names.count;
    for (size_t n = 0; n < solver->params.names.count; n++) {
        const struct domain *param = &solver->params.items[n];
        add_name(reader, solver, param->name);
        for (size_t column = 0; column < param->columns.length; column++)
            add_name(reader, solver, value_text(param->columns.items[column]));
    }
    solver->first_let = solver->names.count;
    for (size_t n = 0; n < let_count; n++)
        add_name(reader, solver, read_text(reader, &lets[n].key));
}

static struct expression parse_stored(struct reader *reader, const struct solver *solver, data stored) {
    const struct text text = read_text(reader, stored);
    struct expression expression = {.text = text.bytes};
    if (!reader->failed) {
        expression.tree = parse(text, &solver->names, reader->arena, reader->error);
        reader_check(reader, expression.tree);
    }
    return expression;
}

/* Goes through a tree with its `let` names written out, and notes what it reads. A cycle ends at the limits. */
static void inspect(struct reader *reader, const struct solver *solver, const struct node *node, int depth, int *terms,
                    struct expression *expression) {
    if (depth > MAX_DEPTH || ++*terms > MAX_TERMS)
        reader_fail(reader, "an expression has too many terms, or nests too deep");
    if (reader->failed || !node)
        return;
    for (size_t n = 0; n < node->operand_count; n++)
        inspect(reader, solver, node->operands[n], depth + 1, terms, expression);
    if (node->operation != OP_NAME)
        return;
    if (node->slot == NOT_FOUND)
        reader_fail(reader, "an expression has an unknown name");
    else if (node->slot >= solver->first_let)
        inspect(reader, solver, solver->lets[node->slot - solver->first_let].tree, depth + 1, terms, expression);
    else if (node->slot >= solver->first_param)
        expression->reads_params = true;
    else if (node->slot == SLOT_NUM_CU)
        expression->reads_num_cu = true;
}

static struct expression read_expression(struct reader *reader, const struct solver *solver, data stored) {
    struct expression expression = parse_stored(reader, solver, stored);
    int terms = 0;
    inspect(reader, solver, expression.tree, 0, &terms, &expression);
    return expression;
}

/* An expression that is decided before there is a config. */
static struct expression read_condition(struct reader *reader, const struct solver *solver, data stored) {
    const struct expression expression = read_expression(reader, solver, stored);
    if (expression.reads_params)
        reader_fail(reader, "it reads a parameter");
    return expression;
}

static struct expressions read_expressions(struct reader *reader, const struct solver *solver, data list) {
    size_t count;
    const msgpack_object *stored = read_list(reader, list, &count);
    struct expression *items = READER_NEW(reader, struct expression, count);
    for (size_t n = 0; n < count; n++)
        items[n] = read_expression(reader, solver, &stored[n]);
    return (struct expressions){items, count};
}

static struct expressions read_dimensions(struct reader *reader, const struct solver *solver, data list) {
    const struct expressions sizes = read_expressions(reader, solver, list);
    if (sizes.count > 3)
        reader_fail(reader, "it has over three dimensions");
    return sizes;
}

static void read_lets(struct reader *reader, struct solver *solver, data map) {
    size_t count;
    const msgpack_object_kv *stored = read_map(reader, map, &count);
    number_names(reader, solver, stored, count);
    struct expression *lets = READER_NEW(reader, struct expression, count);
    for (size_t n = 0; n < count; n++)
        lets[n] = parse_stored(reader, solver, &stored[n].val);
    solver->lets = lets;
    for (size_t n = 0; n < count && !reader->failed; n++) {
        int terms = 0;
        inspect(reader, solver, lets[n].tree, 0, &terms, &lets[n]);
    }
}

struct value solver_read_config(struct reader *reader, const struct solver *solver, data stored) {
    const struct value config = read_values(reader, stored, false);
    if (config.length && config.length != solver->params.names.count)
        reader_fail(reader, "a config does not have one value for each parameter");
    for (size_t n = 0; n < config.length && !reader->failed; n++) {
        if (solver->params.items[n].instances && !domain_instance(&solver->params.items[n], config.items[n]))
            reader_fail(reader, "a config names an unknown instance");
    }
    return config;
}

static void read_defaults(struct reader *reader, struct solver *solver, data list) {
    const msgpack_object *stored = read_list(reader, list, &solver->default_count);
    if (!solver->default_count)
        reader_fail(reader, "there are none");
    solver->defaults = READER_NEW(reader, struct default_rule, solver->default_count);
    for (size_t n = 0; n < solver->default_count; n++) {
        solver->defaults[n].when = read_condition(reader, solver, field(reader, &stored[n], 0, "when"));
        solver->defaults[n].config.values = solver_read_config(reader, solver, field(reader, &stored[n], 1, "config"));
    }
}

static bool holds_only_numbers(const struct domain *domain) {
    for (size_t n = 0; n < domain->values.length; n++) {
        if (!value_is_number(domain->values.items[n]))
            return false;
    }
    return domain->kind != ANY_TEXT;
}

static void read_nearest(struct reader *reader, struct solver *solver, data stored) {
    if (is_nil(stored))
        return;
    const struct value names = read_texts(reader, field(reader, stored, 0, "fields"));
    const struct text distance = peek_text(reader, field(reader, stored, 1, "distance"));
    size_t count = solver->fields.names.count;
    bool *is_measured = READER_NEW(reader, bool, count);
    size_t *axes = READER_NEW(reader, size_t, count);
    size_t axis_count = 0;
    for (size_t n = 0; n < names.length && !reader->failed; n++) {
        const size_t number = names_find(&solver->fields.names, value_text(names.items[n]));
        if (number == NOT_FOUND || is_measured[number] || !holds_only_numbers(&solver->fields.items[number])) {
            reader_fail(reader, "`nearest` names something other than an integer field");
            return;
        }
        is_measured[number] = true;
        axes[axis_count++] = number;
    }
    const enum metric metric = text_is(distance, "manhattan") ? MANHATTAN
                               : text_is(distance, "ratio")   ? RATIO
                                                              : EUCLIDEAN;
    solver->nearest = (struct nearest){metric, is_measured, axes, axis_count};
}

/* What the caller supplies, with the type that the declaration states for each. */
struct arguments {
    struct names names;
    struct text *types;
    struct expression *elements;
    bool *are_strided;
};

static void read_pointer_facts(struct reader *reader, const struct solver *solver, data stored,
                               struct arguments *arguments) {
    size_t count;
    data map = optional_field(reader, stored, 11, "elements");
    const msgpack_object_kv *elements = read_map(reader, is_nil(map) ? NULL : map, &count);
    for (size_t n = 0; n < count && !reader->failed; n++) {
        const size_t number = names_find(&arguments->names, peek_text(reader, &elements[n].key));
        const struct expression element = read_expression(reader, solver, &elements[n].val);
        if (number != NOT_FOUND)
            arguments->elements[number] = element;
    }
    const struct value strided = read_texts(reader, optional_field(reader, stored, 12, "strided"));
    for (size_t n = 0; n < strided.length && !reader->failed; n++) {
        const size_t number = names_find(&arguments->names, value_text(strided.items[n]));
        if (number != NOT_FOUND)
            arguments->are_strided[number] = true;
    }
}

static struct arguments read_arguments(struct reader *reader, struct solver *solver, data list) {
    struct arguments arguments = {0};
    size_t count;
    const msgpack_object *stored = read_list(reader, list, &count);
    solver->arguments = READER_NEW(reader, const char *, count);
    arguments.types = READER_NEW(reader, struct text, count);
    arguments.elements = READER_NEW(reader, struct expression, count);
    arguments.are_strided = READER_NEW(reader, bool, count);
    reader_create_names(reader, &arguments.names, &count);
    for (size_t n = 0; n < count; n++) {
        const struct text name = read_text(reader, item(reader, &stored[n], 0));
        if (names_find(&arguments.names, name) != NOT_FOUND)
            reader_fail(reader, "a name is listed twice");
        names_add(&arguments.names, name);
        solver->arguments[n] = name.bytes;
        arguments.types[n] = read_text(reader, item(reader, &stored[n], 1));
    }
    solver->argument_count = count;
    return arguments;
}

static struct declared_arg read_arg(struct reader *reader, const struct solver *solver,
                                    const struct arguments *arguments, data stored) {
    const struct text source = peek_text(reader, field(reader, stored, 1, "source"));
    data stored_text = field(reader, stored, 2, "text");
    if (text_is(source, "expression")) {
        const struct expression expression = read_expression(reader, solver, stored_text);
        return (struct declared_arg){
            .text = expression.text, .source = KBAKE_FROM_EXPRESSION, .type = "int", .expression = expression};
    }
    const struct text text = read_text(reader, stored_text);
    struct declared_arg arg = {.text = text.bytes, .source = KBAKE_FROM_WORKSPACE, .type = "pointer"};
    if (text_is(source, "caller")) {
        const size_t number = names_find(&arguments->names, text);
        arg.source = KBAKE_FROM_CALLER;
        if (number == NOT_FOUND)
            return arg;
        if (arguments->types[number].length)
            arg.type = arguments->types[number].bytes;
        arg.element = arguments->elements[number];
        arg.is_strided = arguments->are_strided[number];
    } else if (!text_is(source, "workspace")) {
        reader_fail(reader, "an argument has an unknown source");
    }
    return arg;
}

static void read_member(struct reader *reader, data stored, struct declared_arg *arg) {
    arg->is_member = stored && !is_nil(stored);
    if (!arg->is_member)
        return;
    arg->type = read_text(reader, field(reader, stored, 0, "type")).bytes;
    arg->offset = read_size(reader, field(reader, stored, 1, "offset"));
    arg->size = read_size(reader, field(reader, stored, 2, "size"));
    arg->struct_size = read_size(reader, field(reader, stored, 3, "struct_size"));
}

static void read_args(struct reader *reader, const struct solver *solver, const struct arguments *arguments, data list,
                      struct launch *launch) {
    if (!list || is_nil(list))
        return;
    size_t count;
    const msgpack_object *stored = read_list(reader, list, &count);
    struct declared_arg *args = READER_NEW(reader, struct declared_arg, count);
    size_t start_count = count + 1;
    size_t *starts = READER_NEW(reader, size_t, start_count);
    reader_create_names(reader, &launch->parameters, &count);
    for (size_t n = 0; n < count && !reader->failed; n++) {
        const struct text parameter = read_text(reader, field(reader, &stored[n], 0, "parameter"));
        args[n] = read_arg(reader, solver, arguments, &stored[n]);
        read_member(reader, optional_field(reader, &stored[n], 3, "member"), &args[n]);
        if (!n || !args[n].offset) {
            names_add(&launch->parameters, parameter);
            launch->has_named_args = launch->has_named_args || parameter.length;
        }
        starts[launch->parameters.count] = n + 1;
    }
    launch->args = args;
    launch->arg_count = count;
    launch->starts = starts;
}

static bool any_reads_num_cu(struct expressions expressions) {
    for (size_t n = 0; n < expressions.count; n++) {
        if (expressions.items[n].reads_num_cu)
            return true;
    }
    return false;
}

static void read_kernels(struct reader *reader, struct solver *solver, const struct arguments *arguments, data list) {
    const msgpack_object *stored = read_list(reader, list, &solver->kernel_count);
    struct launch *kernels = READER_NEW(reader, struct launch, solver->kernel_count);
    for (size_t n = 0; n < solver->kernel_count; n++) {
        struct launch *launch = &kernels[n];
        launch->when = read_expression(reader, solver, field(reader, &stored[n], 0, "when"));
        launch->variant = read_expressions(reader, solver, field(reader, &stored[n], 1, "variant"));
        launch->tuned_variant = read_expressions(reader, solver, field(reader, &stored[n], 2, "tuned_variant"));
        launch->grid = read_dimensions(reader, solver, field(reader, &stored[n], 3, "grid"));
        launch->block = read_dimensions(reader, solver, field(reader, &stored[n], 4, "block"));
        launch->shared_bytes = read_expression(reader, solver, field(reader, &stored[n], 5, "shared_bytes"));
        launch->cluster = read_dimensions(reader, solver, optional_field(reader, &stored[n], 7, "cluster"));
        data cooperative = optional_field(reader, &stored[n], 8, "cooperative");
        if (cooperative)
            launch->cooperative = read_expression(reader, solver, cooperative);
        read_args(reader, solver, arguments, optional_field(reader, &stored[n], 6, "args"), launch);
        if (any_reads_num_cu(launch->variant) || any_reads_num_cu(launch->tuned_variant))
            solver->compiles_num_cu = true;
    }
    solver->kernels = kernels;
}

void solver_read(struct reader *reader, data stored, struct solver *solver) {
    solver->fields = (struct domains){.label = "problem field", .unlisted = KBAKE_NOT_APPLICABLE};
    solver->params = (struct domains){.label = "parameter", .unlisted = KBAKE_BAD_ARGUMENT};
    solver->name = read_text(reader, field(reader, stored, 0, "name")).bytes;
    domains_read(reader, field(reader, stored, 1, "problem"), &solver->fields);
    domains_read(reader, field(reader, stored, 2, "params"), &solver->params);
    read_lets(reader, solver, field(reader, stored, 3, "let"));
    solver->applies = read_condition(reader, solver, field(reader, stored, 4, "applies"));
    solver->valid = read_expressions(reader, solver, field(reader, stored, 5, "valid"));
    read_defaults(reader, solver, field(reader, stored, 6, "defaults"));
    solver->workspace = read_expression(reader, solver, field(reader, stored, 7, "workspace"));
    read_nearest(reader, solver, field(reader, stored, 8, "nearest"));
    struct arguments arguments = read_arguments(reader, solver, optional_field(reader, stored, 10, "arguments"));
    read_pointer_facts(reader, solver, stored, &arguments);
    read_kernels(reader, solver, &arguments, field(reader, stored, 9, "kernels"));
}

void solver_bind(const struct solver *solver, struct value config, struct scope *scope) {
    struct value *slot = scope->values + solver->first_param;
    for (size_t n = 0; n < solver->params.names.count; n++) {
        const struct domain *param = &solver->params.items[n];
        const struct value *cells = config.length && param->instances ? domain_instance(param, config.items[n]) : NULL;
        *slot++ = config.length ? config.items[n] : none_value();
        for (size_t column = 0; column < param->columns.length; column++)
            *slot++ = cells ? cells[column] : none_value();
    }
    memset(slot, 0, (solver->names.count - solver->first_let) * sizeof *slot);
    arena_reset(scope->arena);
}
