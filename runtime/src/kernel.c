#include "kernel.h"

#include <string.h>

bool kernel_find_variant(const struct index *index, size_t kernel, bool has_config, struct scope *scope,
                         const struct variant **variant) {
    const struct launch *launch = &index->solver.kernels[kernel];
    const size_t always = launch->variant.count;
    const size_t count = always + (has_config ? launch->tuned_variant.count : 0);
    struct value *texts = ARENA_NEW(scope->arena, struct value, count, scope->error);
    if (!texts)
        return false;
    for (size_t n = 0; n < count; n++) {
        const struct expression *each =
            n < always ? &launch->variant.items[n] : &launch->tuned_variant.items[n - always];
        if (!evaluate_spelling(each, scope, &texts[n]))
            return false;
    }
    *variant = objects_find_variant(&index->objects, kernel, list_value(texts, count));
    return true;
}

static bool evaluate_sizes(struct expressions expressions, struct scope *scope, int64_t sizes[3], size_t *dimensions) {
    *dimensions = expressions.count;
    sizes[0] = sizes[1] = sizes[2] = 1;
    for (size_t n = 0; n < expressions.count; n++) {
        if (!evaluate_size(&expressions.items[n], scope, &sizes[n]))
            return false;
    }
    return true;
}

static bool is_added_by_compiler(const struct slot *slot) {
    return text_is(slot->type, "null") || text_is(slot->type, "scratch");
}

static bool members_fit(const struct launch *launch, size_t parameter, const struct slot *slot) {
    for (size_t n = launch->starts[parameter]; n < launch->starts[parameter + 1]; n++) {
        const struct declared_arg *arg = &launch->args[n];
        if (arg->is_member && (arg->struct_size != slot->size || !arg->size || arg->size > slot->size - arg->offset ||
                               slot->offset > INT64_MAX - arg->offset))
            return false;
    }
    return true;
}

/* Gives each slot the number of its parameter in `args`, or NOT_FOUND where the compiler added it. */
static const size_t *pair_args(const struct launch *launch, const struct entry_point *entry, struct scope *scope) {
    const size_t count = launch->parameters.count;
    size_t *numbers = ARENA_NEW(scope->arena, size_t, entry->slot_count, scope->error);
    bool *is_taken = ARENA_NEW(scope->arena, bool, count, scope->error);
    if (!numbers || !is_taken)
        return NULL;
    size_t needed = 0;
    size_t taken = 0;
    for (size_t n = 0; n < entry->slot_count; n++) {
        const struct slot *slot = &entry->slots[n];
        numbers[n] = NOT_FOUND;
        if (is_added_by_compiler(slot))
            continue;
        const size_t number = launch->has_named_args ? names_find(&launch->parameters, slot->name) : needed;
        needed++;
        if (number < count && !is_taken[number] && members_fit(launch, number, slot)) {
            numbers[n] = number;
            is_taken[number] = true;
            taken++;
        }
    }
    if (taken == needed && taken == count)
        return numbers;
    error_set(scope->error, KBAKE_BAD_ARCHIVE, "a kernel's `args` are not those of its object");
    return NULL;
}

/* A declaration may use Triton's names for the types. The text is copied, because it may be the caller's. */
static const char *element_named(struct text text, struct arena *output, kbake_error *error) {
    static const char *const names[][2] = {
        {"i1", "bool"},
        {"u1", "bool"},
        {"fp16", "f16"},
        {"fp32", "f32"},
        {"fp64", "f64"},
        {"fp8e4nv", "f8e4m3fn"},
        {"fp8e5", "f8e5m2"},
        {"fp8e4b8", "f8e4m3fnuz"},
        {"fp8e5b16", "f8e5m2fnuz"},
    };
    for (size_t n = 0; n < sizeof names / sizeof *names; n++) {
        if (text_is(text, names[n][0]))
            return names[n][1];
    }
    return arena_copy(output, text.bytes, text.length, error);
}

/* What an argument is before `args` says anything of it. */
static kbake_argument from_slot(const struct slot *slot, size_t parameter) {
    const bool is_scratch = text_is(slot->type, "scratch");
    return (kbake_argument){.name = is_scratch ? "scratch" : "0",
                            .source = is_scratch ? KBAKE_FROM_SCRATCH : KBAKE_FROM_EXPRESSION,
                            .type = "pointer",
                            .offset = slot->offset,
                            .size = slot->size,
                            .divisor = slot->divisor > 1 ? slot->divisor : 1,
                            .element = slot->element.bytes,
                            .parameter = parameter,
                            .max_bytes = slot->max_bytes};
}

static bool describe_argument(const struct slot *slot, const struct declared_arg *item, struct scope *scope,
                              struct arena *output, kbake_argument *arg) {
    if (item->is_member)
        *arg = (kbake_argument){.offset = slot->offset + item->offset,
                                .size = item->size,
                                .divisor = 1,
                                .element = "",
                                .parameter = arg->parameter};
    arg->name = item->text;
    arg->source = item->source;
    arg->type =
        !item->is_member && slot->type.length && strcmp(item->type, "bytes") != 0 ? slot->type.bytes : item->type;
    arg->strided = item->is_strided;
    if (item->element.tree) {
        struct value element;
        if (!evaluate_spelling(&item->element, scope, &element))
            return false;
        arg->element = element_named(value_text(element), output, scope->error);
        return arg->element;
    }
    return item->source != KBAKE_FROM_EXPRESSION || evaluate_integer(&item->expression, scope, &arg->value);
}

static bool describe_arguments(const struct launch *launch, const struct entry_point *entry, const size_t *numbers,
                               struct scope *scope, struct arena *output, kbake_kernel *kernel) {
    const size_t count = launch->arg_count + entry->slot_count - launch->parameters.count;
    kbake_argument *arg = ARENA_NEW(output, kbake_argument, count, scope->error);
    kernel->args = arg;
    kernel->arg_count = count;
    for (size_t n = 0; arg && n < entry->slot_count; n++) {
        const struct slot *slot = &entry->slots[n];
        if (numbers[n] == NOT_FOUND) {
            *arg++ = from_slot(slot, n);
            continue;
        }
        for (size_t item = launch->starts[numbers[n]]; item < launch->starts[numbers[n] + 1]; item++) {
            *arg = from_slot(slot, n);
            if (!describe_argument(slot, &launch->args[item], scope, output, arg++))
                return false;
        }
    }
    return kernel->args;
}

/* It leaves in the kernel the cluster that the launch asks for, which `can_launch` compares with the object's. */
static bool describe_cluster(const struct launch *launch, const struct entry_point *entry, struct scope *scope,
                             kbake_kernel *kernel) {
    size_t declared;
    if (!evaluate_sizes(launch->cluster, scope, kernel->cluster, &declared))
        return false;
    if (entry->blocks_per_program && !declared)
        kernel->cluster[0] = entry->blocks_per_program;
    if (entry->blocks_per_program && kernel->grid_dimensions &&
        __builtin_mul_overflow(kernel->grid[0], entry->blocks_per_program, &kernel->grid[0]))
        kernel->grid[0] = INT64_MAX;
    const bool is_one_block = kernel->cluster[0] == 1 && kernel->cluster[1] == 1 && kernel->cluster[2] == 1;
    kernel->cluster_dimensions = !is_one_block || (declared && entry->cluster_dimensions) ? 3 : 0;
    return true;
}

bool kernel_describe(const struct launch *launch, const struct variant *variant, struct scope *scope,
                     struct arena *output, kbake_kernel *kernel) {
    const struct entry_point *entry = variant->entry;
    const size_t *numbers = launch->args ? pair_args(launch, entry, scope) : NULL;
    bool is_cooperative = false;
    if ((launch->args && !numbers) || !evaluate_sizes(launch->grid, scope, kernel->grid, &kernel->grid_dimensions) ||
        !evaluate_sizes(launch->block, scope, kernel->block, &kernel->block_dimensions) ||
        !evaluate_size(&launch->shared_bytes, scope, &kernel->shared_bytes) ||
        !describe_cluster(launch, entry, scope, kernel) ||
        (launch->cooperative.tree && !evaluate_test(&launch->cooperative, scope, &is_cooperative)))
        return false;
    if (!kernel->block_dimensions && entry->block_dimensions) {
        memcpy(kernel->block, entry->block, sizeof kernel->block);
        kernel->block_dimensions = entry->block_dimensions;
    }
    if (kernel->shared_bytes < entry->shared_bytes)
        kernel->shared_bytes = entry->shared_bytes;
    kernel->cooperative = is_cooperative || entry->is_cooperative;
    kernel->sha256 = variant->object->sha256;
    kernel->entry = variant->symbol;
    kernel->entries = variant->object->entries;
    kernel->entry_count = variant->object->entry_count;
    return !numbers || describe_arguments(launch, entry, numbers, scope, output, kernel);
}

void kernel_settle_cluster(kbake_kernel *kernel, const struct entry_point *entry) {
    kernel->sets_cluster = kernel->cluster_dimensions && !entry->cluster_dimensions;
    if (entry->cluster_dimensions) {
        memcpy(kernel->cluster, entry->cluster, sizeof kernel->cluster);
        kernel->cluster_dimensions = entry->cluster_dimensions;
    }
}

bool kernels_add_scratch(kbake_kernel *kernels, const struct variant *const *variants, size_t count,
                         int64_t *workspace_bytes, kbake_error *error) {
    enum { ALIGNMENT = 256 };
    int64_t start;
    int64_t most = 0;
    bool is_needed = false;
    bool overflows = __builtin_add_overflow(*workspace_bytes, -*workspace_bytes & (ALIGNMENT - 1), &start);
    for (size_t n = 0; n < count; n++) {
        const int64_t *grid = kernels[n].grid;
        int64_t bytes = variants[n]->entry->global_scratch;
        is_needed = is_needed || bytes;
        bytes = grid[0] && grid[1] && grid[2] ? bytes : 0;
        for (size_t axis = 0; axis < 3; axis++)
            overflows = __builtin_mul_overflow(bytes, grid[axis], &bytes) || overflows;
        most = bytes > most ? bytes : most;
        for (size_t each = 0; each < kernels[n].arg_count; each++) {
            if (kernels[n].args[each].source == KBAKE_FROM_SCRATCH)
                ((kbake_argument *)kernels[n].args)[each].value = start;
        }
    }
    return !is_needed || !(overflows || __builtin_add_overflow(start, most, workspace_bytes)) ||
           FAIL(error, KBAKE_EXPRESSION_FAILED,
                "the workspace with the kernels' scratch memory does not fit in 64 bits");
}
