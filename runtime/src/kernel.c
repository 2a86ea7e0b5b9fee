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

/* Gives each slot its item of the kernel's `args`, or NULL where it is a pointer that is always null. */
static const struct declared_arg **pair_args(const struct launch *launch, const struct entry_point *entry,
                                             struct scope *scope) {
    const size_t count = launch->parameters.count;
    const struct declared_arg **items =
        ARENA_NEW(scope->arena, const struct declared_arg *, entry->slot_count, scope->error);
    bool *is_taken = ARENA_NEW(scope->arena, bool, count, scope->error);
    if (!items || !is_taken)
        return NULL;
    size_t needed = 0;
    size_t taken = 0;
    for (size_t n = 0; n < entry->slot_count; n++) {
        if (text_is(entry->slots[n].type, "null"))
            continue;
        const size_t number = launch->has_named_args ? names_find(&launch->parameters, entry->slots[n].name) : needed;
        needed++;
        if (number < count && !is_taken[number]) {
            items[n] = &launch->args[number];
            is_taken[number] = true;
            taken++;
        }
    }
    if (taken == needed && taken == count)
        return items;
    error_set(scope->error, KBAKE_BAD_ARCHIVE, "a kernel's `args` are not those of its object");
    return NULL;
}

static bool describe_argument(const struct slot *slot, const struct declared_arg *item, struct scope *scope,
                              kbake_argument *arg) {
    *arg = (kbake_argument){"0", KBAKE_FROM_EXPRESSION, "pointer", slot->offset, slot->size, 1, 0};
    if (slot->divisor > 1)
        arg->divisor = slot->divisor;
    if (!item)
        return true;
    arg->name = item->text;
    arg->source = item->source;
    arg->type = slot->type.length && strcmp(item->type, "bytes") != 0 ? slot->type.bytes : item->type;
    return item->source != KBAKE_FROM_EXPRESSION || evaluate_integer(&item->expression, scope, &arg->value);
}

bool kernel_describe(const struct launch *launch, const struct variant *variant, struct scope *scope,
                     struct arena *output, kbake_kernel *kernel) {
    const struct entry_point *entry = variant->entry;
    const struct declared_arg **items = launch->args ? pair_args(launch, entry, scope) : NULL;
    if ((launch->args && !items) || !evaluate_sizes(launch->grid, scope, kernel->grid, &kernel->grid_dimensions) ||
        !evaluate_sizes(launch->block, scope, kernel->block, &kernel->block_dimensions) ||
        !evaluate_size(&launch->shared_bytes, scope, &kernel->shared_bytes))
        return false;
    if (!kernel->block_dimensions && entry->block_dimensions) {
        memcpy(kernel->block, entry->block, sizeof kernel->block);
        kernel->block_dimensions = entry->block_dimensions;
    }
    if (kernel->shared_bytes < entry->shared_bytes)
        kernel->shared_bytes = entry->shared_bytes;
    kernel->sha256 = variant->object->sha256;
    kernel->entry = variant->symbol;
    kernel->entries = variant->object->entries;
    kernel->entry_count = variant->object->entry_count;
    if (!items)
        return true;
    kbake_argument *args = ARENA_NEW(output, kbake_argument, entry->slot_count, scope->error);
    for (size_t n = 0; args && n < entry->slot_count; n++) {
        if (!describe_argument(&entry->slots[n], items[n], scope, &args[n]))
            return false;
    }
    kernel->args = args;
    kernel->arg_count = entry->slot_count;
    return args;
}
