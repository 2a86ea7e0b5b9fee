#include "launch_limits.h"

#include <inttypes.h>

enum { MAX_THREADS = 1024, NVIDIA_BLOCK_DEPTH = 64, CLUSTER_BLOCKS = 16, FIRST_WITH_CLUSTERS = 90 };

static const int64_t amd_work_items = UINT32_MAX;

/* These run the cubins of an earlier revision, which can have more shared memory than they do. */
static int64_t lds_of_later_revision(int capability) {
    if (capability == 75)
        return 65536;
    return capability == 86 || capability == 88 || capability == 89 ? 101376 : INT64_MAX;
}

struct launch_limits launch_limits_of(const struct manifest *manifest, const struct target *device) {
    const struct target *own = &manifest->target;
    struct launch_limits limits = {own->processor, manifest->lds_bytes, own->capability != 0,
                                   own->capability >= FIRST_WITH_CLUSTERS};
    if (own->capability && device->capability && own->capability != device->capability) {
        limits.processor = device->processor;
        if (limits.lds_bytes > lds_of_later_revision(device->capability))
            limits.lds_bytes = lds_of_later_revision(device->capability);
    }
    return limits;
}

static void append_sizes(kbake_error *fault, const int64_t *sizes, size_t dimensions) {
    for (size_t n = 0; n < dimensions; n++)
        error_append(fault, "%s%" PRId64, n ? "x" : "", sizes[n]);
}

/* The product of the sizes, or any number over the limit where that is. */
static int64_t count_threads(const int64_t block[3]) {
    int64_t threads = 1;
    for (size_t n = 0; n < 3; n++)
        threads *= block[n] > MAX_THREADS ? MAX_THREADS + 1 : block[n];
    return threads;
}

static bool resources_fit(const struct launch_limits *limits, const kbake_kernel *kernel,
                          const struct entry_point *entry, kbake_error *fault) {
    if (entry->lds_bytes > (uint64_t)limits->lds_bytes ||
        kernel->shared_bytes > limits->lds_bytes - (int64_t)entry->lds_bytes)
        return FAIL(
            fault, KBAKE_NO_KERNEL, "needs %" PRIu64 " bytes of LDS (%" PRIu64 " of them static), and %s has %" PRId64,
            entry->lds_bytes + (uint64_t)kernel->shared_bytes, entry->lds_bytes, limits->processor, limits->lds_bytes);
    const int columns = strncmp(limits->processor, "sm_107", 6) == 0 ? 576 : 512;
    if (entry->tensor_memory > columns)
        return FAIL(fault, KBAKE_NO_KERNEL, "needs %" PRId64 " columns of tensor memory, and %s has %d",
                    entry->tensor_memory, limits->processor, columns);
    return count_threads(entry->cluster) <= CLUSTER_BLOCKS ||
           FAIL(fault, KBAKE_NO_KERNEL, "has clusters of over %d blocks, which is all that %s allows", CLUSTER_BLOCKS,
                limits->processor);
}

static bool cluster_fits(const struct launch_limits *limits, const kbake_kernel *kernel,
                         const struct entry_point *entry, kbake_error *fault) {
    if (!kernel->cluster_dimensions)
        return true;
    const int64_t blocks = count_threads(kernel->cluster);
    if (!limits->takes_cluster) {
        error_set(fault, KBAKE_NO_KERNEL, "only NVIDIA's GPUs from sm_90 on take one at launch");
    } else if (entry->cluster_dimensions && memcmp(kernel->cluster, entry->cluster, sizeof entry->cluster) != 0) {
        error_set(fault, KBAKE_NO_KERNEL, "its object requires ");
        append_sizes(fault, entry->cluster, entry->cluster_dimensions);
    } else if (!blocks || blocks > CLUSTER_BLOCKS) {
        error_set(fault, KBAKE_NO_KERNEL, "%s allows 1 to %d blocks", limits->processor, CLUSTER_BLOCKS);
    } else {
        return true;
    }
    error_prepend(fault, "has a cluster of %" PRId64 "x%" PRId64 "x%" PRId64 ", and ", kernel->cluster[0],
                  kernel->cluster[1], kernel->cluster[2]);
    return false;
}

static bool block_fits(const struct launch_limits *limits, const kbake_kernel *kernel, const struct entry_point *entry,
                       kbake_error *fault) {
    const int64_t threads = count_threads(kernel->block);
    const int depth = limits->is_nvidia ? NVIDIA_BLOCK_DEPTH : MAX_THREADS;
    if (threads > MAX_THREADS) {
        error_set(fault, KBAKE_NO_KERNEL, "%s allows %d work-items", limits->processor, MAX_THREADS);
    } else if (kernel->block[2] > depth) {
        error_set(fault, KBAKE_NO_KERNEL, "%s allows %d in the third dimension", limits->processor, depth);
    } else if (entry->block_dimensions && memcmp(kernel->block, entry->block, sizeof entry->block) != 0) {
        error_set(fault, KBAKE_NO_KERNEL, "its object requires ");
        append_sizes(fault, entry->block, entry->block_dimensions);
    } else if (entry->max_threads && threads > entry->max_threads) {
        error_set(fault, KBAKE_NO_KERNEL, "its object allows %" PRId64 " work-items", entry->max_threads);
    } else {
        return true;
    }
    error_prepend(fault, "has a block of %" PRId64 "x%" PRId64 "x%" PRId64 ", and ", kernel->block[0], kernel->block[1],
                  kernel->block[2]);
    return false;
}

/* HIP refuses more from 6.4 on, and on gfx12 a workgroup's second and third IDs have 16 bits. */
static int64_t most_groups(const struct launch_limits *limits, size_t dimension, int64_t block_size) {
    const bool has_one_less = limits->is_nvidia || strncmp(limits->processor, "gfx125", 6) == 0;
    const int64_t most = dimension == 0 ? INT32_MAX : has_one_less ? 65535 : 65536;
    const int64_t by_work_items = amd_work_items / (block_size ? block_size : 1);
    return limits->is_nvidia || most < by_work_items ? most : by_work_items;
}

static bool grid_fits(const struct launch_limits *limits, const kbake_kernel *kernel, const struct entry_point *entry,
                      kbake_error *fault) {
    const int64_t *cluster = entry->cluster_dimensions ? entry->cluster : kernel->cluster;
    for (size_t n = 0; n < 3 && kernel->grid_dimensions; n++) {
        const bool is_given = n < kernel->grid_dimensions;
        const int64_t groups = is_given ? kernel->grid[n] : 1, most = most_groups(limits, n, kernel->block[n]);
        if (is_given && groups > most) {
            error_set(fault, KBAKE_NOT_APPLICABLE, ", and %s allows %" PRId64 " in place of %" PRId64,
                      limits->processor, most, groups);
        } else if (is_given && n < entry->max_grid_dimensions && groups > entry->max_grid[n]) {
            error_set(fault, KBAKE_NOT_APPLICABLE, ", and its object allows ");
            append_sizes(fault, entry->max_grid, entry->max_grid_dimensions);
        } else if (cluster[n] && groups % cluster[n]) {
            error_set(fault, KBAKE_NOT_APPLICABLE, ", which is no multiple of its cluster of ");
            append_sizes(fault, cluster, 3);
        } else {
            continue;
        }
        kbake_error grid;
        error_set(&grid, KBAKE_NOT_APPLICABLE, "has a grid of ");
        append_sizes(&grid, kernel->grid, kernel->grid_dimensions);
        error_prepend(fault, "%s", grid.message);
        return false;
    }
    return true;
}

/* An "int" is one whose sign the object does not tell, so it may hold the values of either. */
static bool is_in_range(const kbake_argument *arg) {
    if (arg->size == 0)
        return false;
    const bool is_signed = strcmp(arg->type, "signed") == 0;
    if (arg->value < 0 && !is_signed && strcmp(arg->type, "int") != 0)
        return false;
    if (arg->size >= (int64_t)sizeof arg->value)
        return true;
    const int64_t half = INT64_C(1) << (8 * arg->size - 1);
    return arg->value >= -half && arg->value < (is_signed ? half : 2 * half);
}

static bool argument_fits(const kbake_argument *arg, kbake_error *fault) {
    if (!is_in_range(arg))
        return FAIL(fault, KBAKE_NOT_APPLICABLE,
                    "takes " QUOTED ", which is %" PRId64 ", and does not fit in its %" PRId64 " bytes", arg->name,
                    arg->value, arg->size);
    return arg->divisor == 1 || arg->value % arg->divisor == 0 ||
           FAIL(fault, KBAKE_NOT_APPLICABLE,
                "takes " QUOTED ", which is %" PRId64 ", and was compiled to divide by %" PRId64, arg->name, arg->value,
                arg->divisor);
}

bool can_launch(const struct launch_limits *limits, const kbake_kernel *kernel, const struct entry_point *entry,
                kbake_error *fault) {
    if (!resources_fit(limits, kernel, entry, fault) || !cluster_fits(limits, kernel, entry, fault) ||
        !block_fits(limits, kernel, entry, fault) || !grid_fits(limits, kernel, entry, fault))
        return false;
    for (size_t n = 0; n < kernel->arg_count; n++) {
        if (kernel->args[n].source == KBAKE_FROM_EXPRESSION && !argument_fits(&kernel->args[n], fault))
            return false;
    }
    return true;
}
